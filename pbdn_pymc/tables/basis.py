"""What the joint network reads: bent and standardised features, then ramps of some of them.

No stored number is one row's value.
"""

from dataclasses import dataclass, replace

import numpy as np

from pbdn_pymc.numerics.rows import COPY_CELLS, Matrix, Scaling, dense, share_at_ends
from pbdn_pymc.tables.quantiles import quantiles

FLAG_SPAN = 1.5
"""A flag's two values are this far apart however rare one is, so that it cannot decide alone."""

FLAG_SHARE = 0.95
"""A feature is a flag if this share of the rows have its least or its greatest value."""

BEND = 2.0
"""Other features start to bend at this many interquartile ranges from their median."""

RAMP_BUDGET = 96
RAMPS_EACH = range(3, 9)
"""A feature with 8 or more distinct values gets 3 to 8 ramps, as the budget allows."""

_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Basis:
    """Feature x becomes z = (asinh((x - centre) / bend) - mean) / scale, which tames a long tail.

    A ramp rises from 0 to 1 as one z goes from one knot to the next. With ramps the network can
    respond sharply to a single column, as a tree does.

    Attributes
    ----------
    centre, bend, mean, scale : ndarray of shape (features,)
    ramp_feature, ramp_low, ramp_high, ramp_mean : ndarray of shape (ramps,)
    """

    centre: np.ndarray
    bend: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    ramp_feature: np.ndarray
    ramp_low: np.ndarray
    ramp_high: np.ndarray
    ramp_mean: np.ndarray

    def apply(self, X: Matrix, dtype: type = np.float64) -> np.ndarray:
        """Return the network's inputs (rows, features + ramps) for rows in the user's units."""
        offsets = ((dense(X) - self.centre) / self.bend).T.astype(dtype, order="C")
        mean, scale = np.array([self.mean, self.scale]).astype(offsets.dtype)[..., None]
        knots = np.array([self.ramp_low, self.ramp_high, self.ramp_mean])
        low, high, middle = knots.astype(offsets.dtype)[..., None]
        z = (np.arcsinh(offsets) - mean) / scale
        ramps = ((z[self.ramp_feature] - low) / (high - low)).clip(0, 1)
        return np.concatenate([z, 2 * (ramps - middle)]).T


def basis_of(X: Matrix) -> Basis:
    """Learn the basis from the training rows (rows, features), or an even sample of them."""
    most = min(_SAMPLE_ROWS, 4 * COPY_CELLS // X.shape[1])
    rows, whole = dense(X[:: -(-X.shape[0] // most)]), Scaling.of(X, constant=np.inf)
    low, lower, centre, upper, high = np.transpose(
        [quantiles(column, np.linspace(0, 1, 5)) for column in rows.T]
    )
    flag = share_at_ends(rows) >= FLAG_SHARE
    bend = np.where(upper > lower, BEND * (upper - lower), BEND * whole.scale)
    bend = np.where(flag & (high > low), high - low, bend)
    bend[np.isinf(whole.scale)] = np.inf
    bent = Scaling.of(np.arcsinh((rows - centre) / bend))
    scale = np.where(flag, np.arcsinh(1) / FLAG_SPAN, bent.scale)
    none = np.zeros(0)
    plain = Basis(centre, bend, bent.mean, scale, none.astype(int), none, none, none)

    z = plain.apply(rows)
    varied = [v for v in np.flatnonzero(~flag) if len(np.unique(z[:, v])) >= RAMPS_EACH[-1]]
    count = min(RAMP_BUDGET // max(len(varied), 1), RAMPS_EACH[-1], len(rows) // 20)
    knots = {v: np.unique(quantiles(z[:, v], np.linspace(0, 1, count + 1))) for v in varied}
    ramps = [(v, *ends) for v, k in knots.items() for ends in zip(k, k[1:], strict=False)]
    if count not in RAMPS_EACH or not ramps:
        return plain
    feature, lows, highs = np.array(ramps).T.copy()
    ramped = Basis(centre, bend, bent.mean, scale, feature.astype(int), lows, highs, 0 * lows)
    return replace(ramped, ramp_mean=ramped.apply(rows)[:, len(centre) :].mean(axis=0) / 2)
