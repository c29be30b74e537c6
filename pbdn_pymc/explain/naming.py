"""Putting the user's names on a fitted network's inputs, units and subtypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from pbdn_pymc.network.heads import NoisyOr
from pbdn_pymc.network.layers import read_levels
from pbdn_pymc.tables.columns import MISSING, OTHER, CategoryColumn, NumberColumn
from pbdn_pymc.tables.encoding import TableEncoder


def codes_among(classes: np.ndarray, y: Any, n_rows: int) -> np.ndarray:
    """Return the position of each label among a fitted model's classes."""
    labels = column_or_1d(np.asarray(y, dtype=object if isinstance(y, list) else None))
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(labels)}.")
    positions = {label: code for code, label in enumerate(classes.tolist())}
    try:
        return np.array([positions[label] for label in labels.tolist()])
    except KeyError as error:
        raise ValueError(f"y holds {error}, but the classes are {list(positions)}.") from None


def unit_index(head: NoisyOr, classes: np.ndarray) -> pd.MultiIndex:
    """Label a layer's hidden units by class, and by place among that class's."""
    owner = head.owners
    places = np.arange(len(owner)) - np.searchsorted(owner, owner)
    levels = [pd.Index(classes, tupleize_cols=False), range(places.max() + 1)]
    return pd.MultiIndex(levels, [owner, places], names=["class", "subtype"])


def input_names(
    below: Sequence[NoisyOr], features: Sequence[str], classes: np.ndarray
) -> list[str]:
    """Name the inputs of a layer, given the heads of the layers below it."""
    levels = [list(features)] + [
        [f"layer{index}:{label}_{place}" for label, place in unit_index(head, classes)]
        for index, head in enumerate(below)
    ]
    return [name for level in read_levels(levels) for name in level]


def decoded(means: np.ndarray, encoder: TableEncoder) -> pd.DataFrame:
    """Turn average features (rows, features) back into the user's columns. NaN stays a gap."""
    if not encoder.columns:
        return pd.DataFrame(means, columns=list(encoder.names))
    ends = np.cumsum([len(column.names) for column in encoder.columns])
    blocks = zip(encoder.columns, np.split(means, ends[:-1], axis=1), strict=True)
    return pd.DataFrame({column.name: _cells(column, block) for column, block in blocks})


def _cells(column: NumberColumn | CategoryColumn, block: np.ndarray) -> pd.Series:
    first = pd.Series(block[:, 0])
    if isinstance(column, NumberColumn):
        seconds = (first * pd.Timedelta(days=1).total_seconds()).round()
        return pd.to_datetime(seconds, unit="s") if column.is_date else first
    shares = np.hstack([1.0 - block, block]) if len(column.levels) == 2 else block
    spelled = [{MISSING: "(missing)", OTHER: "(rare)"}.get(each, each) for each in column.levels]
    return pd.Series(np.array(spelled)[shares.argmax(axis=1)], dtype="str").where(first.notna())
