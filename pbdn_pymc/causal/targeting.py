"""Making the average effect doubly robust, by targeted learning on each posterior draw.

A prior that suits prediction shrinks some of what an average effect needs, and a wrong likelihood
estimates something other than a mean. So each draw's constant effects are moved until

    sum over rows of  weight * H * (y - mean)  =  noise,

where H is the *clever covariate*: for two arms, z / e - (1 - z) / (1 - e). This is the estimating
equation of the doubly robust estimator (van der Laan and Rubin 2006). Without the noise, every draw
would give nearly the same average. The noise is normal, with the sandwich variance of the left
side, which is the large-sample form of the Bayesian bootstrap. Intervals are then as wide as the
sampling error, whatever the shape of the outcomes. Only the draws change, so no row is stored.
"""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from pbdn_pymc.causal.treatment import EFFECT_SIGMA, Treatment
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.numerics.rows import probe_rows
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.training import Training

NEWTON_STEPS = 8
"""One step solves the equations of a linear link, and a curved link usually takes three."""

LONGEST_STEP, LAST_STEP = 1.0, 1e-3
"""A step moves an effect by at most 1 on the link's scale, and one below 0.001 ends the search."""


def targeted(fit: Fit, rows: Training, rng: np.random.Generator) -> Fit:
    """Return the fit with each draw's constant effects corrected on the training rows."""
    terms, count = cast(Treatment, fit.terms), fit.weights.count
    propensities = terms.propensities(terms.expected(rows.matrix), rows.extras)
    basis = terms.centred(rows.extras["treatment"], propensities)
    if "propensity_0" not in rows.extras:
        propensities = _shrunk(propensities, terms.propensity, rows)
    clever = terms.clever(rows.extras["treatment"], propensities, rows.weights)
    scores, slopes, variance = _equations(fit, rows, clever, basis)

    # Stratified normal quantiles have a mean of exactly 0, so the noise moves no estimate.
    normals = ndtri((np.array([rng.permutation(count) for _ in clever]).T + 0.5) / count)
    values, vectors = np.linalg.eigh(variance)
    noise = normals * np.sqrt(values.clip(0)) @ vectors.T
    for _ in range(NEWTON_STEPS):
        step = (np.linalg.pinv(slopes, rtol=1e-6) @ (scores - noise)[..., None])[..., 0]
        longest = np.abs(step).max(axis=1, keepdims=True)
        if longest.max() < LAST_STEP:
            break
        fit = _moved(fit, step / np.maximum(longest / LONGEST_STEP, 1))
        scores, slopes, _ = _equations(fit, rows, clever, basis)
    return fit


def _shrunk(propensities: np.ndarray, model: Fit, rows: Training) -> np.ndarray:
    """Pull fitted propensities (columns, rows) to their mean, as far as they vary only by chance.

    In a randomised trial, weights that vary by chance would only add to the error.
    """
    draws = model.response_draws(rows.matrix[probe_rows(len(rows.y))])
    draws = draws - draws.mean(axis=1, keepdims=True)
    noise, signal = draws.var(axis=0).mean(), np.mean(draws.mean(axis=0) ** 2)
    mean = propensities.mean(axis=1, keepdims=True)
    return mean + (propensities - mean) * (1 - (noise / max(signal, noise, 1e-300)) ** 2)


def _equations(
    fit: Fit, rows: Training, clever: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Evaluate the estimating equations, given H and the effects' functions B, both (K, rows).

    Returns
    -------
    scores : ndarray of shape (draws, K)
        The left sides.
    slopes : ndarray of shape (draws, K, K)
        Minus their derivatives in the constant effects.
    variance : ndarray of shape (K, K)
        Their sandwich variance.
    """
    scores, slopes, weighted = np.zeros(1), np.zeros(1), clever * rows.weights
    squares, errors = np.empty((2, len(rows.y)))
    for part, (f, own, extras) in fit.outputs(rows.matrix, rows.extras):
        nudged = f + 1e-4 * np.eye(len(f))[0, :, None, None]
        mean, above = (
            fit.family.mean(each.astype(float), own)[-1] * extras.get("exposure", 1.0)
            for each in (f, nudged)
        )
        residuals = rows.y[part] - mean
        scores = scores + residuals @ weighted[:, part].T
        slopes = slopes + np.inner((above - mean) / 1e-4, weighted[:, None, part] * basis[:, part])
        squares[part], errors[part] = (residuals**2).mean(axis=0), residuals.mean(axis=0)
    variance = weighted * squares @ clever.T
    if len(np.unique(rows.groups)) < len(rows.y):
        # Rows of a group may err together. Few groups understate the variance, so take the larger.
        members = sparse.csr_array((errors, (rows.groups, np.arange(len(errors)))))
        totals = members @ weighted.T
        variance = max(variance, totals.T @ totals, key=np.trace)
    return scores, slopes, variance


def _moved(fit: Fit, change: np.ndarray) -> Fit:
    """Add to the constant effects (draws, K)."""
    draws, moved = cast(NetworkDraws, fit.weights), {}
    for constant, by in zip(fit.terms.form.constants, change.T, strict=True):
        moved[constant.free] = (
            draws.hyperparameters[constant.free] + fit.by_chain(by) / EFFECT_SIGMA
        )
    return replace(fit, weights=replace(draws, hyperparameters=draws.hyperparameters | moved))
