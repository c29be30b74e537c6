"""The whole way from a user's table to the numbers that a network reads."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from pbdn_pymc.alerts import warn
from pbdn_pymc.numerics.rows import Matrix, dense
from pbdn_pymc.tables.basis import Basis
from pbdn_pymc.tables.documents import read_encoder, write_encoder
from pbdn_pymc.tables.encoding import TableEncoder, warn_of_unused
from pbdn_pymc.tables.frames import Table
from pbdn_pymc.tables.matrices import checked_rows, numeric_matrix
from pbdn_pymc.tables.roles import Role
from pbdn_pymc.tables.unfamiliar import UnfamiliarRowWarning, described, listed

DESCRIPTION = "description"
"""The name of the data container in which a submodel describes its inputs and its shape."""


@dataclass(frozen=True)
class Inputs:
    """How rows are read, in training and in prediction alike.

    `read` gives *features*: finite numbers in the user's units, with a category as indicators.
    Explanations work on those. `expand` then gives what the network itself takes.

    Attributes
    ----------
    encoder : TableEncoder
    given_names : tuple of str or None
        The user's own names for the columns.
    average : ndarray of shape (features,), or None
        The mean of the training rows' features.
    basis : Basis or None
        The bend and the ramps of a deep network. Other networks take the features as they are.
    clips : bool
        Whether a far value is read as its column's limit. An array in a PyMC model is not.
    """

    encoder: TableEncoder
    given_names: tuple[str, ...] | None = None
    average: np.ndarray | None = None
    basis: Basis | None = None
    clips: bool = True

    @property
    def width(self) -> int:
        """The number of the user's columns."""
        return len(self.encoder.sources or self.encoder.names)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the features."""
        return (
            self.encoder.names if self.encoder.sources else self.given_names or self.encoder.names
        )

    @property
    def network_names(self) -> Sequence[str]:
        """The names of the inputs that every layer of a deep network reads."""
        return self.basis.names(self.names) if self.basis else self.names

    @cached_property
    def by_name(self) -> bool:
        """Whether a frame's columns are found by name. Those of an array go by position."""
        made_up = TableEncoder.for_array(self.width).names
        return self.given_names is not None or self.encoder.sources not in ((), made_up)

    def read(self, X: Any) -> Matrix:
        """Return the features (rows, features) of new rows, and warn of any that are unfamiliar."""
        table = self.table(X)
        matrix, findings = self.encoder.encode(table)
        if findings:
            warn(described(findings, table, self.clips), UnfamiliarRowWarning)
        return matrix if self.clips else table

    def unfamiliar(self, X: Any) -> pd.DataFrame:
        """List the cells of new rows that are unlike the training data."""
        table = self.table(X)
        return listed(self.encoder.encode(table)[1], table)

    def expand(self, features: Matrix, dtype: str = "float64") -> np.ndarray:
        """Return what the network takes (rows, inputs), for some rows of features."""
        if self.basis is None:
            return dense(features).astype(dtype, copy=False)
        return self.basis.apply(dense(features), dtype=dtype)

    def table(self, X: Any) -> Table | Matrix:
        """Return new rows in the form that the encoder was learned from."""
        sources, bounds = list(self.encoder.sources), self.encoder.bounds
        if table := Table.of(X):
            if self.by_name and sources:
                return table
            X = table.to_pandas()
            if self.by_name:
                X = X.iloc[:, table.positions([name.strip() for name in self.names])]
        elif sources and not np.ma.is_masked(X) and _holds_objects(X):
            X = pd.DataFrame(check_array(X, dtype=object, ensure_all_finite=False))
        if not sources:
            matrix, has_gaps = numeric_matrix(X)
            self._wide_enough(matrix)
            if has_gaps:  # training had none, so they take the column's middle
                fill = bounds.middle if bounds and self.clips else np.nan
                return checked_rows(np.where(np.isnan(matrix), fill, matrix))
            return matrix
        if not (isinstance(X, pd.DataFrame) or np.ma.is_masked(X)):
            X = numeric_matrix(X)[0]
        frame = pd.DataFrame(self._wide_enough(X.toarray() if sparse.issparse(X) else X))
        return Table(frame.set_axis(sources, axis=1))

    def _wide_enough(self, X: Any) -> Any:
        if X.shape[-1] != self.width:
            raise ValueError(
                f"X has {X.shape[-1]} features, but pbdn_pymc is expecting {self.width} features "
                "as input, as in training."
            )
        return X

    def to_document(self) -> dict[str, Any]:
        """Return the same as dicts, lists and arrays."""
        return write_encoder(self.encoder) | {
            "given_names": self.given_names and list(self.given_names),
            "average": self.average,
            "clips": self.clips,
            "basis": self.basis and asdict(self.basis),
        }

    def described(self, network: dict[str, Any]) -> np.ndarray:
        """Return the bytes of a JSON text of these inputs and some facts about their network."""
        text = json.dumps({"inputs": self.to_document()} | network, default=np.ndarray.tolist)
        return np.frombuffer(text.encode(), np.int8).copy()

    @classmethod
    def from_document(cls, part: dict[str, Any]) -> Self:
        """Undo `to_document`. An array may have become a list."""
        names, average, basis = part["given_names"], part["average"], part["basis"]
        if basis:
            whole = [name for name in basis if name.endswith(("_feature", "_levels"))]
            basis = Basis(
                **{n: np.asarray(v, int if n in whole else float) for n, v in basis.items()}
            )
        average = None if average is None else np.asarray(average)
        return cls(
            read_encoder(part), tuple(names) if names else None, average, basis, part["clips"]
        )


def _holds_objects(X: Any) -> bool:
    return not sparse.issparse(X) and np.asarray(X).dtype.kind in "OU"


def description_in(name: str, values: np.ndarray) -> dict[str, Any] | None:
    """Undo `Inputs.described`, if this is a submodel's description and not some other data."""
    if name.rpartition("::")[-1] != DESCRIPTION or values.dtype.kind != "i":
        return None
    text = values.astype(np.int8).tobytes()
    return json.loads(text) if text.startswith(b'{"inputs":') else None


def frame_inputs(table: Table, known: Sequence[Role]) -> Inputs:
    """Learn the encoding of a frame's columns, and warn of any that are left out."""
    encoder = TableEncoder.of(table.to_pandas(), known)
    warn_of_unused(encoder)
    return Inputs(encoder, _text_names(table))


def _text_names(table: Table) -> tuple[str, ...] | None:
    return tuple(table.labels) if all(isinstance(name, str) for name in table.labels) else None


def named_inputs(names: Sequence[Any]) -> Inputs:
    """Return inputs that take columns of numbers as they are, and find them in a frame by name."""
    return Inputs(TableEncoder.for_array(len(names)), tuple(map(str, names)))


def training_table(X: Any) -> tuple[Table | Matrix, tuple[str, ...] | None]:
    """Return training rows as a table or a finite matrix, and the user's names for the columns."""
    if table := Table.of(X):
        return table, _text_names(table)
    matrix, has_gaps = numeric_matrix(X)
    if has_gaps:  # which only a table's encoding can fill and flag
        names = TableEncoder.for_array(matrix.shape[1]).names
        return Table(pd.DataFrame(matrix, columns=names, copy=False)), None
    return matrix, None
