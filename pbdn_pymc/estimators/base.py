"""The base of every estimator, which hands the work to its `Fit`."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from pbdn_pymc.numerics.rows import Matrix
from pbdn_pymc.results.contributions import contributions, reasons
from pbdn_pymc.results.effects import effects
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.importance import importance
from pbdn_pymc.results.response import fit_of
from pbdn_pymc.tables.frames import Table


def part_of(owner: str, path: str) -> Any:
    """Return a property for a fitted attribute, which is `path` inside the attribute `owner`."""
    return property(attrgetter(f"{owner}.{path}"))


class Estimator(BaseEstimator):
    """An estimator that takes arrays, sparse matrices, data frames and lists of dicts.

    Attributes
    ----------
    fit_ : Fit
        The model that predicts. The other attributes are parts of it.
    n_features_in_ : int
        The number of columns of X, before encoding.
    feature_names_in_ : ndarray of str
        The names of those columns, where X was a frame with text for names.
    encoder_ : TableEncoder
        How those columns become features, which are named in ``encoder_.names``.
    target_name_, exposure_name_ : str or None
        The names of y and of the exposure, where they were named series.
    """

    fit_: Fit
    encoder_ = part_of("fit_", "inputs.encoder")
    n_features_in_ = part_of("fit_", "inputs.width")

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.fit_.inputs.given_names is None:
            raise AttributeError("The training rows had no column names.")
        return np.array(self.fit_.inputs.given_names, dtype=object)

    @property
    def target_name_(self) -> str | None:
        return self.fit_.target.names.get("y")

    @property
    def exposure_name_(self) -> str | None:
        return self.fit_.target.names.get("exposure")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def _read(self, X: Any) -> Matrix:
        """Return the features of new rows, and warn of any that are unfamiliar."""
        inputs = fit_of(self).inputs
        matrix = inputs.read(X)
        if inputs.by_name != (Table.of(X) is not None):  # scikit-learn warns of lost or new names
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        return matrix

    def unfamiliar(self, X: Any) -> pd.DataFrame:
        """List the cells of new rows that are unlike the training data.

        Predicting such rows gives an `UnfamiliarRowWarning`.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list of dicts of shape (rows, columns)

        Returns
        -------
        pandas.DataFrame
            A row for each such cell: ``row`` (its label in a pandas frame, else its position),
            ``column``, ``value`` and ``problem``, which is "unseen category", "far value" or
            "empty row".
        """
        return fit_of(self).inputs.unfamiliar(X)

    def effects(
        self,
        X: Any,
        feature: Any,
        *,
        grid: Any = None,
        rows: Sequence[int] | None = None,
        label: Any = None,
        prob: float = 0.9,
        reference: Any = None,
        compare: str = "difference",
    ) -> pd.DataFrame:
        """Return the average prediction as a column is set to each value of a grid.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The rows to average over. Of a long table, a fixed sample is used.
        feature : str, int, or a pair of them
            The name or position of the column, or of two columns for a map.
        grid : int or sequence, optional
            The values to try, or their number. For two columns, a number or a pair of grids.
        rows : sequence of int, optional
            Positions in X of rows that each get their own curve, in place of the average.
        label : optional
            The class to show. By default all, but of two classes only the second.
        prob : float, default=0.9
            Mass of the credible interval.
        reference, compare : optional
            Show each value's "difference" from the prediction at this one, or their "ratio".

        Returns
        -------
        pandas.DataFrame
            A row for each grid value and class, with its "mean", "lower" and "upper".

        See Also
        --------
        pbdn_pymc.effects : The method in full.
        """
        options: Any = {"grid": grid, "rows": rows, "label": label, "prob": prob}
        return effects(self, X, feature, reference=reference, compare=compare, **options)

    def importance(self, X: Any, *, label: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """Return the mean absolute change in the prediction when each column is shuffled.

        Parameters
        ----------
        X : table of shape (rows, columns)
        label : optional
            Measure only the change in this class's probability.
        prob : float, default=0.9
            Mass of the credible interval.

        Returns
        -------
        pandas.DataFrame
            Indexed by the columns of X, the most important first: "mean", "lower" and "upper".

        See Also
        --------
        pbdn_pymc.importance : The method in full.
        """
        return importance(self, X, label=label, prob=prob)

    def contributions(
        self, X: Any, *, label: Any = None, background: Any = None, orders: int | None = None
    ) -> pd.DataFrame:
        """Split each row's prediction among the columns, by Shapley values.

        Parameters
        ----------
        X : table of shape (rows, columns)
        label : optional
            The class to explain. By default the second of two, or each row's predicted class.
        background : table, optional
            Rows to compare with. By default a few that stand for the training rows.
        orders : int, optional
            The number of random orders of the columns, where there are more than 7 columns.

        Returns
        -------
        pandas.DataFrame
            Of shape (rows, columns + 1). With the "baseline", a row sums to its prediction.

        See Also
        --------
        pbdn_pymc.contributions : The method in full.
        """
        return contributions(self, X, label=label, background=background, orders=orders)

    def reasons(
        self,
        X: Any,
        *,
        label: Any = None,
        background: Any = None,
        orders: int | None = None,
        prob: float = 0.9,
    ) -> pd.DataFrame:
        """List each row's `contributions`, the largest first, with its cells and with intervals.

        Parameters
        ----------
        X, label, background, orders
            As in `contributions`.
        prob : float, default=0.9
            Mass of the credible interval.

        Returns
        -------
        pandas.DataFrame
            Indexed by (row, column): "value", a classifier's "class", "mean", "lower" and "upper".
        """
        return reasons(self, X, label=label, background=background, orders=orders, prob=prob)
