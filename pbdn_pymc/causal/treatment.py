"""A treatment as the special column of a fit, whose response is then its effect.

The functions of the treatment are centred on what the other columns lead one to expect. So what
the prior shrinks away from the confounders' part is not credited to the treatment. Each
coefficient is a constant with a weak prior, plus an output of the network that is shrunk to 0.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from pbdn_pymc.causal.reading import read_doses
from pbdn_pymc.numerics.coarsening import coarse, coarse_size
from pbdn_pymc.numerics.rows import Matrix
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own, Signed, Vector
from pbdn_pymc.outcomes.terms import Form, Terms
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.quantiles import knots_of, quantiles
from pbdn_pymc.tables.targets import complete_column, places_among
from pbdn_pymc.tables.training import Extras, Training

EFFECT_SIGMA = 3.0
"""The prior size of a constant effect, in standard deviations of the outcome or in logarithms."""

LEAST_OVERLAP = 0.05
"""A row has no counterpart if some arm's chance there is below this share of its overall one."""

MOST_SIGMAS = 3.0
"""Or if a dose that is compared lies further from its expected dose than this many residual
standard deviations, and further than the rows that were given such a dose."""

COMMON_SHARE = 0.25
"""A dose that this share of the rows have, such as 0, gets an effect of its own."""

