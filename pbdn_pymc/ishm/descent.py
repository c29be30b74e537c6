"""Mini-batch Adam on an iSHM whose hyperplanes can be dropped along the way."""

import numpy as np

from pbdn_pymc.ishm.batches import Rows, draw
from pbdn_pymc.ishm.kernels.point_estimate import descend
from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.ishm.prior import GammaOrFixed, Prior


def prior_mean(prior: GammaOrFixed) -> float:
    """Return the mean of a gamma prior, or a fixed value itself."""
    return prior[0] / prior[1] if isinstance(prior, tuple) else prior


class Descent:
    """A machine in descent on minus its log-density, with gamma0 and c0 at their prior means.

    Without `in_logs` the density is that of r rather than of ln r, which drives weak weights to 0.

    Attributes
    ----------
    prior : tuple of float
        The shape and rate of the gamma prior of each r, and the prior's `alpha_shape`.
    b : ndarray of shape (hyperplanes,)
        The squared scale of each hyperplane's coefficients, which the descent holds fixed.
    """

    def __init__(self, start: Machine, b: float, prior: Prior, in_logs: bool = True) -> None:
        size = len(start.r)
        r_shape = prior_mean(prior.gamma0) / size - (not in_logs)
        self.prior = (r_shape, prior_mean(prior.c0), float(prior.alpha_shape))
        self.b = np.full(size, float(b))
        self._state = np.zeros((3, size, 1 + start.beta.shape[1]))
        self._state[0] = np.column_stack([np.log(start.r), start.beta])
        self._steps = 0

    @property
    def machine(self) -> Machine:
        """The weights as they stand."""
        return Machine(np.exp(self._state[0, :, 0]), self._state[0, :, 1:].copy())

    def run(
        self, rows: Rows, odds: np.ndarray, rates: np.ndarray, size: int, rng: np.random.Generator
    ) -> None:
        """Take a step at each of the rates, on `size` rows that are drawn with these odds."""
        batches = rng.permutation(draw(odds, len(rates) * size, rng)).reshape(len(rates), size)
        weights = rows.weights / odds * odds.sum() / size  # keeps the gradient unbiased
        state, steps = self._state, self._steps
        descend(rows.X, rows.y, weights, batches, rates, state, steps, self.b, self.prior)
        self._steps += len(rates)
        if not np.isfinite(state).all():
            raise ValueError('SGD diverged. Use a tighter prior, or inference="gibbs".')

    def restart(self) -> None:
        """Make Adam forget the gradients so far."""
        self._state[1:], self._steps = 0.0, 0

    def keep(self, which: np.ndarray, r: np.ndarray | None = None) -> None:
        """Go on with only these hyperplanes, given by index, and perhaps new weights for them."""
        self._state, self.b = self._state.take(which, axis=1), self.b[which]
        if r is not None:
            self._state[0, :, 0] = np.log(r)
