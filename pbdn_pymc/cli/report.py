"""The lines that `pbdn fit` and `pbdn demo` print."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import log_loss, r2_score, root_mean_squared_error


def say(heading: str, text: str) -> None:
    print(f"{heading + ':':<10}{text}", flush=True)


def architecture(model: Any) -> str:
    widths = np.asarray(model.widths_).tolist()
    return f"{type(model).__name__}, depth {len(widths)}, widths {widths}"


def held_out_scores(model: Any, X: Any, y: np.ndarray) -> str:
    if not is_classifier(model):
        predicted = model.predict(X)
        scores = f"error (RMSE) {root_mean_squared_error(y, predicted):.4g}"
        scores += f", R2 {r2_score(y, predicted):.3f}" if len(y) > 1 else ""
    else:
        probabilities = model.predict_proba(X)
        error = np.mean(model.classes_[probabilities.argmax(axis=1)] != y)
        loss = log_loss(y, probabilities, labels=model.classes_)
        scores = f"error {error:.1%}, log-loss {loss:.3f}"
    return f"{scores} on {len(y):,} rows"
