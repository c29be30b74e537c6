"""Which of a machine's hyperplanes stand for groups of rows that the posterior agrees on.

A row belongs to the subtype that has the largest share of its rate. A subtype's support is
Cohen's kappa between its rows and the rows that a posterior draw gives it, averaged over draws:
1 if every draw gives it the same rows, and 0 if they agree no more than by chance.
"""

from collections.abc import Sequence

import numpy as np

SUPPORTED = 0.7
"""A subtype with less support than this is merged with the one that it is most confused with."""


def grouped(
    own: np.ndarray, drawn: Sequence[np.ndarray], weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Merge one machine's hyperplanes until each group of them is supported, or one is left.

    Parameters
    ----------
    own : ndarray of shape (rows, hyperplanes)
        Each hyperplane's share of the rate, on rows of the machine's class.
    drawn : sequence of ndarray of shape (rows, any)
        The same under each posterior draw. Without any, nothing is merged and support is NaN.
    weights : ndarray of shape (rows,)

    Returns
    -------
    dict of arrays of shape (hyperplanes,)
        The "support" of each hyperplane alone, its "group", which is the position of the group's
        first hyperplane, and the "group_support".
    """
    group = np.arange(own.shape[1])
    if not drawn:
        unknown = np.full(len(group), np.nan)
        return {"support": unknown, "group": group, "group_support": unknown}
    history = []
    while True:
        leaders, place = np.unique(group, return_inverse=True)
        support, confusion = _agreement(own @ np.eye(len(leaders))[place], drawn, weights)
        history.append(support[place])
        weakest = support.argmin()
        if support[weakest] >= SUPPORTED:
            return {"support": history[0], "group": group, "group_support": history[-1]}
        confusion[weakest, weakest] = -1
        first, second = np.sort(leaders[[weakest, confusion[weakest].argmax()]])
        group[group == second] = first


def _agreement(
    shares: np.ndarray, drawn: Sequence[np.ndarray], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's support, and how much each pair of groups trades rows in the draws.

    A draw may split one group's work among several hyperplanes, so each of its hyperplanes is
    given to the group whose rows it explains most.
    """
    count = shares.shape[1]
    if count == 1:  # a single subtype cannot be confused with another
        return np.ones(1), np.zeros((1, 1))
    one_hot = np.eye(count)
    members = one_hot[shares.argmax(axis=1)] * weights[:, None]
    kappa, confusion = np.zeros(count), np.zeros((count, count))
    for each in drawn:
        pooled = each @ one_hot[(each.T @ members).argmax(axis=1)]
        table = members.T @ one_hot[pooled.argmax(axis=1)]
        ours, theirs = table.sum(axis=1), table.sum(axis=0)
        disagree = ours + theirs - 2 * table.diagonal()
        by_chance = ours + theirs - 2 * ours * theirs / table.sum()
        kappa += (by_chance - disagree) / np.maximum(by_chance, 1e-9)
        confusion += (shares * weights[:, None]).T @ pooled
    return kappa / len(drawn), confusion + confusion.T
