"""A fitted iSHM: one set of weights, or posterior draws of them."""

from dataclasses import dataclass

import numpy as np

NEGLIGIBLE_RATE = 1e-5
"""Predictions skip a drawn hyperplane if r times the length of its beta is below this."""

ACTIVE_ROWS = 0.5
"""A hyperplane of a stored draw is active if it explains this many positive rows."""

FEW_CELLS, FEW_ROWS = 2048, 10
"""So small an array goes through NumPy, so that predicting a few rows does not import numba."""


def _is_small(values: np.ndarray, row_axis: int = 0) -> bool:
    size = values.size
    return size < FEW_CELLS or (values.shape[row_axis] <= FEW_ROWS and size < 128 * FEW_CELLS)


def softplus(psi: np.ndarray) -> np.ndarray:
    """Return ln(1 + exp(psi)), which is never exactly zero."""
    psi = np.asarray(psi, dtype=np.float64)
    if _is_small(psi, -1 if psi.ndim == 3 else 0):  # the joint network has (draws, units, rows)
        return np.logaddexp(0.0, np.maximum(psi, -300.0))
    from pbdn_pymc.kernels.elementary import fill_softplus

    out = np.empty_like(psi)
    fill_softplus(psi.ravel("K"), 1.0, out.ravel("K"))
    return out


def probability(rate: np.ndarray) -> np.ndarray:
    """Return 1 - exp(-rate), the probability of at least one event."""
    rate = np.asarray(rate, dtype=np.float64)
    if _is_small(rate):
        return -np.expm1(-rate)
    from pbdn_pymc.kernels.events import fill_probability

    out = np.empty_like(rate)
    fill_probability(rate.ravel("K"), out.ravel("K"))
    return out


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
        total = self.gamma0.size
        picked = np.linspace(0, total - 1, min(most or total, total)).round().astype(int)
        at = np.unravel_index(picked, self.gamma0.shape)
        r, beta = np.exp(self.log_r[at]), self.beta[at]
        reach = r * np.sqrt(1.0 + np.einsum("dkv,dkv->dk", beta, beta))
        kept = reach >= np.minimum(NEGLIGIBLE_RATE, reach.max(axis=1, keepdims=True))
        counts = kept.sum(axis=1)
        return Draws(Machine(r[kept], beta[kept]), np.cumsum(counts) - counts)
