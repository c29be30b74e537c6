"""Splitting a table into the features, the target and the other arguments of a fit."""

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.cli.header import find_columns
from pbdn_pymc.cli.notation import in_plain_notation
from pbdn_pymc.cli.reading import naming_rows, read_table
from pbdn_pymc.tables import cells
from pbdn_pymc.tables.columns import NumberColumn
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.frames import Table, some
from pbdn_pymc.tables.roles import ColumnWarning, role_of
from pbdn_pymc.tables.training import Given, prepared

EVENTS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
MOST_NUMBERED_CLASSES = 20
SLIP_RATIO = 10
"""Another spelling of a label is a class of its own unless it is this many times rarer."""


@dataclass(frozen=True)
class Examples:
    """The rows that have a target, and the encoding that a model fitted on them will have.

    `beside` holds the keyword arguments of `fit`: "sample_weight", "groups", "exposure", "entry"
    and "treatment". It also holds any "event", which `with_events` moves into y.
    """

    X: pd.DataFrame
    y: pd.Series
    beside: dict[str, pd.Series]
    classify: bool
    n_without_target: int
    encoder: TableEncoder


def read_examples(args: argparse.Namespace) -> Examples:
    """Read the table of `pbdn fit`."""
    options = {"y": args.target, "sample_weight": args.weight}
    options |= {"groups": args.groups, "exposure": args.exposure}
    options |= {"event": args.event, "entry": args.entry, "treatment": args.treatment}
    if args.entry and not args.event:
        raise ValueError("--entry is for survival, so it needs --event.")
    if args.control is not None and not args.treatment:
        raise ValueError("--control names an arm, so it needs --treatment.")
    given = {part: name for part, name in options.items() if name is not None}
    table = read_table(args, [*given.values(), *args.drop, *args.categorical, *args.numeric])
    parts = dict(zip(given, find_columns(table, list(given.values()), args.data), strict=True))
    target = parts.pop("y")
    if target in parts.values():
        raise ValueError(f"{target!r} is the target, so it cannot be named in another option.")
    dropped, categorical, numeric = (
        find_columns(table, names, args.data)
        for names in (args.drop, args.categorical, args.numeric)
    )
    table = table.drop(columns=set(dropped) - {target, *parts.values()})
    labels = [target] if args.task == "classify" or args.ordered is not None else []
    table = in_plain_notation(table, args, [*categorical, *labels, parts.get("groups", "")])
    X = table.drop(columns=[target, *parts.values()])
    if X.shape[1] == 0:
        raise ValueError(f"{args.data} has no column to learn from besides {target!r}.")

    with naming_rows(table, args.data, "If the target holds classes, give --task classify."):
        column = table[target].reset_index(drop=True)
        classify = _holds_classes(column, args)
        y = read_labels(column) if classify else pd.Series(cells.read_numbers(column))
    known = y.notna().to_numpy()
    if not known.any():
        raise ValueError(f"The target column {target!r} of {args.data} is empty.")
    beside = read_beside(table[known], target, parts, args.data)
    if args.control is not None:
        beside["treatment"] = _control_first(beside["treatment"], args.control)

    X = X[known].astype({name: "category" for name in categorical if name in X})
    with naming_rows(X, args.data, "Or name the column in --categorical or --drop."):
        for name in X.columns.intersection(numeric):
            X[name] = cells.read_numbers(X[name].reset_index(drop=True))
        y = pd.Series(y[known].to_numpy(), name=target)
        encoder = _encoder(X, y, beside)
    return Examples(X, y, beside, classify, int((~known).sum()), encoder)


def _encoder(X: pd.DataFrame, y: pd.Series, beside: dict[str, pd.Series]) -> TableEncoder:
    """Learn the encoding as a fit does, from the rows that count. It warns of unused columns."""
    weights = np.asarray(beside.get("sample_weight", np.ones(len(y))))
    if not weights.any():
        raise ValueError("Every row has a weight of 0.")
    groups = pd.factorize(beside["groups"])[0] if "groups" in beside else None
    extras = {"exposure": beside["exposure"].to_numpy()} if "exposure" in beside else {}
    return prepared(Given(Table(X), pd.factorize(y)[0], weights, groups, extras))[0]


