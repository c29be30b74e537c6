"""`pbdn fit`: fit a model to every row, save it, and score a second fit on held-out rows."""

import argparse
import ast
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import pbdn_pymc as pb
from pbdn_pymc.cli.header import find_columns
from pbdn_pymc.cli.printing import architecture, held_out_scores, say, say_effects
from pbdn_pymc.cli.training import Examples, read_examples, with_events
from pbdn_pymc.cli.writing import check_destination
from pbdn_pymc.tables import cells
from pbdn_pymc.tables.columns import CategoryColumn
from pbdn_pymc.tables.frames import some
from pbdn_pymc.tables.holdout import held_out
from pbdn_pymc.tables.roles import ColumnWarning
from pbdn_pymc.tables.training import subjects

MAY_CHANGE_ON_RESUMING = {"depth", "max_depth", "n_jobs", "progressbar", "warm_start"}


def run(args: argparse.Namespace) -> None:
    check_destination(args.out, args.data)
    examples = read_examples(args)
    model = _estimator(args, examples)
    if args.resume:
        model = _resumed(model, args.resume)
    _describe(examples, args.target, getattr(model, "ordered", None))
    try:
        with warnings.catch_warnings(action="ignore", category=ColumnWarning):  # reading has warned
            model.fit(_settled(examples, dates=False), **with_events(examples.y, examples.beside))
    except KeyboardInterrupt:
        raise KeyboardInterrupt(_rescue(model, examples, args.out)) from None
    if args.resume:
        model.set_params(warm_start=False)
    _save(model, examples, args.out)
    if args.treatment:
        say_effects(model, _settled(examples, dates=False))
    else:
        say("Model", architecture(model))
    say("Saved", str(args.out))
    if args.holdout and not args.treatment:  # no row shows its own effect
        say("Held out", _trial(clone(model), examples, args.holdout, args.seed))


def _estimator(args: argparse.Namespace, examples: Examples) -> Any:
    classify = examples.classify
    applies = {
        "inference": (classify, "classes"),
        "ordered": (classify, "classes"),
        "likelihood": (not classify, "a quantity"),
        "exposure": (not classify, "counts or amounts"),
        "event": (not classify, "a time"),
    }
    if args.event and (args.likelihood or args.exposure):
        raise ValueError(
            "--event fits a survival model, which takes no --likelihood or --exposure."
        )
    for option in ("event", "inference", "ordered", "monotonic"):
        if args.treatment and getattr(args, option) is not None:
            raise ValueError(f"--treatment fits an effect, which takes no --{option}.")
    if args.model != "pbdn" and (args.treatment or args.monotonic):
        raise ValueError("--treatment and --monotonic apply only to --model pbdn.")
    for option, (allowed, target) in applies.items():
        if getattr(args, option) is not None and not (allowed and args.model == "pbdn"):
            raise ValueError(
                f"--{option} applies only to --model pbdn with {target} as the target. "
                f"{args.target!r} is read as {'classes' if classify else 'a quantity'}; see --task."
            )
    model: Any
    if args.model == "anr":
        model = pb.ANRClassifier() if classify else pb.ANRRegressor()
    elif args.treatment:
        likelihood = "bernoulli" if classify else args.likelihood or "auto"
        model = pb.PBDNCausal(likelihood, n_jobs=args.jobs)
    elif classify:
        model = pb.PBDNClassifier(inference=args.inference or "gibbs", n_jobs=args.jobs)
        if args.ordered is not None:
            model.set_params(ordered=_order(examples.y, args.ordered))
    elif args.event:
        model = pb.PBDNSurvival(n_jobs=args.jobs)
    else:
        model = pb.PBDNRegressor(args.likelihood or "auto", n_jobs=args.jobs)
    if args.monotonic:
        model.set_params(monotonic_cst=_signs(args.monotonic, examples.X, args.data))
    return model.set_params(**{"random_state": args.seed} | dict(map(_parameter, args.set)))


def _signs(constraints: list[str], X: pd.DataFrame, path: Path) -> dict[str, int]:
    signs = {}
    for constraint in constraints:
        name, _, sign = constraint.rpartition("=")
        if not name or sign not in ("+1", "1", "-1"):
            raise ValueError(f"--monotonic takes COLUMN=+1 or COLUMN=-1; got {constraint!r}.")
        signs[find_columns(X, [name], path)[0]] = int(sign)
    return signs


