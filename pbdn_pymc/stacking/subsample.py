"""A sample of a long table's rows, which keeps its rare classes."""

import numpy as np

from pbdn_pymc.tables.training import Training

RARE_SHARE = 0.2
"""A class gets at least this share of an equal split of the sample, if it has the rows."""

LEAST_CLASS_ROWS = 30


def subsample(rows: Training, most: int, rng: np.random.Generator) -> Training:
    """Return about `most` of the rows, or all if there are no more. Their y is class codes.

    Common classes keep their proportions. Rare ones get more than their share, so a model that
    is fitted to the sample learns their shape, and overstates how often they occur.
    """
    if len(rows.y) <= most:
        return rows
    counts = np.bincount(rows.y)
    least = max(LEAST_CLASS_ROWS, RARE_SHARE * most / len(counts))
    wanted = np.maximum(counts * most / len(rows.y), least).astype(int)
    drawn = [rng.permutation(np.flatnonzero(rows.y == code))[:n] for code, n in enumerate(wanted)]
    return rows.at(np.sort(np.concatenate(drawn)))
