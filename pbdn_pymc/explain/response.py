"""What every explanation is built on: a function from rows to draws of a prediction."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.explain.columns import Column, named_after
from pbdn_pymc.network.rows import Matrix, chunks
from pbdn_pymc.options import check_number
from pbdn_pymc.tables.frames import some
from pbdn_pymc.tables.unfamiliar import UnfamiliarRowWarning

MOST_DRAWS = 200
"""A longer posterior is thinned to this many evenly spaced draws."""

EVALUATIONS = 5_000_000
"""An average over X uses a sample of its rows if it would take more rows times draws than this."""

FEWEST_ROWS, MOST_ROWS = 50, 3000

SUMMARY = ["mean", "lower", "upper"]

type Link = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Response:
    """A fitted model, as far as an explanation needs to know it.

    Attributes
    ----------
    draws : callable
        Takes features (rows, features) and the most draws wanted, or None for all. Returns the
        prediction under each draw, of shape (draws, rows, outputs).
    read : callable
        Turns the user's table into features.
    columns : tuple of Column
        The user's columns, in their order.
    typical_row : ndarray of shape (features,), or None
        A row like the training rows, where one is known.
    outputs : pandas.Index or None
        The label of each output. None if the prediction is one number.
    quantity : str
        What is predicted, such as "probability".
    """

    draws: Callable[[Matrix, int | None], np.ndarray]
    read: Callable[[Any], Matrix]
    columns: tuple[Column, ...]
    typical_row: np.ndarray | None
    outputs: pd.Index | None
    quantity: str

    @property
    def names(self) -> list[str]:
        """The names of the user's columns."""
        return [column.name for column in self.columns]

    def column(self, feature: Any) -> Column:
        """Find a column that the model uses, by name or else by position."""
        name, names = str(feature).strip(), self.names
        if name not in names and not (
            isinstance(feature, Integral) and 0 <= int(feature) < len(names)
        ):
            raise ValueError(
                f"{feature!r} is neither the name nor the position of a column of X. The columns "
                f"are {some(names)}."
            )
        column = self.columns[names.index(name) if name in names else feature]
        if column.unused:
            raise ValueError(f"The model leaves out column {column.name!r} ({column.unused}).")
        return column

    def chosen(self, label: Any) -> list[int]:
        """Return the outputs to show: that of `label`, or else all but the first of two classes."""
        if self.outputs is None:
            if label is not None:
                raise ValueError(f"This model predicts one number, so it has no label {label!r}.")
            return [0]
        labels = self.outputs.tolist()
        if label is None:
            mirrored = len(labels) == 2 and self.outputs.name == "class"
            return [1] if mirrored else list(range(len(labels)))
        if label not in labels:
            raise ValueError(f"label must be one of {labels}; got {label!r}.")
        return [labels.index(label)]

    def shape(self, matrix: Matrix) -> tuple[int, int]:
        """Return the number of draws that an explanation uses, and the number of outputs."""
        draws, _, outputs = self.draws(matrix[:1], MOST_DRAWS).shape
        return draws, outputs

    def affordable_rows(self, matrix: Matrix, variants: int) -> int:
        """Return how many rows an average can use, if it predicts so many variants of each."""
        rows = EVALUATIONS // (variants * self.shape(matrix)[0])
        return int(np.clip(rows, FEWEST_ROWS, MOST_ROWS))

    def mean(self, matrix: Matrix) -> np.ndarray:
        """Return the prediction (rows, outputs), from all the draws."""
        parts = batches(matrix.shape[0], self.draws(matrix[:1], None).size + matrix.shape[1])
        return np.concatenate([self.draws(matrix[p], None).mean(0, np.float64) for p in parts])


def response_of(model: Any, X: Any, name: str | None = None, link: Link | None = None) -> Response:
    """Return the response of an estimator, or of a submodel in a result of `pm.sample`.

    If the model has no names for its columns, they take those of X.
    """
    if not hasattr(model, "_response"):
        from pbdn_pymc.explain.sampled import sampled_response  # imports xarray

        response = sampled_response(model, name, link)
    elif name is not None or link is not None:
        raise ValueError("name and link are for a result of pm.sample, not for an estimator.")
    else:
        response = model._response()
    return replace(response, columns=named_after(response.columns, X))


def batches(count: int, cells_each: int) -> Iterator[slice]:
    """Split work into batches four times the usual size, since a model predicts faster in bulk."""
    return chunks(count, cells_each // 4)


def made_up_rows() -> warnings.catch_warnings:
    """Return a context in which rows that we made up give no warning of being unfamiliar."""
    return warnings.catch_warnings(action="ignore", category=UnfamiliarRowWarning)


def sample_of(n_rows: int, most: int) -> np.ndarray:
    """Return the positions of all the rows, or of `most` of them, the same ones every time."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def summarised(draws: np.ndarray, prob: float) -> np.ndarray:
    """Return the mean, lower and upper end (..., 3) of draws (draws, ...).

    One draw is a point estimate, which has no interval, so its ends are NaN.
    """
    check_number("prob", prob, above=0, below=1)
    ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
    lower, upper = ends if len(draws) > 1 else np.full_like(ends, np.nan)
    return np.stack([draws.mean(axis=0, dtype=np.float64), lower, upper], axis=-1)
