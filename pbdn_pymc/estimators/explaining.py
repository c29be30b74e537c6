"""The methods by which every estimator explains its predictions."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.explain.columns import columns_of, typical_row
from pbdn_pymc.explain.contributions import contributions, reasons
from pbdn_pymc.explain.effects import effects
from pbdn_pymc.explain.importance import importance
from pbdn_pymc.explain.response import Response


class Explaining:
    """Effects, importance and contributions, in the user's own columns and units.

    They explain a class's probability, or the mean outcome. The estimator supplies `encoder_`,
    ``_read(X)``, ``_reads_by_name()``, ``_response_draws(matrix, most)`` and ``_average_row()``.
    """

    def _response(self: Any) -> Response:
        check_is_fitted(self)
        classes = getattr(self, "classes_", None)
        outputs = None if classes is None else pd.Index(classes, name="class", tupleize_cols=False)
        quantity = "prediction" if classes is None else "probability"
        columns = columns_of(self.encoder_, self._reads_by_name())
        typical = typical_row(columns, self._average_row())
        return Response(self._response_draws, self._read, columns, typical, outputs, quantity)

    def effects(
        self,
        X: Any,
        feature: Any,
        *,
        grid: Any = None,
        rows: Sequence[int] | None = None,
        label: Any = None,
        prob: float = 0.9,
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

        Returns
        -------
        pandas.DataFrame
            A row for each grid value and class, with its "mean", "lower" and "upper".

        See Also
        --------
        pbdn_pymc.effects : The method in full.
        """
        return effects(self, X, feature, grid=grid, rows=rows, label=label, prob=prob)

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
            Rows to compare with. By default one, with mean numbers and the commonest categories.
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
