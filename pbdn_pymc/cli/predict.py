"""`pbdn predict`: a saved model's predictions for a table, as CSV."""

import argparse
import sys
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from pbdn_pymc.cli.notation import in_plain_notation
from pbdn_pymc.cli.reading import find_columns, naming_rows, read_table
from pbdn_pymc.cli.writing import as_csv, check_destination
from pbdn_pymc.estimators.saving import load
from pbdn_pymc.files.atomic import replacing
from pbdn_pymc.tables import cells
from pbdn_pymc.tables.columns import NumberColumn


def run(args: argparse.Namespace) -> None:
    if args.out:
        check_destination(args.out, args.model, args.data)
    model = load(args.model)
    table = read_table(args)
    kept = table[find_columns(table, args.keep, args.data)]
    with naming_rows(table, args.data):
        if model.encoder_.sources:
            X = _by_name(model, table, args)
        else:
            X = _by_position(model, table.drop(columns=kept.columns), args)
        predictions = _predict(model, X)
    text = as_csv(pd.concat([kept.reset_index(drop=True), predictions], axis="columns"))
    if args.out:
        with replacing(args.out) as file:
            file.write(text.encode())
    else:
        sys.stdout.write(text)


def _by_name(model: Any, table: pd.DataFrame, args: argparse.Namespace) -> pd.DataFrame:
    names = [column.name for column in model.encoder_.columns]
    used = table[find_columns(table, names, args.data)].set_axis(names, axis="columns")
    used = in_plain_notation(used, args)
    _warn_of_guesses(model, used, args)
    return used


def _warn_of_guesses(model: Any, table: pd.DataFrame, args: argparse.Namespace) -> None:
    """Name the cells and rows for which the model falls back on an average."""
    blank = pd.Series(True, table.index)
    for column in model.encoder_.columns:
        if isinstance(column, NumberColumn):
            blank &= np.isnan(column.read(table[column.name].reset_index(drop=True)))
            continue
        text = cells.as_text(table[column.name])
        blank &= text.isna()
        unknown = text[text.notna() & (column.read(text) < 0)]
        if len(unknown):
            warnings.warn(
                f"{args.data}, row {unknown.index[0]}: the model has no category "
                f"{unknown.iloc[0][:60]!r} in column {column.name!r}, and takes the average "
                f"({len(unknown):,} such rows).",
                stacklevel=1,
            )
    if blank.any():
        warnings.warn(
            f"{args.data}, row {blank.idxmax()} has a gap in every column that the model uses, "
            f"but still gets a prediction ({blank.sum():,} such rows).",
            stacklevel=1,
        )


def _by_position(model: Any, table: pd.DataFrame, args: argparse.Namespace) -> np.ndarray:
    """Return the matrix for a model that was fitted on an array, and so knows no names."""
    if table.shape[1] != model.n_features_in_:
        raise ValueError(
            f"{args.model} was fitted on {model.n_features_in_} unnamed columns, but {args.data} "
            f"has {table.shape[1]}. Name any others in --keep."
        )
    header = cells.parse_numbers(table.columns.to_series())
    if header.notna().all() and list(header) != list(range(len(header))):
        raise ValueError(f"{args.data} starts with numbers. Add a header row above them.")
    columns = in_plain_notation(table, args).reset_index(drop=True).items()
    return np.column_stack([cells.read_numbers(column) for _, column in columns])


def _predict(model: Any, X: Any) -> pd.DataFrame:
    if not is_classifier(model):
        return pd.DataFrame({"prediction": model.predict(X)})
    probabilities = model.predict_proba(X)
    table = pd.DataFrame(probabilities, columns=[f"probability_{c}" for c in model.classes_])
    table.insert(0, "prediction", model.classes_[probabilities.argmax(axis=1)])
    return table
