"""Thinning posterior draws, and reading intervals from them."""

import numpy as np

from pbdn_pymc.options import check_number


def evenly(total: int, most: int | None) -> np.ndarray:
    """Return the positions of all the draws, or of `most` of them, evenly spaced."""
    return np.linspace(0, total - 1, min(most or total, total)).round().astype(int)


def tails(prob: float) -> np.ndarray:
    """Return the two quantile levels of an equal-tailed interval."""
    check_number("prob", prob, above=0, below=1)
    return np.array([1 - prob, 1 + prob]) / 2


def quantiles_of(draws: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the values (..., levels) that a further draw falls below with these probabilities.

    The draws lie along the last axis. n of them cut the line into n + 1 equally likely parts.
    """
    ordered, count = np.sort(draws, axis=-1), draws.shape[-1]
    places = (levels * (count + 1) - 1).clip(0, count - 1)
    low, high = (ordered[..., rounded(places).astype(int)] for rounded in (np.floor, np.ceil))
    return low + (high - low) * (places % 1)
