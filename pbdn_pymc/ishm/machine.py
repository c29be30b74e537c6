"""A fitted iSHM: one set of weights, or posterior draws of them."""

from dataclasses import dataclass

import numpy as np

from pbdn_pymc.numerics.draws import evenly
from pbdn_pymc.numerics.links import probability, softplus

NEGLIGIBLE_RATE = 1e-5
"""Predictions skip a drawn hyperplane if r times the length of its beta is below this."""

ACTIVE_ROWS = 0.5
"""A hyperplane of a stored draw is active if it explains this many positive rows."""


def log_likelihood(rate: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each row's log-likelihood. A y between 0 and 1 gives its expectation."""
    return y * np.log(probability(np.maximum(rate, 1e-300))) - (1.0 - y) * rate


@dataclass(frozen=True)
class Machine:
    """Weights r (hyperplanes,) and coefficients beta (hyperplanes, 1 + inputs), intercept first."""

    r: np.ndarray
    beta: np.ndarray

    def margins(self, inputs: np.ndarray) -> np.ndarray:
        """Return psi (rows, hyperplanes)."""
        return inputs @ self.beta[:, 1:].T + self.beta[:, 0]

    def hidden(self, inputs: np.ndarray) -> np.ndarray:
        """Return softplus(psi) (rows, hyperplanes)."""
        return softplus(self.margins(inputs))

    def rate(self, inputs: np.ndarray) -> np.ndarray:
        """Return lambda (rows,)."""
        return self.hidden(inputs) @ self.r

    def shares(self, inputs: np.ndarray) -> np.ndarray:
        """Return each hyperplane's share of each row's rate (rows, hyperplanes)."""
        parts = self.hidden(inputs) * np.maximum(self.r, 1e-150)
        return parts / parts.sum(axis=1, keepdims=True)

    def take(self, which: np.ndarray) -> "Machine":
        """Return the machine of some hyperplanes, given by index or mask."""
        return Machine(self.r[which], self.beta[which])

    def active(self, positives: np.ndarray) -> "Machine":
        """Return the hyperplanes that explain some of these positive rows, the most first."""
        explained = self.shares(positives).sum(axis=0)
        count = max(1, np.count_nonzero(explained >= ACTIVE_ROWS))
        return self.take(np.argsort(-explained, kind="stable")[:count])


@dataclass(frozen=True)
class Draws:
    """Several machines laid end to end, to be evaluated at once."""

    hyperplanes: Machine
    starts: np.ndarray  # (draws,): where each machine begins

    def rates(self, inputs: np.ndarray) -> np.ndarray:
        """Return lambda (rows, draws)."""
        parts = self.hyperplanes.hidden(inputs)
        parts *= self.hyperplanes.r
        return np.add.reduceat(parts, self.starts, axis=1)

    def machine(self, index: int) -> Machine:
        """Return one of the machines."""
        slots = np.split(np.arange(len(self.hyperplanes.r)), self.starts[1:])
        return self.hyperplanes.take(slots[index])


@dataclass(frozen=True)
class Posterior:
    """The trace of an iSHM. Every array starts with (chains, draws)."""

    log_r: np.ndarray  # (..., hyperplanes)
    beta: np.ndarray  # (..., hyperplanes, 1 + inputs)
    b: np.ndarray  # (..., hyperplanes)
    gamma0: np.ndarray
    c0: np.ndarray
    active_hyperplanes: np.ndarray

    def draws(self, most: int | None = None) -> Draws:
        """Return all the draws, chain by chain, or at `most` that many, evenly spaced."""
        at = np.unravel_index(evenly(self.gamma0.size, most), self.gamma0.shape)
        r, beta = np.exp(self.log_r[at]), self.beta[at]
        reach = r * np.sqrt(1.0 + np.einsum("dkv,dkv->dk", beta, beta))
        kept = reach >= np.minimum(NEGLIGIBLE_RATE, reach.max(axis=1, keepdims=True))
        counts = kept.sum(axis=1)
        return Draws(Machine(r[kept], beta[kept]), np.cumsum(counts) - counts)
