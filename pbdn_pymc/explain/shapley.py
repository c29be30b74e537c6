"""Shapley values as a weighted sum of the values of some coalitions of players."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import comb

ALWAYS_EXACT = 2**7
"""With no more coalitions than this, all of them are used."""


@dataclass(frozen=True)
class Design:
    """The coalitions to evaluate, and the weights that turn their values into Shapley values.

    Whatever the design, the players' results sum to the value of all minus the value of none.

    Attributes
    ----------
    members : ndarray of bool, shape (coalitions, players)
    weights : sparse array of shape (players, coalitions)
    exact : bool
    """

    members: np.ndarray
    weights: sparse.csc_array
    exact: bool


def design(players: int, orders: int, seed: int) -> Design:
    """Return the design of so many random orders, or the exact one if it costs no more."""
    if 2**players <= max(ALWAYS_EXACT, orders * players):
        return _every_coalition(players)
    return _random_orders(players, -(-orders // 2), np.random.default_rng(seed))


def _every_coalition(players: int) -> Design:
    members = (np.arange(2**players)[:, None] >> np.arange(players)) % 2 == 1
    others = members.sum(axis=1, keepdims=True) - members
    weights = np.where(members, 1, -1) / (players * comb(players - 1, others))
    return Design(members, sparse.csc_array(weights.T), exact=True)


def _random_orders(players: int, pairs: int, rng: np.random.Generator) -> Design:
    """Credit each player with the change that it makes on joining, averaged over some orders.

    Each order is also taken backwards, which makes the result exact where players interact at
    most in twos.
    """
    forward = rng.permuted(np.tile(np.arange(players), (pairs, 1)), axis=1)
    turns = np.vstack([forward, players - 1 - forward])  # when each player joins, in each order
    steps = np.arange(players + 1)
    members = (turns[:, None, :] < steps[:, None]).reshape(-1, players)
    before = (turns + len(steps) * np.arange(len(turns))[:, None]).ravel()
    player = np.tile(np.arange(players), len(turns))
    signs = np.repeat([1.0, -1.0], len(before)) / len(turns)
    at = (np.tile(player, 2), np.concatenate([before + 1, before]))
    return Design(members, sparse.csc_array((signs, at), (players, len(members))), exact=False)
