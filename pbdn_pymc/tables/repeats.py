"""Telling repeated rows that are fresh evidence from ones that are only copies.

Titanic's passengers fall into 14 kinds, and each one tells us more. A row that a join or
oversampling has repeated tells us nothing new, and a model that counted it again would learn its
noise. A whole-number weight is the same as repeating the row, so one rule serves both.
"""

from dataclasses import dataclass
from statistics import median_low

import numpy as np
import pandas as pd
from scipy import sparse

from pbdn_pymc.numerics.rows import Matrix, chunks, dense

HEAVIEST = 5
"""The few heaviest rows do not set the scale of the weights, or one could erase all the others."""

HEAVY = 20
"""A row that counts 20 times or more and fills a 20th of the table is evidence, not a copy."""

ENOUGH = 100
"""This many distinct rows can show that a table was copied."""

LIKELY = 0.1
"""A row may well repeat by chance if independent columns would give it this often in the table."""

WIDEST_BY_CHANCE = 300
"""In a table with more columns than this, no row is taken to repeat by chance."""

MOST_SPREAD = 20_000
"""Repeats that are evidence stay separate rows up to this many, and get weights beyond it."""


@dataclass(frozen=True)
class Counted:
    """The rows to fit.

    Attributes
    ----------
    rows : ndarray of int of shape (kept,)
        Positions in the table. A row whose repeats are evidence appears several times.
    weights : ndarray of shape (kept,)
        How much each counts.
    copies : ndarray of int of shape (rows,)
        For each row of the table, a code that it shares only with its mere copies.
    """

    rows: np.ndarray
    weights: np.ndarray
    copies: np.ndarray


def counted(
    X: Matrix, y: np.ndarray, weights: np.ndarray, beside: list[np.ndarray], grouped: bool = False
) -> Counted:
    """Collapse identical rows, and decide how much each counts.

    Parameters
    ----------
    X : matrix of shape (rows, columns)
        Numbers that are equal where the cells are.
    y, weights : ndarray of shape (rows,)
        Rows of weight zero are dropped.
    beside : list of ndarray of shape (rows,)
        Whatever else tells rows apart, such as exposures and groups.
    grouped : bool
        The rows' subjects are among `beside`, so mere copies of a row do not add to its weight.

    Returns
    -------
    Counted
    """
    used = np.flatnonzero(weights)
    given = weights[used] if _are_whole(weights) else on_scale(weights[used])
    inputs = _hashes(np.column_stack([_hashes(X) >> 11, *beside]))[used]
    codes = pd.factorize(_hashes(np.column_stack([inputs >> 11, y[used]])))[0]
    first = np.unique(codes, return_index=True)[1]
    rows, totals = used[first], np.bincount(codes, given)
    copies = np.arange(len(y))
    if (totals == 1).all():
        copies[used] = rows[codes]
        return Counted(rows, totals, copies)

    repeats = np.bincount(codes)
    counts = totals if _are_whole(weights) else repeats
    kinds = pd.factorize(inputs[first])[0]
    disputed = np.bincount(kinds)[kinds] > 1  # the same inputs are seen with another target
    evidence = disputed | _likely(X, rows, [y, *beside])
    even, uneven = _even_copies(counts, evidence.all(), disputed.any(), X.shape[1]), 1
    # Only rows that cannot repeat by chance show copying, and a few of them decide nothing.
    if (~evidence).sum() > min(len(rows) / 2, ENOUGH):
        typical = min(median_low(counts), median_low(counts[~evidence])) / even
        uneven = max(round(typical / _observations_per_kind(kinds, y[rows], counts)), 1)
    unit = even * uneven
    evidence |= counts >= max(HEAVY * unit, counts.sum() / HEAVY)
    if grouped and repeats.max() > 1 and (uneven > 1 or not evidence[repeats > 1].any()):
        totals = on_scale(totals / repeats)
    else:
        totals = totals / unit
    copies[used] = np.where(evidence[codes] & (unit == 1), used, rows[codes])
    return Counted(*_spread(rows, totals, evidence), copies)