def _order(y: pd.Series, given: list[str]) -> list:
    """Return the labels as `given`, or else sorted, by their values if all are numbers."""
    labels = sorted(y.drop_duplicates().tolist())
    spelled = {str(label): label for label in labels}
    if not given:
        values = cells.parse_numbers(pd.Series(list(spelled)))
        return labels if values.isna().any() else [labels[at] for at in np.argsort(values)]
    if missing := [text for text in spelled if text not in given]:
        raise ValueError(f"--ordered must list every class, but it lacks {some(missing)}.")
    return [spelled[text] for text in dict.fromkeys(given) if text in spelled]


def _save(model: Any, examples: Examples, path: Path) -> None:
    """Save the model. One of survival read "time" and "event", so it gets the table's names."""
    if "event" in examples.beside:
        names = {"y": examples.y.name, "event": examples.beside["event"].name}
        target = replace(model.fit_.target, names=model.fit_.target.names | names)
        model.fit_ = replace(model.fit_, target=target)
    pb.save(model, path)


def _rescue(model: Any, examples: Examples, out: Path) -> str:
    """Save what an interrupted fit has finished, never to `out` itself, and say how to go on."""
    if not model.__sklearn_is_fitted__():
        return ""
    path = out.with_name(f"{out.stem}.unfinished{out.suffix}")
    _save(model, examples, path)
    if "warm_start" not in model.get_params():
        return f"The network so far is in {path}."
    return f"What was finished is in {path}. To go on, repeat the command with --resume {path}"


def _resumed(model: Any, path: Path) -> Any:
    """Return the saved estimator, set to go on with the options that `model` has."""
    saved, now = pb.load(path), model.get_params()
    if "warm_start" not in now:
        raise ValueError("--resume applies only to --model pbdn, without --treatment.")
    if type(saved) is not type(model):
        raise ValueError(f"{path} holds a {type(saved).__name__}, not a {type(model).__name__}.")
    before = saved.get_params()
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


def _describe(examples: Examples, target: str, order: Any) -> None:
    encoder = examples.encoder
    skipped = examples.n_without_target
    say("Rows", f"{len(examples.y):,} used, {skipped:,} left out for having no target")
    say("Columns", f"{len(encoder.columns):,} used, as {len(encoder.names):,} features")
    if examples.classify:
        counts = pd.Series(examples.y).value_counts()
        counts, between = (
            (counts.reindex(order, fill_value=0), " < ")
            if isinstance(order, list)
            else (counts, ", ")
        )
        listed = between.join(f"{label!r} ({n:,})" for label, n in counts.head(30).items())
        more = ", ..." if len(counts) > 30 else ""
        say("Target", f"{target}, {len(counts):,} classes: {listed}{more}")
    elif "event" in examples.beside:
        events = int(examples.beside["event"].sum())
        say("Target", f"{target}, times up to {examples.y.max():g}, with {events:,} events")
    else:
        say("Target", f"{target}, a quantity from {examples.y.min():g} to {examples.y.max():g}")


def _settled(examples: Examples, dates: bool) -> pd.DataFrame:
    """Return the used columns, typed so that part of the rows is read as all of them were.

    Dates stay text unless `dates` is set, so that the saved model learns their format.
    """
    columns = {}
    for role in examples.encoder.columns:
        column = examples.X[role.name].reset_index(drop=True)
        if isinstance(role, CategoryColumn):
            columns[role.name] = cells.as_text(column).astype("category")
        else:
            columns[role.name] = column if role.is_date and not dates else role.read(column)
    return pd.DataFrame(columns)


def _trial(model: Any, examples: Examples, share: float, seed: int) -> str:
    """Fit without a share of the rows and score on them. Copies and groups stay on one side."""
    X, y, beside = _settled(examples, dates=True), examples.y, examples.beside
    counted = np.asarray(beside.get("sample_weight", np.ones(len(y))) > 0)
    X, y, beside = X[counted], y[counted], {name: v[counted] for name, v in beside.items()}
    classes = pd.factorize(y)[0] if examples.classify else None
    together = subjects(X, y, beside.get("groups"))
    test = held_out(together, share, np.random.default_rng(seed), classes)
    if not test.any():
        return "too few rows or groups to hold any out"
    # This fit is not the one that is saved, so its warnings would mislead.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(X[~test], **with_events(y[~test], {k: v[~test] for k, v in beside.items()}))
        scoring = {name: v[test].to_numpy() for name, v in beside.items() if name != "groups"}
        return held_out_scores(model, X[test], **with_events(y[test], scoring))
