"""A sample of a long table's rows, which keeps its rare classes."""

from dataclasses import replace

import numpy as np

from pbdn_pymc.tables.training import Training

RARE_SHARE = 0.2
"""A class gets at least this share of an equal split of the sample, if it has the rows."""

LEAST_CLASS_ROWS = 30

ALIKE = 0.05
"""Classes whose sampled shares of their rows differ by less than this keep their weights."""


def subsample(rows: Training, most: int, rng: np.random.Generator) -> Training:
    """Return about `most` of the rows, or all if there are no more. Their y is class codes.

    Common classes keep their proportions. Rare ones get more than their share of the rows, so that
    a model learns their shape. See `reweighted`.
    """
    if len(rows.y) <= most:
        return rows
    counts = np.bincount(rows.y)
    least = max(LEAST_CLASS_ROWS, RARE_SHARE * most / len(counts))
    wanted = np.maximum(counts * most / len(rows.y), least).astype(int)
    drawn = [rng.permutation(np.flatnonzero(rows.y == code))[:n] for code, n in enumerate(wanted)]
    return rows.at(np.sort(np.concatenate(drawn)))


def reweighted(sample: Training, rows: Training) -> Training:
    """Weight a sample so that each class counts for the share that it has in all the rows."""
    wanted, found = (np.bincount(each.y, each.weights) for each in (rows, sample))
    factors = wanted / found * (found.sum() / wanted.sum())
    # The common classes were sampled alike, and rows of weight 1 are the quickest to fit.
    factors = np.where(np.abs(factors / factors.max() - 1) < ALIKE, 1.0, factors / factors.max())
    return replace(sample, weights=sample.weights * factors[sample.y])
