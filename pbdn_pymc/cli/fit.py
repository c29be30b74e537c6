"""`pbdn fit`: fit a model to every row, save it, and score a second fit on held-out rows."""

import argparse
import ast
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import pbdn_pymc as pb
from pbdn_pymc.cli.interrupts import fit_whole, rescue_path
from pbdn_pymc.cli.report import architecture, held_out_scores, say
from pbdn_pymc.cli.training import Training, read_training
from pbdn_pymc.cli.writing import check_destination
from pbdn_pymc.tables import cells
from pbdn_pymc.tables.columns import CategoryColumn
from pbdn_pymc.tables.roles import ColumnWarning

MAY_CHANGE_ON_RESUMING = {"depth", "max_depth", "n_jobs", "progressbar", "warm_start"}


def run(args: argparse.Namespace) -> None:
    check_destination(args.out, args.data)
    training = read_training(args)
    model = _estimator(args, training.classify)
    if args.resume:
        model = _resumed(model, args.resume)
    _describe(training, args.target)
    X, y = _settled(training), training.y
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ColumnWarning)  # reading the table has given them
        fit_whole(model, X, y, rescue_path(args.out))
    if args.resume:
        model.set_params(warm_start=False)
    pb.save(model, args.out)
    say("Model", architecture(model))
    say("Saved", str(args.out))

    test = _held_out_rows(training, args.holdout, args.seed)
    if test.any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # they would not be about the saved model
            trial = fit_whole(clone(model), X[~test], y[~test])
        say("Held out", held_out_scores(trial, X[test], y[test]))
    elif args.holdout:
        say("Held out", "too few rows to hold any out")


def _estimator(args: argparse.Namespace, classify: bool) -> Any:
    if not classify and (args.model == "pbdn" or args.inference):
        raise ValueError(
            f"{args.target!r} is read as a quantity, but pbdn only classifies. Give --model anr, "
            "or --task classify if its values are classes."
        )
    if args.model == "anr" and args.inference:
        raise ValueError("--inference applies to --model pbdn only.")
    if classify and args.model != "anr":
        model = pb.PBDNClassifier(inference=args.inference or "gibbs", n_jobs=args.jobs)
    else:
        model = pb.ANRClassifier() if classify else pb.ANRRegressor()
    return model.set_params(**{"random_state": args.seed} | dict(map(_parameter, args.set)))


def _resumed(model: Any, path: Path) -> Any:
    """Return the saved classifier, set to go on with the options that `model` has."""
    saved = pb.load(path)
    if not all(isinstance(each, pb.PBDNClassifier) for each in (saved, model)):
        raise ValueError("--resume applies to --model pbdn only, and to the files that it saves.")
    before, now = saved.get_params(), model.get_params()
    for name in sorted(before.keys() - MAY_CHANGE_ON_RESUMING):
        if before[name] != now[name]:
            raise ValueError(
                f"{path} was fitted with {name}={before[name]!r}, not {now[name]!r}. --resume "
                "needs the options of that fit."
            )
    return saved.set_params(**now | {"warm_start": True})


def _parameter(assignment: str) -> tuple[str, Any]:
    name, equals, value = assignment.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE; got {assignment!r}.")
    try:
        return name, ast.literal_eval(value)
    except (SyntaxError, ValueError):
        return name, value


def _describe(training: Training, target: str) -> None:
    encoder = training.encoder
    skipped = training.n_without_target
    say("Rows", f"{len(training.y):,} used, {skipped:,} left out for having no target")
    say("Columns", f"{len(encoder.columns):,} used, as {len(encoder.names):,} features")
    if training.classify:
        counts = pd.Series(training.y).value_counts()
        listed = ", ".join(f"{label!r} ({n:,})" for label, n in counts.head(30).items())
        more = ", ..." if len(counts) > 30 else ""
        say("Target", f"{target}, {len(counts):,} classes: {listed}{more}")
    else:
        say("Target", f"{target}, a quantity from {training.y.min():g} to {training.y.max():g}")


def _settled(training: Training) -> pd.DataFrame:
    """Return the used columns, typed so that part of the rows is read as all of them were."""
    columns = {}
    for role in training.encoder.columns:
        column = training.X[role.name].reset_index(drop=True)
        if isinstance(role, CategoryColumn):
            columns[role.name] = cells.as_text(column).astype("category")
        else:
            columns[role.name] = column if role.is_date else pd.Series(cells.read_numbers(column))
    return pd.DataFrame(columns)


def _held_out_rows(training: Training, share: float, seed: int) -> np.ndarray:
    """Mark a random share of each class, leaving every class a row to be learnt from."""
    rng = np.random.default_rng(seed)
    test = np.zeros(len(training.y), dtype=bool)
    groups = pd.factorize(training.y)[0] if training.classify else np.zeros(len(test))
    for group in np.unique(groups):
        rows = rng.permutation(np.flatnonzero(groups == group))
        test[rows[: min(round(share * len(rows)), len(rows) - 1)]] = True
    return test
