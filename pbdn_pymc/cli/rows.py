"""Reading the rows of a table that a saved model is to be applied to."""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.cli.header import LAYOUT_HINT, find_columns
from pbdn_pymc.cli.notation import in_plain_notation
from pbdn_pymc.cli.reading import read_table
from pbdn_pymc.tables import cells
from pbdn_pymc.tables.columns import CategoryColumn, NumberColumn

KINDS = {"exposure": "counts or amounts", "event": "survival", "entry": "survival"}


def table_for(model: Any, args: argparse.Namespace) -> pd.DataFrame:
    """Read the table whose header names the model's columns."""
    return read_table(args, [column.name for column in model.encoder_.columns])


def features(
    model: Any, table: pd.DataFrame, args: argparse.Namespace, others: Sequence[str]
) -> tuple[Any, pd.DataFrame]:
    """Return the model's X, and the `others` among the table's columns, all in plain notation.

    A model that was fitted on an array takes the columns that are not among `others`.
    """
    roles = model.encoder_.columns
    if not roles:
        table = in_plain_notation(table, args)
        return _by_position(model, table.drop(columns=others), args), table[others]
    names = [role.name for role in roles]
    used = find_columns(table, names, args.data)
    verbatim = [name for name, role in zip(used, roles, strict=True) if _holds_labels(role)]
    table = in_plain_notation(table[list(dict.fromkeys([*used, *others]))], args, verbatim)
    X = table[used].set_axis(names, axis="columns")
    for role in roles:
        if isinstance(role, NumberColumn) and not role.is_date:
            X[role.name] = role.read(X[role.name].reset_index(drop=True))
    return X, table[others]


def columns_beside(model: Any, table: pd.DataFrame, args: argparse.Namespace) -> dict[str, str]:
    """Name the table's "exposure", "event" and "entry", where the command and the fit use them."""
    found = {}
    for part, kind in KINDS.items():
        if part in args and (name := getattr(args, part) or model.fit_.target.names.get(part)):
            if part not in model.fit_.family.extras:
                raise ValueError(
                    f"--{part} applies only to a model of {kind}, and {args.model} is none."
                )
            found[part] = find_columns(table, [name], args.data)[0]
    return found


def _holds_labels(role: Any) -> bool:
    """Tell categories whose spelling matters from those that are decimal numbers, such as 0.5."""
    if not isinstance(role, CategoryColumn):
        return False
    levels = "".join(role.levels)
    return "," in levels or "." not in levels


def _by_position(model: Any, table: pd.DataFrame, args: argparse.Namespace) -> np.ndarray:
    if table.shape[1] != model.n_features_in_:
        raise ValueError(
            f"{args.model} was fitted on {model.n_features_in_} unnamed columns, but {args.data} "
            f"has {table.shape[1]}. Remove the others, or name them in --keep or --target. "
            f"{LAYOUT_HINT}"
        )
    header = cells.parse_numbers(table.columns.to_series())
    if header.notna().all() and list(header) != list(range(len(header))):
        raise ValueError(f"{args.data} starts with numbers. Add a header row above them.")
    columns = table.reset_index(drop=True).items()
    X = np.column_stack([cells.read_numbers(column) for _, column in columns])
    if np.isnan(X).any():
        raise ValueError(
            f"{args.data}, row {table.index[np.isnan(X).any(axis=1)][0]} has a gap, which a model "
            "fitted on an array cannot fill."
        )
    return X
