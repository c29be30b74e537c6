"""The base of the estimators: from the user's X to a numeric matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from pbdn_pymc.network.rows import Matrix, chunks
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.targets import (
    amounts,
    class_factors,
    codes_among,
    complete_column,
    encode_labels,
    group_codes,
    numeric_targets,
)
from pbdn_pymc.tables.training import Training, prepared


class TableEstimator(BaseEstimator):
    """An estimator that takes arrays, sparse matrices, and pandas or polars frames.

    Both readers return a finite ndarray or CSR matrix in the user's own units. A numeric array
    is passed through, not copied.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns of X, before encoding.
    feature_names_in_ : ndarray of str
        The names of those columns, where X was a frame with text for names.
    encoder_ : TableEncoder
        How those columns become the matrix, whose own columns are named in ``encoder_.names``.
    """

    feature_names_in_: np.ndarray
    classes_: np.ndarray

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

    def _read_training(self, X: Any, y: Any) -> Matrix:
        """Learn the encoding of X and return its matrix. A refused X changes no attribute."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        frame = _as_frame(X)
        matrix = self._finite_matrix(X) if frame is None else frame
        check_consistent_length(matrix, y)
        self.encoder_ = (
            TableEncoder.for_array(matrix.shape[1]) if frame is None else TableEncoder.of(frame)
        )
        self.n_features_in_ = matrix.shape[1]
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if frame is None:
            return matrix
        if all(isinstance(name, str) for name in frame.columns):
            self.feature_names_in_ = np.asarray(frame.columns, dtype=object)
        return self.encoder_.apply(frame)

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
        frame = _as_frame(X)
        table = self._finite_matrix(X) if frame is None else frame
        n_rows = table.shape[0]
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

        encoder, training = prepared(
            Training(table, target, weights, groups, exposure), None if refit else self._read(X)
        )
        if class_weight is not None:
            totals = np.bincount(training.y, training.weights, len(classes))
            training = training.favouring(class_factors(class_weight, classes, totals))
        if refit:
            self.encoder_, self.n_features_in_ = encoder, table.shape[1]
            vars(self).pop("feature_names_in_", None)
            if frame is not None and all(isinstance(name, str) for name in frame.columns):
                self.feature_names_in_ = np.asarray(frame.columns, dtype=object)
            if is_classifier(self):
                self.classes_ = classes
        return training

    def _read(self, X: Any) -> Matrix:
        """Return the matrix of new rows. A frame's columns are found by name."""
        check_is_fitted(self)
        encoder, frame = self.encoder_, _as_frame(X)
        if encoder.sources and frame is not None:
            return encoder.apply(frame)
        if encoder.sources and not sparse.issparse(X) and np.asarray(X).dtype.kind in "OU":
            rows = check_array(X, dtype=object, ensure_all_finite=False)
        else:
            rows = self._finite_matrix(X)
        validate_data(self, rows if frame is None else X, reset=False, skip_check_array=True)
        if not encoder.sources:
            return rows
        cells = rows.toarray() if sparse.issparse(rows) else rows
        return encoder.apply(pd.DataFrame(cells, columns=list(encoder.sources)))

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
        if matrix.dtype.kind == "f":
            _require_finite(matrix)
        return matrix


def _as_frame(X: Any) -> pd.DataFrame | None:
    """Return X as a pandas frame if it is a frame of any library, else None."""
    if type(X).__name__ == "LazyFrame":
        raise ValueError("X is a LazyFrame. Pass X.collect().")
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        return None
    if 0 in X.shape:
        raise ValueError(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns.")
    return X


def _as_floats(matrix: np.ndarray) -> np.ndarray:
    if matrix.dtype.kind in "mM":
        raise ValueError("X is an array of dates or durations. Pass them in a data frame.")
    return matrix.astype(np.float64)


def _require_finite(matrix: Matrix) -> None:
    for part in chunks(matrix.shape[0], 1 if sparse.issparse(matrix) else matrix.shape[1]):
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
