"""Cutting time into the periods of a baseline hazard, and placing times among them.

Periods are given by their `starts`, which never fall. The last period never ends. A period of no
length is a *point mass*: a time at which many events are tied, such as day 0 or a whole year.
"""

from typing import Any

import numpy as np

from pbdn_pymc.numerics.coarsening import coarse
from pbdn_pymc.outcomes.segments import TAIL_SHARES
from pbdn_pymc.tables.quantiles import WINDOW, quantiles

LEAST_TIED, LEAST_TIED_SHARE, MOST_MASSES = 3, 0.01, 40
"""A time gets a point mass if at least 3 events and 1% of the subjects at risk share it. Only the
40 largest do, because time that is measured more finely is as good as continuous."""

EVENTS_PER_PERIOD, MOST_QUANTILES = 15, 16
"""The other events are cut at up to 16 quantiles, with at least 15 events between two."""

FIRST_CUTS = np.array([0.25, 0.5])
"""The first period is cut again at these shares of its length. A hazard changes fastest there."""

LONGEST_SHARE = 1 / 8
"""No period is longer than this share of the follow-up."""


def first_entry(times: np.ndarray, entry: np.ndarray) -> float:
    """Return when observation began, rounded down so that it is no one subject's entry."""
    least = entry.min()
    return float(least if (entry == least).sum() > 1 else coarse(least, times.std(), 16, np.floor))


def at_risk(at: np.ndarray, times: np.ndarray, entry: np.ndarray, weights: Any) -> np.ndarray:
    """Return the weight of the subjects who are followed at each time in `at`.

    A subject is followed after its entry, up to and including its time. An entry of 0 includes 0.
    """

    def before(values: np.ndarray) -> np.ndarray:
        order = np.argsort(values)
        return np.append(0, weights[order].cumsum())[np.searchsorted(values[order], at)]

    return before(np.where(entry > 0, entry, -1.0)) - before(times)


def period_starts(
    times: np.ndarray, event: np.ndarray, entry: np.ndarray, weights: np.ndarray, horizon: float
) -> np.ndarray:
    """Return the starts of the periods, given arrays (rows,). A point mass's time appears twice."""
    start, events = first_entry(times, entry), times[event]
    distinct, places = np.unique(events, return_inverse=True)
    counts, followed = np.bincount(places, weights[event]), at_risk(distinct, times, entry, weights)
    is_shared = np.maximum(counts, np.bincount(places)) >= LEAST_TIED
    tied = np.flatnonzero(is_shared & (counts >= LEAST_TIED_SHARE * followed))
    masses = distinct[tied[np.argsort(-counts[tied], kind="stable")[:MOST_MASSES]]]

    cuts, others = np.zeros(0), events[~np.isin(events, masses)]
    if len(others) >= WINDOW:
        count = int(np.clip(len(others) // EVENTS_PER_PERIOD, 2, MOST_QUANTILES))
        tails = TAIL_SHARES[TAIL_SHARES * len(others) >= WINDOW - 1]
        cuts = quantiles(others, [*np.arange(1, count) / count, *tails, *1 - tails])
        cuts = np.append(cuts, start + FIRST_CUTS * (cuts.min() - start))
    edges = np.unique([start, *masses, *cuts[(cuts > start) & (cuts < horizon)]])
    ends = np.append(edges[1:], max(horizon, edges[-1]))
    parts = np.ceil((ends - edges) / (horizon - start) / LONGEST_SHARE).clip(1).astype(int)
    split = [np.linspace(*each, endpoint=False) for each in zip(edges, ends, parts, strict=True)]
    return np.sort(np.concatenate([masses, *split]))


def lengths_of(starts: Any, maths: Any = np, last: float = 1e300) -> Any:
    """Return the length of each period (periods,), with `last` for the one that never ends."""
    return maths.concatenate([starts[1:] - starts[:-1], np.array([last])])


def exposure_until(starts: Any, times: Any, maths: Any = np) -> Any:
    """Return how much of each period has passed at each time (times, periods).

    A point mass counts as 1 from its own time on.
    """
    lengths, passed = lengths_of(starts, maths), times[:, None] - starts
    return maths.clip(passed, 0, lengths) + (lengths <= 0) * (passed >= 0)


def follow_up(starts: Any, times: Any, entry: Any, maths: Any = np) -> tuple[Any, Any]:
    """Return each subject's exposure in each period, and an indicator of its last period.

    Both have shape (rows, periods). A time on a boundary ends the earlier period.
    """
    until, unseen = (exposure_until(starts, each, maths) for each in (times, entry))
    last = maths.maximum((until > 0).sum(axis=1) - 1, 0)
    is_last = abs(maths.arange(starts.shape[0]) - last[:, None]) < 1
    return until - unseen * (entry > 0)[:, None], is_last.astype("float64")
