"""The one way to hold rows out of a fit."""

from collections.abc import Iterator

import numpy as np


def held_out(
    groups: np.ndarray, fraction: float, rng: np.random.Generator, strata: np.ndarray | None = None
) -> np.ndarray:
    """Choose whole groups at random to hold out.

    Parameters
    ----------
    groups : ndarray of shape (rows,)
        Rows with the same value stay on one side.
    fraction : float
        The share of each stratum's groups to hold out.
    rng : numpy.random.Generator
    strata : ndarray of int of shape (rows,), optional
        Class codes. Every class keeps at least one row for training.

    Returns
    -------
    ndarray of bool of shape (rows,)
        True for the rows held out. There are none if no group can be spared.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    strata = np.zeros(len(codes), int) if strata is None else np.asarray(strata)
    # A group with several classes is filed under its rarest.
    by_rarity = np.argsort(np.bincount(strata)[strata], kind="stable")
    filed = strata[by_rarity][np.unique(codes[by_rarity], return_index=True)[1]]
    shuffled = rng.permutation(len(filed))
    # Evenly spaced picks from the groups sorted by class give each class its share.
    in_line = shuffled[np.argsort(filed[shuffled], kind="stable")]
    count = int(np.clip(round(fraction * len(filed)), fraction > 0, len(filed)))
    held = np.zeros(len(filed), bool)
    held[in_line[((np.arange(count) + 0.5) * len(filed) / max(count, 1)).astype(int)]] = True
    for absent in np.setdiff1d(strata, strata[~held[codes]]):
        held[codes[np.argmax(strata == absent)]] = False
    return held[codes]


def folds(
    groups: np.ndarray, count: int, rng: np.random.Generator, strata: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Yield a mask (rows,) for each of `count` folds of whole groups. See `held_out`."""
    left = np.ones(len(groups), bool)
    for remaining in range(count, 1, -1):
        fold = np.zeros_like(left)
        fold[left] = held_out(
            groups[left], 1 / remaining, rng, None if strata is None else strata[left]
        )
        left &= ~fold
        yield fold
    yield left
