"""Whether likelihood="auto" should give up the flexible likelihood for the normal one.

The flexible likelihood moves the whole distribution along one latent scale. Where the noise does
not fit that, as when it has two peaks, the density is still good but the mean is biased. A cheap
test looks for such a bias, and only if it finds one do the two likelihoods meet in a
cross-validation.

Under a monotone constraint, the flexible likelihood's noise cannot read the constrained columns,
and the normal one's can. So the same test also looks for noise that the fit has missed.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from pbdn_pymc.backend.threads import on_one_thread
from pbdn_pymc.deep.joint import linear_rows
from pbdn_pymc.estimators.sampling import sampled
from pbdn_pymc.numerics.rows import sample_of
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.segments import common_values
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.tables.holdout import folds
from pbdn_pymc.tables.training import Training

FOLDS = 4

LEAST_GROUPS = 40
"""Fewer independent rows than this cannot tell the two likelihoods apart."""

MOST_ROWS = 5000
"""A longer table is judged on a sample of this many rows."""

BIAS_LIMIT = 2.0
"""A fit has missed something if held-out residuals can be predicted, by so many standard errors."""

LEAST_GAIN = 0.5
"""The rival must lower the held-out squared error by this many standard errors."""

MOST_LOSS = 1.0
"""A rival that can follow noise which the fit has missed may raise it by this many instead."""

BRIEF_CHAIN = {"chains": 1, "tune": 15, "draws": 15}
"""The chain that is fitted without each fold."""


def rival_predicts_better(fit: Fit, rival: Family, rows: Training, **options: Any) -> bool:
    """Say whether held-out rows show that another family predicts the mean better than the fit's.

    `options` are the depth, seed, n_jobs and advance of `sample_joint`.
    """
    rows = rows.at(sample_of(len(rows.y), MOST_ROWS))
    if len(np.unique(rows.groups)) < LEAST_GROUPS:
        return False
    held = list(folds(rows.groups, FOLDS, np.random.default_rng(options["seed"])))
    misses_mean, misses_noise = on_one_thread(_missed, fit, rival, rows, held)
    if not (misses_mean or misses_noise):
        return False
    errors = np.empty((2, len(rows.y)))
    for family, found in zip((fit.family, rival), errors, strict=True):
        for place, fold in enumerate(held, 1):
            chain = options | BRIEF_CHAIN | {"seed": options["seed"] + place}
            pilot = sampled(replace(fit, family=family), rows.at(np.flatnonzero(~fold)), **chain)
            predicted = on_one_thread(pilot.mean, rows.matrix[np.flatnonzero(fold)])
            found[fold] = rows.y[fold] - predicted[:, 0]
    return _standard_errors(errors[0] ** 2 - errors[1] ** 2, rows) > (
        -MOST_LOSS if misses_noise else LEAST_GAIN
    )


def _missed(fit: Fit, rival: Family, rows: Training, held: list[np.ndarray]) -> tuple[bool, bool]:
    """Say whether the fit has missed a part of the mean, and noise that the rival could follow."""
    predicted, linear = (
        fit.mean(rows.matrix)[:, 0],
        linear_rows(fit.inputs, fit.family, fit.terms, rows),
    )
    residuals = rows.y - predicted
    # The prediction counts as much as all the inputs, since most biases are a function of it.
    size = np.sqrt(linear.matrix.var(axis=0).sum()) / (predicted.std() or 1.0)
    inputs = np.column_stack([linear.matrix, size * (predicted - predicted.mean())])
    misses_mean = _is_predictable(residuals, inputs, rows, held)
    # Where y has point masses, a continuous rival's intervals are no better.
    if not fit.terms.under(rival).form.noise or len(common_values(rows.y)):
        return misses_mean, False
    squares = (residuals / fit.spread(rows.matrix, {}).clip(1e-100)) ** 2
    return misses_mean, _is_predictable(
        squares - squares.mean(), linear.extras["terms"], rows, held
    )


def _is_predictable(
    residuals: np.ndarray, inputs: np.ndarray, rows: Training, held: list[np.ndarray]
) -> bool:
    """Say whether a ridge regression's held-out predictions covary with the residuals."""
    guesses = np.empty(len(residuals))
    for fold in held:
        ridge = RidgeCV(np.logspace(1, 6, 6))
        guesses[fold] = ridge.fit(inputs[~fold], residuals[~fold], rows.weights[~fold]).predict(
            inputs[fold]
        )
    return _standard_errors(residuals * guesses, rows) > BIAS_LIMIT


def _standard_errors(values: np.ndarray, rows: Training) -> float:
    """Return the weighted sum of values (rows,) in standard errors. Each group is one sample."""
    sums = np.bincount(np.unique(rows.groups, return_inverse=True)[1], rows.weights * values)
    return float(sums.sum() / (sums.std() * np.sqrt(len(sums)) or 1.0))
