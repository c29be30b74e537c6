"""`pbdn predict`: a saved model's predictions for a table, as CSV."""

import argparse
import sys
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from pbdn_pymc.cli import rows
from pbdn_pymc.cli.header import find_columns
from pbdn_pymc.cli.reading import naming_rows
from pbdn_pymc.cli.training import read_beside
from pbdn_pymc.cli.writing import as_csv, check_destination
from pbdn_pymc.estimators.saving import load
from pbdn_pymc.files.atomic import replacing
from pbdn_pymc.results.response import made_up_rows
from pbdn_pymc.tables.frames import some


def run(args: argparse.Namespace) -> None:
    if args.out:
        check_destination(args.out, args.model, args.data)
    model = load(args.model)
    _check_options(model, args)
    table = rows.table_for(model, args)
    kept = table[find_columns(table, args.keep, args.data)]
    is_causal = hasattr(model, "effect")
    parts = {} if is_causal else rows.columns_beside(model, table, args)
    exposure = list(parts.values())
    by_position = not model.encoder_.columns
    if by_position:
        table = table.drop(columns=kept.columns.difference(exposure))
    with naming_rows(table, args.data):
        X, others = rows.features(model, table, args, exposure)
        if is_classifier(model):
            predictions = _classes(model, X, args)
        elif is_causal:
            predictions = _effects(model, X, args.interval or 0.9)
        elif hasattr(model, "predict_survival"):
            predictions = _lifetimes(model, X, list(dict.fromkeys(args.times)), args.interval)
        else:
            predictions = _quantities(
                model, X, args.interval, read_beside(others, "", parts, args.data)
            )
        if args.reasons:
            predictions = predictions.join(_reasons(model, X, args))
    text = as_csv(pd.concat([kept.reset_index(drop=True), predictions], axis="columns"))
    if args.out:
        with replacing(args.out) as file:
            file.write(text.encode())
    else:
        sys.stdout.write(text)


def _check_options(model: Any, args: argparse.Namespace) -> None:
    labels = [str(label) for label in getattr(model, "classes_", ())]
    if hasattr(model, "effect"):
        if args.exposure:
            raise ValueError(f"{args.model} gives effects at an exposure of 1. Drop --exposure.")
    elif args.interval and not hasattr(model, "predict_interval"):
        raise ValueError(f"--interval needs posterior draws, and {args.model} is an ANR network.")
    if args.times and not hasattr(model, "predict_survival"):
        raise ValueError(f"--times applies only to a model of survival, and {args.model} is none.")
    if args.threshold and len(labels) != 2:
        kind = f"{len(labels)} classes" if labels else "a quantity"
        raise ValueError(f"--threshold chooses between two classes; {args.model} predicts {kind}.")
    if args.positive is not None and not (args.threshold or args.reasons):
        raise ValueError("--positive names the class for --threshold or --reasons. Give both.")
    if args.positive is not None and args.positive not in labels:
        raise ValueError(f"--positive must be one of {some(labels)}; got {args.positive!r}.")


def _classes(model: Any, X: Any, args: argparse.Namespace) -> pd.DataFrame:
    order = model.fit_.order
    labels, probabilities = list(map(str, model.classes_[order])), model.predict_proba(X)[:, order]
    chosen = probabilities.argmax(axis=1)
    if args.threshold:
        positive = 1 if args.positive is None else labels.index(args.positive)
        chosen = np.where(probabilities[:, positive] >= args.threshold, positive, 1 - positive)
    table = pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in labels])
    table.insert(0, "prediction", model.classes_[order[chosen]])
    if not args.interval:
        return table
    ends = model.predict_interval(X, args.interval)[:, order].reshape(len(table), -1)
    names = [f"{end}_{label}" for label in labels for end in ("lower", "upper")]
    return pd.concat([table, pd.DataFrame(ends, columns=names)], axis="columns")


def _reasons(model: Any, X: Any, args: argparse.Namespace) -> pd.DataFrame:
    """Return the columns that move each prediction most, with their cells and contributions."""
    labels = {str(label): label for label in getattr(model, "classes_", ())}
    with made_up_rows():  # predicting has warned of any unfamiliar row
        found = model.reasons(X, label=labels.get(args.positive)).reset_index()
    each = len(found) // len(X)
    axis = model.fit_.axis
    table = {} if axis is None else {"reasons_for": found[axis.name].to_numpy()[::each]}
    for rank in range(min(args.reasons, each)):
        for name, source in {"reason": "column", "value": "value", "contribution": "mean"}.items():
            table[f"{name}_{rank + 1}"] = found[source].to_numpy()[rank::each]
    return pd.DataFrame(table).infer_objects()


def _effects(model: Any, X: Any, prob: float) -> pd.DataFrame:
    """Return the effect of each arm with its interval, and whether the row has a counterpart."""
    arms = [""] if model.fit_.axis is None else [f"_{arm}" for arm in model.fit_.axis]
    names = [f"{name}{arm}" for arm in arms for name in ("effect", "lower", "upper")]
    values = model.effect(X, prob=prob).to_numpy().reshape(-1, len(names))
    matched = model.overlap(X)["has_counterpart"].to_numpy()
    return pd.DataFrame(values, columns=names).assign(has_counterpart=matched)


def _lifetimes(model: Any, X: Any, times: list[float], prob: float | None) -> pd.DataFrame:
    """Return the risk, the median time if reached, and the chance of no event at each time."""
    table = pd.DataFrame({"prediction": model.predict(X), "median": model.predict_median(X)})
    names = [f"{time:.15g}" for time in times]
    if times:
        table[[f"survival_{name}" for name in names]] = model.predict_survival(X, times)
    if prob:
        table[["lower", "upper"]] = model.predict_interval(X, prob=prob)
    if prob and times:
        ends = model.predict_interval(X, times, prob).reshape(len(table), -1)
        table[[f"{end}_{name}" for name in names for end in ("lower", "upper")]] = ends
    return table.replace(np.inf, np.nan)


def _quantities(model: Any, X: Any, prob: float | None, exposure: dict[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame({"prediction": model.predict(X, **exposure)})
    if prob:
        table[["lower", "upper"]] = model.predict_interval(X, prob, **exposure)
    return table
