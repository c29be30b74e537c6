"""Cutting the range of an outcome into the segments of `Flexible`, and the prior of their widths.

A segment is a *point mass*, at a value that many rows share, or a range between two quantiles.
Each has a width on the latent normal scale, and those widths are what the sampler learns.
"""

from typing import NamedTuple

import numpy as np
import scipy

from pbdn_pymc.numerics.coarsening import coarse_size
from pbdn_pymc.tables.quantiles import WINDOW, quantiles

COMMON_SHARE = 0.02
"""A value gets a point mass if this share of the rows have it, and at least `WINDOW` rows."""

RANGES = 10
"""The bulk is cut into this many ranges of equal probability, if each gets `WINDOW` rows."""

TAIL_SHARES = np.array([0.03, 0.01, 0.003, 0.001, 0.0003])
"""Each tail is also cut where these shares of the rows lie beyond, if that is `WINDOW` rows."""

ROUGHNESS = 0.3
"""The prior standard deviation of the change in log slope from one range to the next."""

MASS_SPREAD = 1.0
"""The prior standard deviation of the log width of a point mass."""


class Segments(NamedTuple):
    """The `edges` (segments + 1,) in the units of y, and each segment's number of rows.

    A point mass has two equal edges. Among whole numbers, all edges lie at halves, and a point mass
    is the unit round its value.
    """

    edges: np.ndarray
    counts: np.ndarray
    is_mass: np.ndarray


def common_values(y: np.ndarray) -> np.ndarray:
    """Return the values that many of the outcomes (rows,) share, in rising order."""
    distinct, counts = np.unique(y, return_counts=True)
    return distinct[counts >= min(max(COMMON_SHARE * len(y), WINDOW), len(y))]


def segments_of(y: np.ndarray, is_whole: bool) -> Segments:
    """Return the segments of some outcomes (rows,)."""
    common, least, greatest = common_values(y), y.min(), y.max()
    tails = TAIL_SHARES[TAIL_SHARES * len(y) >= WINDOW - 1]
    ranges = int(np.clip(len(y) // WINDOW, 2, RANGES))
    cuts, half = quantiles(y, [*np.arange(1, ranges) / ranges, *tails, *1 - tails]), is_whole / 2
    cuts = np.floor(cuts) + half if is_whole else cuts
    cuts = cuts[(cuts > least) & (cuts < greatest)]
    edges = np.unique([*cuts, *common - half, *common + half])
    if not len(edges):  # a few rows, whose median is one of their two ends
        middle = (least + greatest) / 2
        edges = np.array([np.floor(middle) + half if is_whole else middle])

    # An outer range goes on for ever. Its nominal end gives it the mean of the rows that it holds.
    below, above = edges[0] - y[y < edges[0]], y[y > edges[-1]] - edges[-1]
    rounded = np.ceil if is_whole else float
    outer = [
        edge + sign * rounded(coarse_size(2 * beyond.mean(), steps=2))
        for edge, sign, beyond in ((edges[0], -1, below), (edges[-1], 1, above))
        if len(beyond)
    ]
    edges = np.sort([*edges, *outer, *(() if is_whole else common)])
    is_mass = np.isin(edges[:-1] + half, common) & (np.diff(edges) == 2 * half)
    counts = np.bincount(positions_in(edges, y)[0], minlength=len(is_mass))
    return Segments(edges, counts, is_mass)


def positions_in(edges: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each outcome's segment, and how far along it lies. In a point mass that is a half."""
    first, after = (np.searchsorted(edges, y, side) for side in ("left", "right"))
    at_mass = after - first > 1
    segment = np.where(at_mass, first, first - 1).clip(0, len(edges) - 2)
    lengths = np.where(at_mass, 1.0, np.diff(edges)[segment])
    return segment, np.where(at_mass, 0.5, (y - edges[segment]) / lengths)


def width_prior(segments: Segments) -> tuple[np.ndarray, np.ndarray]:
    """Return the prior of the log widths, as ``mean + z @ root`` for standard normals z.

    Two sets of widths are natural: those that make y normal overall, and those that leave it
    untransformed. The first z moves between the two. The others add a random walk to the ranges'
    log slopes, and an independent term to each point mass.
    """
    edges, counts, is_mass = segments
    is_range = ~is_mass
    normal = np.log(_normal_score_widths((counts + 0.5) / (counts + 0.5).sum()))
    straight = normal.copy()
    if is_range.any():
        lengths = np.log(np.diff(edges)[is_range])
        straight[is_range] = lengths + np.average(
            normal[is_range] - lengths, weights=counts[is_range] + 0.5
        )
    root = np.triu(np.outer(is_range, is_range)) * ROUGHNESS
    root[:, is_range] -= root[:, is_range].sum(axis=1, keepdims=True) / max(is_range.sum(), 1)
    root[is_range.argmax()] = MASS_SPREAD * is_range  # the level that all the ranges share
    root += np.diag(MASS_SPREAD * is_mass)
    return (normal + straight) / 2, np.vstack([(normal - straight) / 2, root])


def _normal_score_widths(shares: np.ndarray) -> np.ndarray:
    """Return the widths (segments,) in which a standard normal has these probabilities.

    An outer segment has no end, so it gets twice the distance from its start to its mean.
    """
    if len(shares) == 1:
        return shares
    cuts = scipy.special.ndtri(shares.cumsum()[:-1])
    starts = np.array([-cuts[0], cuts[-1]])
    outer = 2 * (np.exp(-(starts**2) / 2) / np.sqrt(2 * np.pi) / shares[[0, -1]] - starts)
    return np.concatenate([outer[:1], np.diff(cuts), outer[1:]])