def on_scale(weights: np.ndarray) -> np.ndarray:
    """Scale the weights of separate observations so that they sum to Kish's effective number.

    Parameters
    ----------
    weights : ndarray of shape (rows,)
        Positive, in any unit.

    Returns
    -------
    ndarray of shape (rows,)
        In the same proportions. Equal weights become 1.
    """
    ignored = min(HEAVIEST - 1, len(weights) // 20)
    relative = weights / np.partition(weights, -1 - ignored)[-1 - ignored]
    usual = np.sort(np.minimum(relative, 1))  # sorted, so that order cannot change the sums
    return relative * (usual.sum() / (usual**2).sum())


def _are_whole(weights: np.ndarray) -> bool:
    return bool((weights % 1 == 0).all() and weights.sum() < 2**53)


def _hashes(X: Matrix) -> np.ndarray:
    """Return 64 bits for each row, which in practice are equal only for equal rows."""
    factors = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64) | 1
    if sparse.issparse(X):
        return sparse.csr_array((_mixed(X.data), X.indices, X.indptr), X.shape) @ factors
    parts = chunks(X.shape[0], 32 * X.shape[1])  # small enough to stay in the processor's cache
    return np.concatenate([np.einsum("ij,j->i", _mixed(X[part]), factors) for part in parts])


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """Scramble the bits of each number. Zero stays zero, so a sparse matrix need not store it."""
    bits = np.add(numbers, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 + 0.0 is 0.0
    bits ^= bits >> 32
    bits *= 0x9E3779B97F4A7C15
    bits ^= bits >> 32
    return bits


def _likely(X: Matrix, rows: np.ndarray, beside: list[np.ndarray]) -> np.ndarray:
    """Mark the distinct rows whose values are all so common that they may repeat by chance."""
    expected = np.full(len(rows), float(len(rows)) if X.shape[1] <= WIDEST_BY_CHANCE else 0.0)
    for index in range(-len(beside), X.shape[1]):
        if expected.max() < LIKELY:
            break
        values = beside[index][rows] if index < 0 else dense(X[:, index : index + 1])[rows, 0]
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        # A measurement such as 0.7312 is common only if other rows have it too.
        shares = (np.bincount(codes)[codes] - (values % 1 > 0)) / len(rows)
        # Values that most rows have tend to come together, as the zeros of idle customers do.
        expected *= np.where(shares > 0.5, 1, shares)
    return expected >= LIKELY


def _even_copies(counts: np.ndarray, by_chance: bool, disputed: bool, n_columns: int) -> int:
    """Return how many times the whole table has been repeated.

    A common divisor of the counts shows that, except in a small table of categories, where it
    can come from round numbers or from a balanced design.
    """
    telling = len(counts) >= 10 if disputed else len(counts) >= ENOUGH and n_columns > 1
    return int(np.gcd.reduce(counts.astype(np.int64))) if telling or not by_chance else 1


def _observations_per_kind(kinds: np.ndarray, y: np.ndarray, totals: np.ndarray) -> float:
    """Estimate how many real observations share a row's inputs, from how often they disagree.

    Copies never disagree. Two real observations with the same inputs are taken to disagree half
    as often as two rows picked at random.
    """
    shares = np.bincount(np.unique(y, return_inverse=True)[1], totals) / totals.sum()
    disagree = max((1 - shares @ shares) / 2, 1e-12)
    return float(1 + np.log((np.bincount(kinds) == 1).mean()) / np.log1p(-disagree))


def _spread(
    rows: np.ndarray, totals: np.ndarray, evidence: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn weights that are evidence back into rows, which a hold-out or a batch can divide."""
    share = MOST_SPREAD / max(totals[evidence].sum(), MOST_SPREAD)
    pieces = np.where(evidence, np.maximum(totals * share, 1), 1).astype(int)
    owner = np.repeat(np.arange(len(rows)), pieces)
    place = np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]
    each, left = np.divmod(totals, pieces)
    return rows[owner], each[owner] + np.clip(left[owner] - place, 0, 1)
