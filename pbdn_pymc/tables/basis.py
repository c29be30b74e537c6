"""What the joint network reads: bent and standardised features, then ramps of some of them.

Every stored number is coarse, so that none gives away a row's value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pbdn_pymc.numerics.coarsening import coarse
from pbdn_pymc.numerics.rows import COPY_CELLS, Matrix, Scaling, dense, share_at_ends
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.quantiles import WINDOW, knots_of, quantiles

FLAG_SPAN = 1.5
"""A flag's two values are this far apart however rare one is, so that it cannot decide alone."""

FLAG_SHARE = 0.95
"""A feature is a flag if this share of the rows have its least or its greatest value."""

BEND = 2.0
"""Other features start to bend at this many interquartile ranges from their median."""

RAMPS = {False: (96, 8), True: (128, 16)}
"""The most ramps in all and for one feature, in a plain basis and in a fine one.

Classes and counts gain nothing from a fine basis, since each row says less about them.
"""

LEAST_RAMPS, LEAST_VALUES = 3, 8
"""A feature gets ramps only if it has this many distinct values, and if so many are left for it."""

LONG_TAIL, MOST_UNBENT = 1.5, 16
"""A feature also enters unbent if it reaches this many times as far as its bend. So many may."""

FARTHEST, DISTANCE_WEIGHT = 0.5, 5.0
"""A distance stops growing at the first number, and enters multiplied by the second."""

EDGE_STEPS = 4
"""The edges of the training data are kept to a quarter of a standard deviation."""

MOST_INDICATORS = 32
"""A category with more levels is read by lookup, which costs about as much as these indicators."""

BASIS_ROWS = 20_000


def _no_positions() -> np.ndarray:
    return np.zeros(0, int)


@dataclass(frozen=True)
class Basis:
    """Feature x becomes z = (asinh((x - centre) / bend) - mean) / scale, which tames a long tail.

    A long-tailed feature also enters unbent, so that a straight line in it stays straight. A ramp
    rises from 0 to 1 as one z goes from one knot to the next, which lets the network respond
    sharply to a single column, as a tree does. The indicators of a category with many levels are
    replaced by one code, so that a row's cost does not grow with the levels.

    A distance says how far one z lies from the training data: beyond their ends, or inside their
    widest gap. It is 0 in every training row, so its weights keep their prior, and the
    intervals widen where there are no data.

    Attributes
    ----------
    centre, bend, mean, scale : ndarray with an entry for each feature that is not looked up
    ramp_feature, ramp_low, ramp_high, ramp_mean : ndarray of shape (ramps,)
    unbent_feature, unbent_scale : ndarray
        Those features enter again as (x - centre) / unbent_scale.
    distance_feature : ndarray of shape (distances,)
    distance_edges : ndarray of shape (distances, 4)
        The lower end, the two sides of the gap, and the upper end.
    lookup_feature, lookup_levels : ndarray
        The first indicator of each category that is looked up, and the number of its indicators.
    """

    centre: np.ndarray
    bend: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    ramp_feature: np.ndarray = field(default_factory=_no_positions)
    ramp_low: np.ndarray = field(default_factory=_no_positions)
    ramp_high: np.ndarray = field(default_factory=_no_positions)
    ramp_mean: np.ndarray = field(default_factory=_no_positions)
    unbent_feature: np.ndarray = field(default_factory=_no_positions)
    unbent_scale: np.ndarray = field(default_factory=_no_positions)
    distance_feature: np.ndarray = field(default_factory=_no_positions)
    distance_edges: np.ndarray = field(default_factory=_no_positions)
    lookup_feature: np.ndarray = field(default_factory=_no_positions)
    lookup_levels: np.ndarray = field(default_factory=_no_positions)

    @cached_property
    def _lookups(self) -> list[np.ndarray]:
        return list(map(np.arange, self.lookup_feature, self.lookup_feature + self.lookup_levels))

    @cached_property
    def _bent(self) -> np.ndarray:
        """The positions of the features that are not looked up."""
        return np.setdiff1d(
            np.arange(len(self.centre) + self.lookup_levels.sum()),
            np.concatenate([_no_positions(), *self._lookups]),
        )

    @property
    def shape(self) -> dict[str, Any]:
        """The fields of an `Architecture` that reads these inputs."""
        return {
            "n_features": len(self.centre) + len(self.unbent_feature),
            "ramps": tuple(self.ramp_feature.tolist()),
            "distances": tuple(self.distance_feature.tolist()),
            "lookups": tuple((self.lookup_levels + 1).tolist()),  # an unknown level has a code too
        }

    def names(self, features: Sequence[str]) -> list[str]:
        """Name the inputs that every layer reads, given the names of the features."""
        bent = [
            features[v] if v < len(features) else f"propensity {v - len(features)}"
            for v in self._bent
        ]
        return bent + [f"{bent[v]} (unbent)" for v in self.unbent_feature]

    def apply(self, X: Any, maths: Any = np, dtype: str = "float64") -> Any:
        """Return the network's inputs (rows, inputs) for dense features (rows, features).

        `maths` is NumPy, or a library with the same functions for symbolic X.
        """

        def column(values: np.ndarray) -> np.ndarray:
            return values.astype(dtype)[:, None]

        offsets = (X.T[self._bent] - self.centre[:, None]).astype(dtype)
        z = (maths.arcsinh(offsets * column(1 / self.bend)) - column(self.mean)) / column(
            self.scale
        )
        rise = (z[self.ramp_feature] - column(self.ramp_low)) / column(
            self.ramp_high - self.ramp_low
        )
        parts = [z, offsets[self.unbent_feature] / column(self.unbent_scale)]
        parts.append(2 * (maths.clip(rise, 0, 1) - column(self.ramp_mean)))
        low, left, right, high = map(column, self.distance_edges.reshape(-1, 4).T)
        at = z[self.distance_feature]
        away = maths.maximum(
            maths.maximum(low - at, at - high), maths.minimum(at - left, right - at)
        )
        parts.append(DISTANCE_WEIGHT * maths.clip(away, 0, FARTHEST))
        first = 0
        for each in self._lookups:
            # A row of an unknown level holds fractions, which round down to no level.
            code = np.arange(1.0, len(each) + 1)[None] @ maths.floor(X.T[each]) + first
            parts.append(code.astype(dtype))
            first += len(each) + 1
        return maths.concatenate(parts).T


