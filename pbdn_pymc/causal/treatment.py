"""A treatment as the special column of a fit, whose response is then its effect.

The functions of the treatment are centred on what the other columns lead one to expect. So what
the prior shrinks away from the confounders' part is not credited to the treatment. Each
coefficient is a constant with a weak prior, plus an output of the network that is shrunk to 0.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.numerics.rows import Matrix
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own, Signed
from pbdn_pymc.outcomes.terms import Form, Terms
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.targets import complete_column, places_among
from pbdn_pymc.tables.training import Extras

EFFECT_SIGMA = 3.0
"""The prior size of a constant effect, in standard deviations of the outcome or in logarithms."""

LEAST_OVERLAP = 0.05
"""A row has no counterpart if some arm's chance there is below this share of its overall one."""

MOST_SIGMAS = 3.0
"""Or if a dose that is compared lies further than this from the doses of such rows."""


@dataclass(frozen=True)
class Treatment(Terms):
    """What arms and doses share.

    Attributes
    ----------
    propensity : Fit
        Predicts the treatment from the features. The network reads that prediction too.
    compared : tuple
        The control, then the treatments whose effects against it are the responses.
    answers : ndarray or None
        The two labels of a yes-or-no outcome.
    """

    quantity = "effect"

    propensity: Fit
    compared: tuple
    answers: np.ndarray | None

    def coded(self, treatment: Any, n_rows: int) -> np.ndarray:
        """Return a user's treatments as numbers (rows,)."""
        raise NotImplementedError

    def overlap(self, X: Matrix) -> pd.DataFrame:
        """Return the propensity of each row, and whether it "has_counterpart"."""
        raise NotImplementedError

    def expected(self, X: Matrix) -> np.ndarray:
        """Return each later arm's chance, or the expected dose, of shape (rows, columns)."""
        mean = self.propensity.mean(X)
        return mean[:, 1:] if mean.shape[1] > 1 else mean

    def visible(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([X, self.expected(X)])

    def functions(self, X: Any, visible: Any, extras: Extras, maths: Any = np) -> np.ndarray:
        """Centre on the columns "propensity_0" and so on, or else on the fitted propensity."""
        fitted = visible[:, X.shape[1] :].T
        expected = np.stack([extras.get(f"propensity_{k}", each) for k, each in enumerate(fitted)])
        return self.centred(extras["treatment"], expected)

    def centred(self, treatment: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return B (count, rows)."""
        raise NotImplementedError

    def response(
        self, family: Family, g: np.ndarray, X: np.ndarray, visible: np.ndarray, free: Own
    ) -> np.ndarray:
        given = ({"treatment": np.full(len(X), each)} for each in self.compared)
        outputs = (self.form.combined(g, self.functions(X, visible, each), free) for each in given)
        control, *treated = (family.mean(f, family.values(free))[-1] for f in outputs)
        return np.stack(treated) - control


@dataclass(frozen=True)
class Arms(Treatment):
    """Two or more arms, each coded by its position in `labels`. `shares` are the arms' sizes."""

    name = "arms"

    labels: np.ndarray
    shares: np.ndarray

    @property
    def form(self) -> Form:
        constants = tuple(
            Signed(f"raw_effect_{k}", EFFECT_SIGMA) for k in range(1, len(self.labels))
        )
        return Form(len(constants), constants=constants)

    @property
    def axis(self) -> pd.Index | None:
        treated = self.labels[list(self.compared[1:])]
        return (
            pd.Index(treated, name="treatment", tupleize_cols=False) if len(treated) > 1 else None
        )

    def coded(self, treatment: Any, n_rows: int) -> np.ndarray:
        values = complete_column(treatment, "treatment", n_rows)
        codes = places_among(self.labels.tolist(), values.astype(object))
        if (codes < 0).any():
            unknown = values.tolist()[codes.argmin()]
            raise ValueError(f"{unknown!r} is not one of the treatments {self.labels.tolist()}.")
        return codes

    def centred(self, treatment: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return (treatment == np.arange(1, len(self.labels))[:, None]) - expected

    def overlap(self, X: Matrix) -> pd.DataFrame:
        chances = self.propensity.mean(X)
        table = pd.DataFrame(chances, columns=[f"chance of {label}" for label in self.labels])
        return table.assign(has_counterpart=(chances >= LEAST_OVERLAP * self.shares).all(axis=1))


@dataclass(frozen=True)
class Dose(Treatment):
    """A dose, whose effect is a line that may bend at the `knots`.

    `spread` is the doses' standard deviation, and `noise` is that about the expected dose. A
    response is divided by `unit`.
    """

    name = "dose"

    knots: np.ndarray
    spread: float
    noise: float
    unit: float

    @property
    def form(self) -> Form:
        return Form(1 + len(self.knots), constants=(Signed("raw_effect_1", EFFECT_SIGMA),))

    def coded(self, treatment: Any, n_rows: int) -> np.ndarray:
        values = complete_column(treatment, "treatment", n_rows)
        if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            raise ValueError("A dose must be a finite number.")
        return values.astype(float)

    def centred(self, treatment: np.ndarray, expected: np.ndarray) -> np.ndarray:
        bends = np.abs(treatment - self.knots[:, None]) - np.hypot(
            expected - self.knots[:, None], 0.8 * self.noise
        )
        return np.vstack([treatment - expected, bends / 2]) / self.spread

    def response(
        self, family: Family, g: np.ndarray, X: np.ndarray, visible: np.ndarray, free: Own
    ) -> np.ndarray:
        return super().response(family, g, X, visible, free) / self.unit

    def overlap(self, X: Matrix) -> pd.DataFrame:
        expected = self.expected(X)
        near = (np.abs(expected - self.compared) <= MOST_SIGMAS * self.noise).all(axis=1)
        return pd.DataFrame({"expected dose": expected[:, 0], "has_counterpart": near})
