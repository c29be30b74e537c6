"""A few made-up rows that stand for the training rows, which a model does not keep."""

from dataclasses import replace

import numpy as np

from pbdn_pymc.numerics.coarsening import coarse
from pbdn_pymc.numerics.rows import dense, sample_of
from pbdn_pymc.results.fit import Fit, Portfolio
from pbdn_pymc.tables.training import Training

BANDS = 6
"""An explanation's time grows with the bands, and so few already follow a link's curve."""

FEWEST_ROWS = 20
"""A band holds at least so many rows, so that its mean gives none of them away."""

FEWEST_SHARING = 3
"""No number in a band's mean comes from fewer rows than this."""

MOST_ROWS, MOST_CELLS = 10_000, 300_000
"""A longer table is sampled. Ten thousand rows give an average probability to half a point."""

STEPS = np.linspace(0, 1.5, 31)
"""How far a pair may lie from its band's mean, in standard deviations of each number."""

TOLERANCE = 0.03
"""A band's stand-ins may miss its mean response by this share of the responses' spread."""


def with_portfolio(fit: Fit, rows: Training) -> Fit:
    """Return the fit with stand-ins whose average response is nearly that of the training rows.

    The rows are cut into bands by their response, and each band is replaced by its mean. Where the
    response bends, as around a ring, that mean is unlike its band. Two rows on opposite sides of
    it then take its place, as near to it as gives the band's response.
    """
    most = np.clip(MOST_CELLS // rows.matrix.shape[1], BANDS * FEWEST_ROWS, MOST_ROWS)
    rows = rows.at(sample_of(len(rows.y), int(most)))
    X, weights = dense(rows.matrix), rows.weights / rows.weights.sum()
    response = fit.mean(X)
    order = np.lexsort([response.max(axis=1), response.argmax(axis=1)])
    if response.shape[1] == 2:
        order = np.argsort(response[:, 1], kind="stable")
    scale = X.std(axis=0, dtype=float)
    spread = scale * ~((X == 0) | (X == 1)).all(axis=0)
    allowed, rng = TOLERANCE * response.std(axis=0).max(), np.random.default_rng(0)

    found, shares = [], []
    for band in np.array_split(order, np.clip(len(X) // FEWEST_ROWS, 1, BANDS)):
        centre = _centre(X[band], weights[band])
        wanted = np.average(response[band], axis=0, weights=weights[band])
        away = STEPS[:, None] * spread * rng.choice([-1, 1], (len(STEPS), len(spread)))
        pairs = coarse(np.array([centre + away, centre - away]), scale)
        given = fit.mean(np.vstack(pairs)).reshape(2, len(STEPS), -1)
        best = np.maximum(np.abs(given.mean(axis=0) - wanted).max(axis=1), allowed).argmin()
        pair = np.unique(pairs[:, best], axis=0)
        found.append(pair)
        shares += [weights[band].sum() / len(pair)] * len(pair)
    return replace(fit, portfolio=Portfolio(np.vstack(found), np.array(shares)))


def _centre(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean, without what one heavy row or one lone value would show of itself."""
    heaviest = np.sort(weights)[-FEWEST_SHARING:][0]
    mean, median = np.average(X, 0, np.minimum(weights, heaviest)), np.median(X, axis=0)
    is_lone = np.count_nonzero(X - median, axis=0) < FEWEST_SHARING
    return np.where(is_lone & (len(X) >= FEWEST_ROWS), median, mean)