def basis_of(X: Matrix, encoder: TableEncoder, fine: bool) -> Basis:
    """Learn the basis from the training rows (rows, features), or an even sample of them.

    A `fine` one has more ramps, and its long-tailed features also enter unbent.
    """
    sizes = np.array([len(column.names) for column in encoder.columns], int)
    firsts, many = np.cumsum(sizes) - sizes, sizes > MOST_INDICATORS
    lookups = {"lookup_feature": firsts[many], "lookup_levels": sizes[many]}
    kept = np.setdiff1d(np.arange(X.shape[1]), np.flatnonzero(np.repeat(many, sizes)))
    most = min(BASIS_ROWS, 4 * COPY_CELLS // X.shape[1])
    rows, spread = dense(X[:: -(-X.shape[0] // most)][:, kept]), Scaling.of(X, np.inf).scale[kept]
    quarters = [quantiles(column, np.linspace(0, 1, 5)) for column in rows.T]
    low, lower, centre, upper, high = np.reshape(quarters, (-1, 5)).T
    flag = share_at_ends(rows) >= FLAG_SHARE
    bend = np.where(upper > lower, BEND * (upper - lower), BEND * spread)
    bend = np.where(flag & (high > low), high - low, bend)
    bend[np.isinf(spread)] = np.inf
    bent = Scaling.of(np.arcsinh((rows - centre) / bend)) if rows.size else Scaling(centre, bend)
    plain = Basis(centre, bend, bent.mean, np.where(flag, np.arcsinh(1) / FLAG_SPAN, bent.scale))

    reach = np.abs(rows - centre).max(axis=0) / bend * ~flag * fine
    tails = np.sort([v for v in np.argsort(-reach)[:MOST_UNBENT] if reach[v] > LONG_TAIL]).astype(
        int
    )
    ramps = _ramps(z := plain.apply(rows), flag, *RAMPS[fine])
    if fine and ramps:
        ramped = np.unique(ramps["ramp_feature"])
        ramps |= {
            "distance_feature": ramped,
            "distance_edges": np.array([_edges(z[:, v]) for v in ramped]),
        }
    return replace(plain, unbent_feature=tails, unbent_scale=spread[tails], **ramps, **lookups)


def _ramps(z: np.ndarray, flag: np.ndarray, budget: int, most: int) -> dict[str, Any]:
    varied = [v for v in np.flatnonzero(~flag) if len(np.unique(z[:, v])) >= LEAST_VALUES]
    count = min(budget // max(len(varied), 1), most, len(z) // 20)
    if count < LEAST_RAMPS:
        return {}
    knots = {v: knots_of(z[:, v], count) for v in varied}
    ramps = [(v, *ends) for v, k in knots.items() for ends in zip(k, k[1:], strict=False)]
    if not ramps:
        return {}
    feature, low, high = np.array(ramps).T.copy()
    mean = ((z[:, feature.astype(int)] - low) / (high - low)).clip(0, 1).mean(axis=0)
    return {
        "ramp_feature": feature.astype(int),
        "ramp_low": low,
        "ramp_high": high,
        "ramp_mean": coarse(mean, 1.0),
    }


def _edges(z: np.ndarray) -> np.ndarray:
    """Return the ends of one feature's values, and between them the sides of their widest gap.

    Each is rounded away from the values, which have a spread of about 1, to a wide grid.
    """
    ordered = np.sort(z)
    before = WINDOW - 1 + int(np.diff(ordered[WINDOW - 1 : 1 - WINDOW]).argmax())
    lows = coarse(ordered[[0, before + 1]], 1.0, EDGE_STEPS, np.floor)
    highs = coarse(ordered[[before, -1]], 1.0, EDGE_STEPS, np.ceil)
    return np.column_stack([lows, highs]).ravel()
