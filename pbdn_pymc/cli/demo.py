"""`pbdn demo`: the default estimators on two spirals, a real data set and a noisy curve."""

import argparse
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import is_classifier
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import pbdn_pymc as pb
from pbdn_pymc.cli.printing import architecture, held_out_scores, say
from pbdn_pymc.cli.writing import check_destination
from pbdn_pymc.files.atomic import replacing


def run(args: argparse.Namespace) -> None:
    check_destination(args.out)
    figure = Figure(figsize=(12, 5.2), layout="constrained")
    kind = args.out.suffix.lower().removeprefix(".")
    if kind not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"--out must name an image, such as demo.png or demo.pdf; got {args.out}.")
    left, right = figure.subplots(1, 2)

    say("Note", "the first fit after installing also compiles the samplers\n")
    X, y = pb.two_spirals(n_rows=900, random_state=0)
    spirals = _fit_and_report("two spirals", pb.PBDNClassifier(random_state=0), X, y)
    pb.plots.decision_regions(spirals, X, y, ax=left)
    left.set_title(architecture(spirals), pad=24)  # above the legend

    X, y = load_breast_cancer(return_X_y=True)
    _fit_and_report("Wisconsin breast cancer", pb.PBDNClassifier(random_state=0), X, y)

    X, y = _noisy_curve()
    curve = _fit_and_report("a noisy curve with a gap", pb.PBDNRegressor(random_state=0), X, y)
    _draw_intervals(curve, X, y, right)
    with replacing(args.out) as file:
        figure.savefig(file, format=kind, dpi=150)
    say("Figure", str(args.out))


def _fit_and_report(title: str, model: Any, X: np.ndarray, y: np.ndarray) -> Any:
    classes = y if is_classifier(model) else None
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=classes, random_state=0)
    features = f"{X.shape[1]} feature{'s' * (X.shape[1] > 1)}"
    say("Data", f"{title}, {len(X)} training rows, {features}")
    say("Model", architecture(model.fit(X, y)))
    say("Held out", held_out_scores(model, X_test, y_test) + "\n")
    return model


def _noisy_curve() -> tuple[np.ndarray, np.ndarray]:
    """Return points on a wave, with none in the middle, where the intervals should widen."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0.7, 3, 300) * rng.choice([-1, 1], 300)
    return x[:, None], np.sin(2 * x) + 0.3 * x + rng.normal(0, 0.2, len(x))


def _draw_intervals(model: Any, X: np.ndarray, y: np.ndarray, axes: Axes) -> None:
    grid = np.linspace(X.min(), X.max(), 200)
    for kind, opacity, name in (("outcome", 0.2, "a new outcome"), ("mean", 0.45, "the mean")):
        ends = model.predict_interval(grid[:, None], prob=0.9, kind=kind).T
        label = f"90% interval for {name}"
        axes.fill_between(grid, *ends, color="C0", alpha=opacity, linewidth=0, label=label)
    axes.plot(grid, model.predict(grid[:, None]), color="C0", label="prediction")
    axes.scatter(X, y, s=6, color="0.25")
    axes.set(title=architecture(model), xlabel="x", ylabel="y")
    axes.legend(loc="upper left", frameon=False)
