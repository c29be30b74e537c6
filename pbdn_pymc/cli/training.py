"""Splitting a table into the features and the target of `pbdn fit`."""

import argparse
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pbdn_pymc.cli.notation import in_plain_notation
from pbdn_pymc.cli.reading import find_columns, naming_rows, read_table
from pbdn_pymc.tables import cells
from pbdn_pymc.tables.columns import NumberColumn
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.roles import ColumnWarning, role_of

MOST_NUMBERED_CLASSES = 20


@dataclass(frozen=True)
class Training:
    """The rows that have a target, and the encoding that a model fitted on them will have."""

    X: pd.DataFrame
    y: np.ndarray
    classify: bool
    n_without_target: int
    encoder: TableEncoder


def read_training(args: argparse.Namespace) -> Training:
    table = read_table(args)
    (target,) = find_columns(table, [args.target], args.data)
    dropped, categorical, numeric = (
        find_columns(table, names, args.data)
        for names in (args.drop, args.categorical, args.numeric)
    )
    table = in_plain_notation(table.drop(columns=set(dropped) - {target}), args)
    X = table.drop(columns=target)
    if X.shape[1] == 0:
        raise ValueError(f"{args.data} has no column to learn from besides {target!r}.")

    with naming_rows(table, args.data, "If the target holds classes, give --task classify."):
        column = table[target].reset_index(drop=True)
        classify = args.task == "classify" or (args.task is None and _holds_classes(column, args))
        y = _labels(column) if classify else pd.Series(cells.read_numbers(column))
    known = y.notna().to_numpy()
    if not known.any():
        raise ValueError(f"The target column {target!r} of {args.data} is empty.")

    X = X[known].astype({name: "category" for name in categorical if name in X})
    with naming_rows(X, args.data, "Or name the column in --categorical or --drop."):
        for name in X.columns.intersection(numeric):
            X[name] = cells.read_numbers(X[name].reset_index(drop=True))
        encoder = TableEncoder.of(X)
    return Training(X, y[known].to_numpy(), classify, int((~known).sum()), encoder)


def _holds_classes(column: pd.Series, args: argparse.Namespace) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ColumnWarning)  # the report lists the classes
        role = role_of(column, alone=True)
    if not isinstance(role, NumberColumn) or role.is_date:
        return True
    values = pd.Series(cells.read_numbers(column)).dropna()
    few = values.nunique() <= MOST_NUMBERED_CLASSES or args.model == "pbdn" or args.inference
    return values.nunique() <= 2 or bool(few and (values % 1 == 0).all())


def _labels(column: pd.Series) -> pd.Series:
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
    return text
