"""`pbdn demo`: the default classifier on two spirals and on a real data set."""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import pbdn_pymc as pb
from pbdn_pymc.cli.interrupts import fit_whole
from pbdn_pymc.cli.report import architecture, held_out_scores, say
from pbdn_pymc.cli.writing import check_destination
from pbdn_pymc.files.atomic import replacing


def run(args: argparse.Namespace) -> None:
    check_destination(args.out)
    figure = Figure(figsize=(6.5, 5.5), layout="constrained")
    kind = args.out.suffix.lower().removeprefix(".")
    if kind not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"--out must name an image, such as demo.png or demo.pdf; got {args.out}.")

    say("Note", "the first fit after installing also compiles the sampler\n")
    X, y = pb.two_spirals(n_rows=900, random_state=0)
    spirals = _fit_and_report("two spirals", X, y)
    _fit_and_report("Wisconsin breast cancer", *load_breast_cancer(return_X_y=True))

    axes = figure.subplots()
    pb.plots.decision_regions(spirals, X, y, ax=axes)
    axes.set_title(architecture(spirals))
    with replacing(args.out) as file:
        figure.savefig(file, format=kind, dpi=150)
    say("Figure", str(args.out))


def _fit_and_report(title: str, X: np.ndarray, y: np.ndarray) -> Any:
    X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
    say("Data", f"{title}, {len(X)} training rows, {X.shape[1]} features")
    model = fit_whole(pb.PBDNClassifier(random_state=0), X, y)
    say("Model", architecture(model))
    say("Held out", held_out_scores(model, X_test, y_test) + "\n")
    return model
