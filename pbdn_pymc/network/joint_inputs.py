"""What the joint network reads: bent and standardised features, then ramps of some of them."""

from dataclasses import dataclass

import numpy as np

from pbdn_pymc.network.rows import Matrix, dense


@dataclass(frozen=True)
class JointInputs:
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