NOISE_SIGMA = 2.0
"""The prior size of a band's noise output, which gives its log noise a size of about 1."""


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
    scales_noise : bool
        Whether each band has its own size of noise. A *band* is an arm, or a range of doses.
    """

    quantity = "effect"

    propensity: Fit
    compared: tuple
    answers: np.ndarray | None
    scales_noise: bool = field(default=False, kw_only=True)

    @property
    def count(self) -> int:
        """The number of functions of the treatment in the mean."""
        raise NotImplementedError

    @property
    def band_names(self) -> list:
        raise NotImplementedError

    @property
    def form(self) -> Form:
        effects = tuple(Signed(f"raw_effect_{1 + k}", EFFECT_SIGMA) for k in range(self.count))
        noise = Vector("raw_noise", len(self.band_names)) if self.scales_noise else None
        return Form(self.count, constants=effects, noise=noise, noise_is_alone=self.scales_noise)

    def under(self, family: Family) -> Self:
        """The noise reads no column, since it would take the effect's variation for its own."""
        return replace(self, scales_noise=bool(family.noise_outputs))

    def bands(self, treatment: np.ndarray) -> np.ndarray:
        """Return the position of each row's band."""
        raise NotImplementedError

    def clever(self, treatment: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> Any:
        """Return the clever covariates (count, rows), with which `targeted` weights residuals."""
        raise NotImplementedError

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

    def propensities(self, fitted: Any, extras: Extras) -> Any:
        """Return the columns "propensity_0" and so on, or else the `fitted` ones, as rows."""
        return np.stack([extras.get(f"propensity_{k}", each) for k, each in enumerate(fitted.T)])

    def functions(self, X: Any, visible: Any, extras: Extras, maths: Any = np) -> np.ndarray:
        treatment, expected = (
            extras["treatment"],
            self.propensities(visible[:, X.shape[1] :], extras),
        )
        bands = np.eye(len(self.band_names))[:, self.bands(treatment)]
        # The last term gives the indicators as many rows as the others, also in an ONNX graph.
        return np.vstack([self.centred(treatment, expected), NOISE_SIGMA * bands + 0 * expected[0]])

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
    def count(self) -> int:
        return len(self.labels) - 1

    @property
    def band_names(self) -> list:
        return self.labels.tolist()

    @property
    def axis(self) -> pd.Index | None:
        treated = self.labels[list(self.compared[1:])]
        return (
            pd.Index(treated, name="treatment", tupleize_cols=False) if len(treated) > 1 else None
        )

    def coded(self, treatment: Any, n_rows: int) -> np.ndarray:
        codes, seen = pd.factorize(complete_column(treatment, "treatment", n_rows))
        places = places_among(self.labels.tolist(), seen.astype(object))
        if (places < 0).any():
            unknown = seen.tolist()[places.argmin()]
            raise ValueError(f"{unknown!r} is not one of the treatments {self.labels.tolist()}.")
        return places[codes]

    def bands(self, treatment: np.ndarray) -> np.ndarray:
        return treatment

    def clever(self, treatment: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> Any:
        """Weight each arm by its inverse propensity, and set each later one against the control."""
        # The bound of Gruber et al. (2022) keeps a few unlikely rows from deciding the estimate.
        size = max(weights.sum(), 3.0)
        least = np.minimum(5 / np.sqrt(size) / np.log(size), self.shares / 2)
        chances = np.maximum(np.vstack([1 - expected.sum(axis=0), expected]), least[:, None])
        inverse = (treatment == np.arange(len(self.labels))[:, None]) / chances
        inverse /= np.average(inverse, axis=1, weights=weights, keepdims=True)
        return inverse[1:] - inverse[0]

    def centred(self, treatment: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return (treatment == np.arange(1, len(self.labels))[:, None]) - expected

    def overlap(self, X: Matrix) -> pd.DataFrame:
        chances = self.propensity.mean(X)
        table = pd.DataFrame(chances, columns=[f"chance of {label}" for label in self.labels])
        return table.assign(has_counterpart=(chances >= LEAST_OVERLAP * self.shares).all(axis=1))


@dataclass(frozen=True)
class Dose(Treatment):
    """A dose, whose effect is a line that may bend, and may jump at common doses.

    Attributes
    ----------
    knots : ndarray
        Where the line bends.
    spread, noise : float
        The standard deviation of the doses, and that about the expected dose.
    unit : float
        A response is divided by it.
    common : ndarray
        The doses with an effect of their own.
    reach : tuple of float
        How far below and above its expected dose a row's counterparts lie.
    """

    name = "dose"

    knots: np.ndarray
    spread: float
    noise: float
    unit: float
    common: np.ndarray
    reach: tuple[float, float]

    @classmethod
    def of(cls, propensity: Fit, rows: Training, answers: Any) -> Self:
        """Return the terms that suit the training rows' doses."""
        doses = rows.extras["treatment"]
        distinct, counts = np.unique(doses, return_counts=True)
        common = distinct[(counts >= COMMON_SHARE * len(doses)) & (counts > 2)]
        others = doses[~np.isin(doses, common)]
        low, high = quantiles(doses, [0.25, 0.75]).tolist()
        if low == high:  # most rows have one dose, which is compared with a typical other one
            low, high = sorted([low, quantiles(doses[doses != low], 0.5).item()])
        residuals = doses - propensity.mean(rows.matrix)[:, 0]
        spread, noise = coarse_size(np.std([doses, residuals], axis=1)).tolist()
        # For normal residuals, the two limits of each side are about the same.
        below = quantiles(residuals[doses <= max(low, distinct[0])], 0.1).item() - noise
        above = quantiles(residuals[doses >= min(high, distinct[-1])], 0.9).item() + noise
        below, above = coarse(np.array([below, above]), noise, 4).tolist()
        reach = min(below, -MOST_SIGMAS * noise), max(above, MOST_SIGMAS * noise)
        knots = knots_of(others, 4)[1:-1]
        return cls(
            propensity, (low, high), answers, knots, spread, noise, high - low, common, reach
        )

    @property
    def count(self) -> int:
        return 1 + len(self.knots) + len(self.common)

    @property
    def band_names(self) -> list:
        edges = [f"{knot:.3g}" for knot in self.knots]
        ranges = [f"over {low}, up to {high}" for low, high in pairwise(edges)]
        ranges = [f"up to {edges[0]}", *ranges, f"over {edges[-1]}"] if edges else ["others"]
        return [*(f"{dose:g}" for dose in self.common), *ranges]

    def coded(self, treatment: Any, n_rows: int) -> np.ndarray:
        return read_doses(complete_column(treatment, "treatment", n_rows))

    def bands(self, treatment: np.ndarray) -> np.ndarray:
        ranges = len(self.common) + np.searchsorted(self.knots, treatment)
        is_common = np.isin(treatment, self.common)
        return np.where(is_common, np.searchsorted(self.common, treatment), ranges)

    def centred(self, treatment: np.ndarray, expected: np.ndarray) -> np.ndarray:
        bends = np.abs(treatment - self.knots[:, None]) - np.hypot(
            expected - self.knots[:, None], 0.8 * self.noise
        )
        lines = np.vstack([treatment - expected, bends / 2]) / self.spread
        return np.vstack([lines, (treatment == self.common[:, None]) - 0.5 + 0 * expected])

    def clever(self, treatment: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> Any:
        """Take from each function what a cubic in the expected dose predicts (Robinson 1988)."""
        functions, root = self.centred(treatment, expected), np.sqrt(weights)[:, None]
        powers = np.vander((expected[0] - expected.mean()) / self.spread, 4)
        return functions - (powers @ np.linalg.lstsq(root * powers, root * functions.T)[0]).T

    def response(
        self, family: Family, g: np.ndarray, X: np.ndarray, visible: np.ndarray, free: Own
    ) -> np.ndarray:
        return super().response(family, g, X, visible, free) / self.unit

    def overlap(self, X: Matrix) -> pd.DataFrame:
        expected = self.expected(X)
        gaps = self.compared - expected
        near = ((self.reach[0] <= gaps) & (gaps <= self.reach[1])).all(axis=1)
        return pd.DataFrame({"expected dose": expected[:, 0], "has_counterpart": near})
