"""The base of the estimators: from the user's X to a numeric matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from pbdn_pymc.alerts import warn
from pbdn_pymc.network.rows import Matrix, chunks
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.frames import Table
from pbdn_pymc.tables.targets import (
    amounts,
    class_factors,
    codes_among,
    complete_column,
    encode_labels,
    group_codes,
    numeric_targets,
)
from pbdn_pymc.tables.training import Given, Training, prepared
from pbdn_pymc.tables.unfamiliar import UnfamiliarRowWarning, described, listed


class TableEstimator(BaseEstimator):
    """An estimator that takes arrays, sparse matrices, data frames and lists of dicts.

    `_training` and `_read` give a finite matrix in the user's own units, with far values bounded.
    A large array is read in place, not copied.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of X, before encoding.
    feature_names_in_ : ndarray of str
        The names of those columns, where X was a frame with text for names.
    encoder_ : TableEncoder
        How those columns become the matrix, whose own columns are named in ``encoder_.names``.
    target_name_, exposure_name_ : str or None
        The names of y and of the exposure, where they were named series.
    """

    feature_names_in_: np.ndarray
    classes_: np.ndarray
    encoder_: TableEncoder

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Leave the estimator as it was if a fit fails."""
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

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
        table = self._new_table(X)
        return listed(self.encoder_.encode(table)[1], table)

    def _read(self, X: Any) -> Matrix:
        """Return the matrix of new rows, and warn of any that are unfamiliar."""
        table = self._new_table(X)
        matrix, findings = self.encoder_.encode(table)
        if findings:
            warn(described(findings, table), UnfamiliarRowWarning)
        return matrix

    def _training(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        exposure: Any = None,
        class_weight: Any = None,
        *,
        refit: bool = True,
    ) -> Training:
        """Check and encode the arguments of `fit`. Refused input changes no attribute.

        It sets `encoder_`, and a classifier's `classes_`, unless `refit` is False.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        table = self._first_table(X) if refit else self._new_table(X)
        n_rows, names = table.shape[0], (_name_of(y), _name_of(exposure))
        y = complete_column(y, "y", n_rows)
        weights = np.ones(n_rows)
        if sample_weight is not None:
            weights = amounts(sample_weight, "sample_weight", n_rows, zero=True)
        if exposure is not None:
            exposure = amounts(exposure, "exposure", n_rows, zero=False)
        if groups is not None:
            groups = group_codes(groups, n_rows)
        if is_classifier(self):
            used, target = weights > 0, np.zeros(n_rows, int)
            if refit:
                classes, target[used] = encode_labels(y[used])
            else:
                classes, target[used] = self.classes_, codes_among(self.classes_, y[used])
        else:
            target = numeric_targets(y)

        image_shape = getattr(self, "image_shape", None)
        encoder, training = prepared(
            Given(table, target, weights, groups, exposure),
            None if refit else self.encoder_,
            channels=image_shape[-1] if image_shape else None,
        )
        if class_weight is not None:
            totals = np.bincount(training.y, training.weights, len(classes))
            training = training.favouring(class_factors(class_weight, classes, totals))
        if refit:
            self.encoder_, (self.target_name_, self.exposure_name_) = encoder, names
            self.n_features_in_ = table.shape[1]
            named = isinstance(table, Table) and not np.ma.is_masked(X)
            if named and all(isinstance(label, str) for label in table.labels):
                self.feature_names_in_ = np.asarray(table.labels, dtype=object)
            elif hasattr(self, "feature_names_in_"):
                del self.feature_names_in_
            if is_classifier(self):
                self.classes_ = classes
        return training

    def _first_table(self, X: Any) -> Table | Matrix:
        """Return training rows as a table or a finite matrix. Masked cells need a table's gaps."""
        if np.ma.is_masked(X) and X.ndim == 2:
            names = TableEncoder.for_array(X.shape[1]).names
            return Table(pd.DataFrame(X, columns=names))
        return Table.of(X) or self._finite_matrix(X)

    def _reads_by_name(self) -> bool:
        """Say whether the columns' names are the user's. Those of a masked array are made up."""
        sources = self.encoder_.sources
        if sources and hasattr(self, "feature_names_in_"):
            return True
        return sources != TableEncoder.for_array(len(sources)).names

    def _new_table(self, X: Any) -> Table | Matrix:
        """Return new rows in the form that the encoder was learned from."""
        check_is_fitted(self)
        encoder, table = self.encoder_, Table.of(X)
        if table and self._reads_by_name():
            return table
        if table and encoder.sources:
            validate_data(self, frame := table.to_pandas(), reset=False, skip_check_array=True)
            return Table(frame.set_axis(list(encoder.sources), axis=1))
        X = table.to_pandas() if table else X
        masked = np.ma.is_masked(X)
        text = encoder.sources and not sparse.issparse(X) and np.asarray(X).dtype.kind in "OU"
        if masked and not encoder.sources:
            validate_data(self, X, reset=False, skip_check_array=True)
            middle = encoder.bounds.middle if encoder.bounds else np.nan
            return self._finite_matrix(np.where(X.mask, middle, X.data))
        rows: Matrix = X if masked else _objects(X) if text else self._finite_matrix(X)
        validate_data(self, X if table else rows, reset=False, skip_check_array=True)
        if not encoder.sources:
            return rows
        cells = rows.toarray() if sparse.issparse(rows) else rows
        return Table(pd.DataFrame(cells, columns=list(encoder.sources)))

    def _finite_matrix(self, X: Any) -> Matrix:
        try:
            matrix = check_array(
                X, accept_sparse="csr", ensure_all_finite=False, estimator=self, input_name="X"
            )
            if matrix.dtype.kind not in "biuf":  # a list that holds None, or dates
                matrix = _as_floats(matrix)
        except ValueError as error:
            if "string" not in str(error):
                raise
            raise ValueError(
                f"X holds text ({error}). Text columns work when the model is fitted on a pandas "
                "or polars frame."
            ) from None
        if sparse.issparse(matrix) and not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        if matrix.dtype.kind == "f":
            _require_finite(matrix)
        return matrix


def _name_of(column: Any) -> str | None:
    name = getattr(column, "name", None)
    return name if isinstance(name, str) and name else None


def _objects(X: Any) -> np.ndarray:
    return check_array(X, dtype=object, ensure_all_finite=False)


def _as_floats(matrix: np.ndarray) -> np.ndarray:
    if matrix.dtype.kind in "mM":
        raise ValueError("X is an array of dates or durations. Pass them in a data frame.")
    return matrix.astype(np.float64)


def _require_finite(matrix: Matrix) -> None:
    for part in chunks(matrix.shape[0], 1 if sparse.issparse(matrix) else 4 * matrix.shape[1]):
        block = matrix[part]
        if np.isfinite(block.data if sparse.issparse(block) else block).all():
            continue
        cells = sparse.coo_array(block.astype(np.float64))
        first = np.argmin(np.isfinite(cells.data))
        place = f"row {part.start + cells.row[first]}, column {cells.col[first]}"
        if np.isnan(cells.data[first]):
            raise ValueError(
                f"X contains NaN at {place}. Fill the gaps, or fit and predict with a pandas or "
                "polars frame, whose gaps are filled for you."
            )
        raise ValueError(f"X contains infinity at {place}.")
