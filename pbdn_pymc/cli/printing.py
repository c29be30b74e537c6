"""The lines that the commands print."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, r2_score, root_mean_squared_error

from pbdn_pymc.results.scores import concordance


def say(heading: str, text: str) -> None:
    print(f"{heading + ':':<10}{text}", flush=True)


def architecture(model: Any) -> str:
    widths = np.asarray(model.widths_).tolist()
    return f"{type(model).__name__}, depth {len(widths)}, widths {widths}"


def say_effects(model: Any, X: Any) -> None:
    """Print what a model of a treatment compares, and its average effects on these rows."""
    compared, overlap, *_ = model.summary().facts
    say("Model", compared)
    for arm, (mean, lower, upper) in model.average_effect(X).iterrows():
        name = f"{arm[-1]}: " if isinstance(arm, tuple) else ""
        say("Average", f"{name}{mean:.4g} (90% interval {lower:.4g} to {upper:.4g})")
    say("Overlap", overlap.replace("overlap()", "pbdn report"))


def held_out_scores(
    model: Any, X: Any, y: Any, sample_weight: np.ndarray | None = None, **extras: Any
) -> str:
    """Describe how well the model predicts these rows, each counting for its weight."""
    if hasattr(model, "predict_survival"):
        density = np.average(model.log_density(X, y, **extras), weights=sample_weight)
        times, beside = model.fit_.observed(len(y), y, **extras)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        ordered = concordance(model.predict(X), times, beside, weights)
        scores = "" if np.isnan(ordered) else f"concordance {ordered:.3f}, "
        return f"{scores}log density {density:.3f} on {len(y):,} rows"
    y, weighted = np.asarray(y), {"sample_weight": sample_weight}
    if is_classifier(model):
        probabilities = model.predict_proba(X)
        error = np.average(model.classes_[probabilities.argmax(axis=1)] != y, weights=sample_weight)
        loss = log_loss(y, probabilities, labels=model.classes_, **weighted)
        return f"error {error:.1%}, log-loss {loss:.3f} on {len(y):,} rows"
    predicted = model.predict(X, **extras)
    scores = f"error (RMSE) {root_mean_squared_error(y, predicted, **weighted):.4g}"
    scores += f", R2 {r2_score(y, predicted, **weighted):.3f}" if len(y) > 1 else ""
    scores += f" on {len(y):,} rows"
    if hasattr(model, "predict_interval"):
        lower, upper = model.predict_interval(X, prob=0.9, **extras).T
        held = np.average((lower <= y) & (y <= upper), weights=sample_weight)
        scores += f"; 90% intervals hold {held:.0%} of them"
    return scores
