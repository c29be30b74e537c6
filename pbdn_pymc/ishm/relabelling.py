"""Label switching: quantities that the order of the hyperplanes cannot affect, and an order.

Everything here takes draws of r (chains, draws, hyperplanes) and of beta (..., 1 + inputs).
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from pbdn_pymc.ishm.machine import ACTIVE_ROWS, Draws, Machine, log_likelihood
from pbdn_pymc.numerics.draws import evenly
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Matrix, chunks, probe_rows
from pbdn_pymc.numerics.weights import Weights

MATCHING_ROUNDS = 10


@dataclass(frozen=True)
class Invariants:
    """Traces that are the same under every relabelling, each starting with (chains, draws)."""

    log_likelihood: np.ndarray
    active_hyperplanes: np.ndarray
    total_rate: np.ndarray
    rate: np.ndarray  # (chains, draws, probe rows)


@dataclass(frozen=True)
class MachineDraws(Weights):
    """Draws of one iSHM, as a result of `pm.sample` holds them. Their output is the rate."""

    r: np.ndarray
    beta: np.ndarray

    @property
    def chains(self) -> int:
        return len(self.r)

    @property
    def count(self) -> int:
        return self.r[..., 0].size

    @property
    def multiplications(self) -> int:
        return self.beta.size

    def thinned(self, most: int | None = None) -> Draws:
        """Return all the draws, or `most` of them, with none of their hyperplanes left out."""
        at = np.unravel_index(evenly(self.count, most), self.r.shape[:2])
        r, beta = self.r[at], self.beta[at]
        return Draws(
            Machine(r.ravel(), beta.reshape(r.size, -1)), np.arange(0, r.size, r.shape[-1])
        )

    def evaluate(self, inputs: np.ndarray, most: int | None = None) -> np.ndarray:
        draws = self.thinned(most)
        parts = chunks(len(inputs), 8 * len(draws.hyperplanes.r))
        return np.concatenate([draws.rates(inputs[part]) for part in parts]).T[None]

    def unit_traces(self, rows: Matrix, events: np.ndarray) -> dict[str, np.ndarray]:
        traces = invariants(self.thinned(), self.chains, rows, events)
        return {"active_hyperplanes": traces.active_hyperplanes, "total_rate": traces.total_rate}


def invariants(draws: Draws, chains: int, inputs: Matrix, y: np.ndarray) -> Invariants:
    """Trace the label-free quantities of draws that are laid chain by chain.

    y (rows,) holds each row's events. The log-likelihood is that of binary labels.
    """
    planes, probes = draws.hyperplanes, probe_rows(len(y))
    owner = np.searchsorted(draws.starts, np.arange(len(planes.r)), side="right") - 1
    fit, total = np.zeros((2, len(draws.starts)))
    explained, probed = np.zeros(len(planes.r)), []
    for part in chunks(len(y), len(planes.r) + inputs.shape[1]):
        parts = planes.hidden(inputs[part])
        parts *= planes.r
        rates = np.add.reduceat(parts, draws.starts, axis=1)
        fit += log_likelihood(rates, y[part, None]).sum(axis=0)
        total += rates.sum(axis=0)
        seen = y[part] > 0
        explained += y[part][seen] @ (parts[seen] / np.maximum(rates[seen], 1e-300)[:, owner])
        probed.append(rates[probes[(part.start <= probes) & (probes < part.stop)] - part.start])
    active = np.bincount(owner, weights=explained >= ACTIVE_ROWS)
    shape = (chains, len(fit) // chains)
    rate = np.concatenate(probed).T.reshape(*shape, -1)
    return Invariants(fit.reshape(shape), active.reshape(shape), total.reshape(shape), rate)


def matching_order(r: np.ndarray, beta: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return an order of each draw's hyperplanes, shaped like r, that aligns the draws.

    A hyperplane is known by its chance of firing on each row, which is near zero for an idle one
    whatever its coefficients. Each draw is matched to the mean of the others so far, and then
    again to the mean of all, until no order changes. The busiest hyperplane comes first.
    """
    rows, size = X[probe_rows(len(X))], r.shape[-1]
    machines = [Machine(r[at], beta[at]) for at in np.ndindex(r.shape[:-1])]
    orders = np.full((len(machines), size), -1)
    reference = None
    for _ in range(MATCHING_ROUNDS):
        before, total = orders.copy(), np.zeros((len(rows), size))
        for order, machine in zip(orders, machines, strict=True):
            fires = probability(machine.hidden(rows) * machine.r)
            overlap = (total if reference is None else reference).T @ fires
            order[:] = linear_sum_assignment(overlap, maximize=True)[1]
            total += fires[:, order]
        reference = total
        if np.array_equal(before, orders):
            break
    return orders[:, np.argsort(-total.sum(axis=0), kind="stable")].reshape(r.shape)
