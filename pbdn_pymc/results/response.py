"""What every explanation is built on: a function from rows to draws of a prediction."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.numerics.draws import quantiles_of, tails
from pbdn_pymc.numerics.rows import Matrix, chunks
from pbdn_pymc.outcomes.linked import Link
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.frames import some
from pbdn_pymc.tables.unfamiliar import UnfamiliarRowWarning
from pbdn_pymc.tables.user_columns import Column, columns_of, named_after

MOST_DRAWS = 200
"""A longer posterior is thinned to this many evenly spaced draws."""

EVALUATIONS = 5_000_000
"""The most predictions (rows x draws) for an average over X. Beyond it, rows are sampled."""

FEWEST_ROWS, MOST_ROWS = 50, 3000

SUMMARY = ["mean", "lower", "upper"]


@dataclass(frozen=True)
class Response:
    """A fit, with its columns as the user names them."""

    fit: Fit
    columns: tuple[Column, ...]

    def draws(self, matrix: Matrix, most: int | None) -> np.ndarray:
        """Return the prediction (draws, rows, outputs) in all the draws, or in `most` of them."""
        return self.fit.response_draws(matrix, most)

    def read(self, X: Any) -> Matrix:
        """Turn the user's table into features."""
        return self.fit.inputs.read(X)

    @property
    def quantity(self) -> str:
        """What is predicted, such as "probability"."""
        return self.fit.quantity

    @cached_property
    def outputs(self) -> pd.Index | None:
        """The label of each output. None if the prediction is one number."""
        if self.fit.axis is not None:
            return self.fit.axis
        count = self.draws(np.zeros((1, len(self.fit.inputs.names))), 1).shape[-1]
        return pd.RangeIndex(count, name="output") if count > 1 else None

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
            mirrored = len(labels) == 2
            if self.outputs.name == "class":
                return self.fit.order.tolist()[mirrored:]
            return list(range(len(labels)))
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


def response_of(model: Any, X: Any, name: str | None = None, link: Link | None = None) -> Response:
    """Return the response of an estimator, or of a submodel in a result of `pm.sample`.

    If the model has no names for its columns, they take those of X.
    """
    fit = fit_of(model, name, link)
    return Response(fit, named_after(columns_of(fit.inputs), X))


def fit_of(model: Any, name: str | None = None, link: Link | None = None) -> Fit:
    """Return the fit of an estimator, or of the named submodel in a result of `pm.sample`."""
    if isinstance(model, Fit):
        return model
    if not isinstance(model, BaseEstimator):
        from pbdn_pymc.results.submodels import find_submodel  # imports xarray

        return find_submodel(model, name).fit(link)
    if name is not None or link is not None:
        raise ValueError("name and link are for a result of pm.sample, not for an estimator.")
    check_is_fitted(model)
    return model.fit_


def batches(count: int, cells_each: int) -> Iterator[slice]:
    """Split work into batches four times the usual size, since a model predicts faster in bulk."""
    return chunks(count, cells_each // 4)


def made_up_rows() -> warnings.catch_warnings:
    """Return a context in which rows that we made up give no warning of being unfamiliar."""
    return warnings.catch_warnings(action="ignore", category=UnfamiliarRowWarning)


def summarised(draws: np.ndarray, prob: float) -> np.ndarray:
    """Return the mean, lower and upper end (..., 3) of draws (draws, ...).

    One draw is a point estimate, which has no interval, so its ends are NaN.
    """
    ends = quantiles_of(np.moveaxis(draws, 0, -1), tails(prob)) * (1 if len(draws) > 1 else np.nan)
    return np.concatenate([draws.mean(axis=0, dtype=np.float64)[..., None], ends], axis=-1)
