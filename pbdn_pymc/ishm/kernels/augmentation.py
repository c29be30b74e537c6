"""The latent events that make the hyperplanes independent of one another.

Each row is a Poisson process of rate lambda that was watched for a time t. Given t and the
hyperplane that caused each event, the likelihood is a product over the hyperplanes.

- A count is the number of events, and t is its exposure. A negative binomial multiplies that
  exposure by a gamma variable.
- A binary row is watched until its first event, or to the end of its exposure if it has none.
  A row of weight w stands for w such processes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.ishm.kernels.design import combine
from pbdn_pymc.ishm.kernels.likelihood import BINARY, NEGATIVE_BINOMIAL, Observed
from pbdn_pymc.ishm.kernels.variates import (
    binomial,
    first_event_time,
    first_event_times,
    gamma,
    new_stream,
    poisson,
    uniform_at,
)


class Events(NamedTuple):
    """Entry j says that hyperplane `cause[j]` had `number[j]` events on row `row[j]`."""

    row: np.ndarray
    cause: np.ndarray
    number: np.ndarray


@kernel
def time_of_copies(rng: Generator, mean: float, weight: float) -> float:
    """Return the time, in exposures, that a positive row's weight adds to that of its first event.

    With p = 1 - exp(-mean), the likelihood p ** weight is p ** ceil(weight) * p ** -gap. The
    second factor is a negative binomial series in exp(-mean), so drawing one of its terms adds a
    whole number of exposures without any event.
    """
    copies = np.ceil(weight)
    time = first_event_times(rng, mean, copies - 1.0)
    if copies > weight:
        time += poisson(rng, gamma(rng, copies - weight, math.expm1(mean)))
    return time


@kernel
def draw_times(rng: Generator, observed: Observed, rate: np.ndarray) -> np.ndarray:
    """Draw t (rows,), given the rates of the curved rows."""
    y, w, e, alpha = observed.events, observed.weights, observed.exposure, observed.dispersion
    time, stream = np.empty(e.size), new_stream(rng)
    for i in range(time.size):
        time[i] = w[i] * e[i]
    if observed.family == BINARY:
        for i in range(rate.size):
            time[i] = e[i] * first_event_time(e[i] * rate[i], uniform_at(stream, i))
        for i in range(rate.size):
            if w[i] != 1.0:
                time[i] += e[i] * time_of_copies(rng, e[i] * rate[i], w[i])
    elif observed.family == NEGATIVE_BINOMIAL:
        for i in range(rate.size):
            time[i] *= gamma(rng, alpha[i] + y[i], alpha[i] + e[i] * rate[i])
    return time


@kernel
def draw_events(
    rng: Generator, observed: Observed, r: np.ndarray, soft: np.ndarray
) -> tuple[np.ndarray, Events]:
    """Draw t (rows,) and the events, in a time that hardly depends on the size of the counts."""
    rate, positives, stream = np.empty(observed.curved), observed.positives, new_stream(rng)
    combine(soft, r, 0, rate)
    time, room = draw_times(rng, observed, rate), positives
    for i in range(positives):
        room += int(min(np.ceil(observed.events[i]) - 1.0, float(r.size)))
    row, cause, count = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)

    # Most rows have a single event, so all rows draw the cause of their first one together.
    level = np.empty(positives)
    for i in range(positives):
        row[i], cause[i], count[i], level[i] = i, 0, 1.0, rate[i] * uniform_at(stream, i)
    for k in range(r.size - 1):
        r_k, soft_k = r[k], soft[k]
        for i in range(positives):
            level[i] -= r_k * soft_k[i]
            cause[i] += level[i] > 0.0

    # A row's other events are multinomial, which is one binomial draw for each hyperplane.
    used = positives
    for i in range(positives):
        left, rest, k = np.ceil(observed.events[i]) - 1.0, rate[i], 0
        while left > 0.0:
            part = r[k] * soft[k, i]
            drawn = binomial(rng, left, part / rest) if part < rest and k < r.size - 1 else left
            if drawn > 0.0:
                row[used], cause[used], count[used] = i, k, drawn
                used += 1
            left, rest, k = left - drawn, rest - part, k + 1
    return time, Events(row[:used], cause[:used], count[:used])


@kernel
def events_of(events: Events, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of hyperplane k's events, and their counts. A row may appear twice."""
    rows, counts, used = np.empty(events.row.size, np.int64), np.empty(events.row.size), 0
    for j in range(rows.size):
        rows[used], counts[used] = events.row[j], events.number[j]
        used += events.cause[j] == k
    return rows[:used], counts[:used]
