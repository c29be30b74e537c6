"""Sampling the joint network for an estimator, with what its fit needs round that."""

from dataclasses import replace
from typing import Any

from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.deep.joint import sample_joint
from pbdn_pymc.numerics.rows import dense, sample_of
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.fit_warnings import effective_draws_of
from pbdn_pymc.tables.basis import BASIS_ROWS, basis_of
from pbdn_pymc.tables.training import Training


def sampled(fit: Fit, rows: Training, **options: Any) -> Fit:
    """Return the fit with draws of the joint network for its weights.

    `options` are those of `sample_joint`.
    """
    X = rows.matrix
    if fit.terms.form.count:
        X = fit.terms.visible(dense(X[sample_of(len(rows.y), BASIS_ROWS)]))
    basis = basis_of(X, fit.inputs.encoder, fit.family.is_precise)
    fit = replace(fit, inputs=replace(fit.inputs, basis=basis), terms=fit.terms.under(fit.family))

    def effective(draws: NetworkDraws) -> float:
        return effective_draws_of(replace(fit, weights=draws), rows)

    draws = sample_joint(fit.inputs, fit.family, fit.terms, rows, effective=effective, **options)
    return replace(fit, weights=draws)
