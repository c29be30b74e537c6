"""What the sweeps know of the observations: their log-likelihood as a function of the rate.

Row i has the rate lambda and a positive factor e, its exposure. The mean count is e * lambda.
"""

from typing import NamedTuple

import numpy as np

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.numerics.elementary import any_event, log, log1p

BINARY, POISSON, NEGATIVE_BINOMIAL = range(3)


class Observed(NamedTuple):
    """The observations. Every array has shape (rows,), and the rows with events come first."""

    family: int
    positives: int  # the number of rows with events
    curved: int  # after this many rows, the log-likelihood is -weight * exposure * lambda
    events: np.ndarray  # weight * y
    weights: np.ndarray  # all 1, unless the family is BINARY
    exposure: np.ndarray
    dispersion: np.ndarray  # the negative binomial's alpha


def make_observed(family: int, y: np.ndarray, weights: np.ndarray) -> Observed:
    """Return observations at exposure 1. The rows must already have those with events first."""
    events = np.asarray(y * weights, dtype=np.float64)
    positives = int(np.count_nonzero(events))
    curved = len(y) if family == NEGATIVE_BINOMIAL else positives
    arrays = events, np.array(weights, dtype=np.float64), np.ones(len(y)), np.ones(len(y))
    return Observed(family, positives, curved, *arrays)


@kernel
def log_likelihood(observed: Observed, rate: np.ndarray) -> float:
    """Return the log-likelihood of the rates (rows,), without the terms that are free of them."""
    y, e, total = observed.events, observed.exposure, 0.0
    if observed.family == BINARY:
        for i in range(observed.curved):
            total += y[i] * log(any_event(e[i] * rate[i]))
    else:
        for i in range(observed.positives):
            total += y[i] * log(e[i] * rate[i])
    if observed.family == NEGATIVE_BINOMIAL:
        alpha = observed.dispersion
        for i in range(rate.size):
            total -= (y[i] + alpha[i]) * log1p(e[i] * rate[i] / alpha[i])
    else:
        first = observed.curved if observed.family == BINARY else 0
        w, e, rate = observed.weights[first:], e[first:], rate[first:]
        for i in range(rate.size):
            total -= w[i] * e[i] * rate[i]
    return total


@kernel
def fill_slopes(observed: Observed, start: int, rate: np.ndarray, out: np.ndarray) -> None:
    """Write the log-likelihood's derivative by each rate, for the rows from `start` on."""
    y, w, e = observed.events[start:], observed.weights[start:], observed.exposure[start:]
    curved = min(observed.curved - start, rate.size)
    for i in range(rate.size):
        out[i] = -w[i] * e[i]
    if observed.family == BINARY:
        for i in range(curved):
            out[i] += y[i] * e[i] / any_event(e[i] * rate[i])
    elif observed.family == POISSON:
        for i in range(curved):
            out[i] += y[i] / rate[i]
    else:
        alpha = observed.dispersion[start:]
        for i in range(curved):
            out[i] = y[i] / rate[i] - (y[i] + alpha[i]) * e[i] / (alpha[i] + e[i] * rate[i])


@kernel
def fill_information(
    observed: Observed,
    rate: np.ndarray,
    r: float,
    soft: np.ndarray,
    by_margin: np.ndarray,
    mixed: np.ndarray,
) -> float:
    """Find the Fisher information about one hyperplane, whose part of `rate` is r * soft.

    For each row, `by_margin` gets the information about the margin psi, and `mixed` the cross
    term of psi and ln r. The return value is the information about ln r, summed over the rows.
    """
    w, e, alpha, by_log_r = observed.weights, observed.exposure, observed.dispersion, 0.0
    if observed.family == BINARY:
        for i in range(rate.size):
            mixed[i] = w[i] * e[i] * e[i] * (1.0 / any_event(e[i] * rate[i] + 1e-200) - 1.0)
    else:
        spread = 1.0 if observed.family == NEGATIVE_BINOMIAL else 0.0
        for i in range(rate.size):
            mixed[i] = e[i] / (rate[i] * (1.0 + spread * e[i] * rate[i] / alpha[i]))
    for i in range(rate.size):
        by_rate, part, slope = mixed[i], r * soft[i], r * any_event(soft[i])
        by_margin[i], mixed[i] = by_rate * slope * slope, by_rate * slope * part
        by_log_r += by_rate * part * part
    return by_log_r


def margin_information(hidden: np.ndarray, r: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a binary iSHM's Fisher information about each margin psi (rows, hyperplanes).

    `hidden` is softplus(psi), r has shape (hyperplanes,), and `weights` (rows,) says how many
    times each row counts. Hyperplane k's matrix is X' diag(result[:, k]) X.
    """
    rate, soft = hidden @ r, np.ascontiguousarray(hidden.T)
    observed = make_observed(BINARY, np.zeros(len(rate)), np.broadcast_to(weights, rate.shape))
    information, unused = np.empty_like(soft), np.empty_like(rate)
    for k in range(len(r)):
        fill_information(observed, rate, r[k], soft[k], information[k], unused)
    return information.T
