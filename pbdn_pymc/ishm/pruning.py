"""Finding the hyperplanes that a machine can do without."""

import numpy as np

from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Matrix, chunks

EM_STEPS = 4
"""Steps of expectation-maximisation that refit r when a hyperplane is left out."""


def fired(machine: Machine, X: Matrix, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of the hyperplanes that the paper's Bernoulli rule keeps.

    Hyperplane k fires on row i with probability p_ik. A positive row on which none fired gets
    one, in proportion to p_ik.
    """
    kept = np.zeros(len(machine.r), bool)
    for part in chunks(len(y), X.shape[1] + 4 * len(kept)):
        p = probability(machine.hidden(X[part]) * machine.r)
        fires = rng.random(p.shape) < p
        levels = np.cumsum(p[y[part] & ~fires.any(axis=1)], axis=1)
        given = (levels[:, :-1] < rng.random((len(levels), 1)) * levels[:, -1:]).sum(axis=1)
        kept |= fires.any(axis=0)
        kept[given] = True
        if kept.all():
            break
    return np.flatnonzero(kept)


def weakest(
    machine: Machine, X: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> tuple[int, np.ndarray, float]:
    """Find the hyperplane whose loss the others' weights r can best make up for.

    Returns its index, the others' new r, and the log-likelihood that is lost on the weighted rows.
    """
    hidden, size = machine.hidden(X), len(machine.r)
    exposure, some = weights @ hidden, target > 0
    hidden, events = hidden[some], (weights * target)[some]  # other rows count only by exposure
    r = machine.r * (1.0 - np.eye(size + 1, size))  # row k leaves k out; the last row, none
    for _ in range(EM_STEPS):
        r *= (events / probability(r @ hidden.T + 1e-12)) @ hidden / exposure
    rates = r @ hidden.T + 1e-12
    fits = (np.log(probability(rates)) + rates) @ events - r @ exposure
    index = int(fits[:-1].argmax())
    return index, np.maximum(np.delete(r[index], index), 1e-12), float(fits[-1] - fits[index])
