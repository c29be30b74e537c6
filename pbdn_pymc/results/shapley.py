"""Shapley values as a weighted sum of the values of some coalitions of players."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import sparse

ALWAYS_EXACT = 2**7
"""Up to this many coalitions of columns, all are evaluated, and the values are exact."""

CHEAP_ORDERS = 256
"""The number of orders over which `logistic_correction` averages its simple game."""


@dataclass(frozen=True)
class Coalitions:
    """The coalitions to evaluate, and the weights that turn their values into Shapley values.

    Whatever the design, the players' results sum to the value of all minus the value of none.

    Attributes
    ----------
    members : ndarray of bool, shape (coalitions, players)
    weights : sparse array of shape (players, coalitions)
    orders : ndarray of int of shape (orders, players), or None
        The orders in which the players join. None if every coalition is used.
    """

    members: np.ndarray
    weights: sparse.csc_array
    orders: np.ndarray | None


def design(players: int, orders: int, seed: int) -> Coalitions:
    """Return the design of so many random orders, or the exact one if it costs no more."""
    if 2**players <= max(ALWAYS_EXACT, orders * players):
        return _every_coalition(players)
    return _along(_random_orders(players, orders, seed))


def logistic_correction(start: np.ndarray, log_odds: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Estimate the error that using only these orders makes in the Shapley values of probabilities.

    Much of it comes from the flat ends of the logistic curve, where a player who joins late has
    little left to change. A game that is additive in the log odds has the same error, and is cheap
    to evaluate over many orders. This is a control variate.

    Parameters
    ----------
    start : ndarray of shape (games,)
        The log odds of the empty coalition.
    log_odds : ndarray of shape (games, players)
        What each player adds to them.
    orders : ndarray of int of shape (orders, players)

    Returns
    -------
    ndarray of shape (games, players)
        What to add to the values. It sums to zero over the players.
    """

    def averaged(over: np.ndarray) -> np.ndarray:
        total = np.zeros_like(log_odds)
        for order in over:
            after = start[:, None] + np.cumsum(log_odds[:, order], axis=1)
            total[:, order] += np.diff(
                scipy.special.expit(after), prepend=scipy.special.expit(start)[:, None]
            )
        return total / len(over)

    if len(orders) >= CHEAP_ORDERS:
        return np.zeros_like(log_odds)
    return averaged(_random_orders(orders.shape[1], CHEAP_ORDERS, seed=0)) - averaged(orders)


def _every_coalition(players: int) -> Coalitions:
    members = (np.arange(2**players)[:, None] >> np.arange(players)) % 2 == 1
    others = members.sum(axis=1, keepdims=True) - members
    weights = np.where(members, 1, -1) / (players * scipy.special.comb(players - 1, others))
    return Coalitions(members, sparse.csc_array(weights.T), None)


def _random_orders(players: int, count: int, seed: int) -> np.ndarray:
    """Draw orders in pairs, forwards and backwards.

    A pair is enough for an exact result where players interact at most in twos.
    """
    in_line = np.tile(np.arange(players), (-(-count // 2), 1))
    forward = np.random.default_rng(seed).permuted(in_line, axis=1)
    return np.vstack([forward, forward[:, ::-1]])


def _along(orders: np.ndarray) -> Coalitions:
    """Credit each player with the change that it makes on joining, averaged over these orders."""
    count, players = orders.shape
    turns, steps = np.argsort(orders, axis=1), np.arange(players + 1)
    members = (turns[:, None, :] < steps[:, None]).reshape(-1, players)
    before = (turns + len(steps) * np.arange(count)[:, None]).ravel()
    signs = np.repeat([1.0, -1.0], len(before)) / count
    at = (np.tile(np.arange(players), 2 * count), np.concatenate([before + 1, before]))
    return Coalitions(members, sparse.csc_array((signs, at), (players, len(members))), orders)