def read_beside(
    table: pd.DataFrame, target: str, parts: dict[str, str], path: Path
) -> dict[str, pd.Series]:
    """Read the columns that `parts` names for `Examples.beside`, indexed by position."""
    beside = {}
    for part, name in parts.items():
        if part == "groups":
            beside[part] = _complete(cells.as_text(table[name]), path)
        elif part == "treatment":
            beside[part] = read_treatment(table[name], path)
        elif part == "event":
            text = cells.as_text(read_labels(table[name]))
            events = text.str.lower().map(EVENTS)
            _refuse(text, text.notna() & events.isna(), path, "1 or 0, true or false, or yes or no")
            beside[part] = _complete(events, path)
        else:
            beside[part] = read_amounts(table[name], path, zero=part != "exposure")
    if "event" in beside:
        late = beside.get("entry", 0) > read_amounts(table[target], path, zero=True)
        _refuse(table[parts.get("entry", target)], late, path, f"no later than {target!r}")
    return beside


def read_treatment(column: pd.Series, path: Path) -> pd.Series:
    """Return each row's arm or dose, as numbers if all are, indexed by position."""
    labels = _complete(read_labels(column), path)
    if not pd.api.types.is_numeric_dtype(labels):
        numbers = cells.parse_numbers(labels)
        labels = numbers if numbers.notna().all() else labels
    return pd.Series(labels.tolist(), name=column.name)


def _control_first(treatment: pd.Series, control: str) -> pd.Series:
    arms = {str(arm): arm for arm in sorted(treatment.unique().tolist())}
    if control not in arms:
        raise ValueError(f"--control must be one of {some(list(arms))}; got {control!r}.")
    return treatment.astype(pd.CategoricalDtype([arms.pop(control), *arms.values()]))


def with_events(y: Any, beside: dict[str, Any]) -> dict[str, Any]:
    """Return y and the columns beside it as an estimator's keyword arguments."""
    others = {part: values for part, values in beside.items() if part != "event"}
    if "event" in beside:
        y = pd.DataFrame({"time": np.asarray(y), "event": np.asarray(beside["event"])})
    return others | {"y": y}


def read_amounts(column: pd.Series, path: Path, zero: bool) -> pd.Series:
    """Return a column of positive numbers, or also of `zero`, indexed by position."""
    with naming_rows(column.to_frame(), path):
        values = cells.read_numbers(column.reset_index(drop=True))
    _refuse(column, values < 0 if zero else values <= 0, path, "0 or more" if zero else "above 0")
    return _complete(pd.Series(values, column.index, name=column.name), path)


def _refuse(column: pd.Series, wrong: Any, path: Path, wanted: str) -> None:
    if wrong.any():
        raise ValueError(
            f"{path}, row {column.index[wrong.argmax()]}: column {column.name!r} holds "
            f"{str(column.iloc[wrong.argmax()])[:60]}, but must be {wanted}."
        )


def _complete(column: pd.Series, path: Path) -> pd.Series:
    if column.isna().any():
        raise ValueError(
            f"{path}, row {column.isna().idxmax()}: column {column.name!r} is empty. Fill it, or "
            "remove the row."
        )
    return column.reset_index(drop=True)


def _holds_classes(column: pd.Series, args: argparse.Namespace) -> bool:
    if args.task or args.ordered is not None:
        return bool(args.task != "regress")
    if args.likelihood or args.exposure or args.event:
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ColumnWarning)  # the report lists the classes
        role = role_of(column, alone=True)
    if not isinstance(role, NumberColumn) or role.is_date:
        return True
    values = pd.Series(cells.read_numbers(column)).dropna()
    few = not args.treatment and (values.nunique() <= MOST_NUMBERED_CLASSES or args.inference)
    return values.nunique() <= 2 or bool(few and (values % 1 == 0).all())


def read_labels(column: pd.Series) -> pd.Series:
    """Return the labels as written, except that plain whole numbers become integers."""
    if pd.api.types.is_bool_dtype(column):
        return column
    text = cells.as_text(column)
    placeholder = text.str.lower().isin(set(cells.NUMBER_GAPS) - {"none"})
    others = text[~placeholder].dropna()
    numbered = others.nunique() > 1 and cells.parse_numbers(others).notna().all()
    text = text.mask(placeholder if numbered else text == "?")  # beside "+", "-" is a class
    if text.dropna().str.fullmatch(r"(0|-?[1-9]\d{0,14})(\.0+)?").all():
        return cells.parse_numbers(text).astype("Int64")
    return _without_slips(text)


def _without_slips(labels: pd.Series) -> pd.Series:
    """Give a stray spelling, such as one "YES." among many "yes", its usual form."""
    counts = labels.value_counts()
    spellings = counts.index.to_series()
    keys = spellings.str.normalize("NFKC").str.casefold().str.removesuffix(".")
    usual = spellings.groupby(keys).transform("first")
    slips = counts * SLIP_RATIO <= counts.groupby(keys).transform("max")
    return labels.replace(usual[slips].to_dict())
