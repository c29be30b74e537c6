"""The kernels' own elementary functions and linear algebra, against NumPy's."""

import numpy as np
import pytest
from scipy import special

from pbdn_pymc.ishm.kernels.conditionals import draw_coefficients
from pbdn_pymc.ishm.kernels.design import gram, make_design
from pbdn_pymc.ishm.kernels.rates import rates
from pbdn_pymc.numerics import elementary

POSITIVE = np.geomspace(1e-120, 290, 600)
SIGNED = np.concatenate([-POSITIVE, POSITIVE, np.linspace(-5, 5, 201)])


@pytest.mark.parametrize(
    ("ours", "reference", "points"),
    [
        (elementary.exp_minus, lambda x: np.exp(-x), POSITIVE),
        (elementary.any_event, lambda x: -np.expm1(-x), POSITIVE),
        (elementary.log, np.log, np.geomspace(1e-300, 1e300, 601)),
        (elementary.log1p, np.log1p, SIGNED[SIGNED > -1]),
        (lambda x: elementary.softplus_sigmoid(x)[0], lambda x: np.logaddexp(0, x), SIGNED),
        (lambda x: elementary.softplus_sigmoid(x)[1], special.expit, SIGNED),
        (elementary.quarter_sine, lambda u: np.sin(u * np.pi / 2), np.linspace(0, 1, 101)),
    ],
)
def test_elementary_functions_are_accurate(ours, reference, points):
    np.testing.assert_allclose([ours(x) for x in points], reference(points), rtol=1e-13)


def design_of(kind, rng):
    rows, features = {"dense": (1100, 6), "blocks": (300, 80), "sparse": (300, 80)}[kind]
    X = rng.normal(size=(rows, features))
    if kind == "sparse":
        X = X * (rng.random(X.shape) < 0.05) - 0.3
    design = make_design(X)
    assert (len(design.edges) > 2, design.shift.size > 0) == (kind == "blocks", kind == "sparse")
    return design


@pytest.mark.parametrize("kind", ["dense", "blocks", "sparse"])
def test_gram_matrices(kind):
    rng = np.random.default_rng(0)
    design = design_of(kind, rng)
    omega = rng.random(design.columns.shape[1])
    for start, stop in zip(design.edges, design.edges[1:], strict=False):
        block = design.columns[start:stop]
        expected = np.tril(block * omega @ block.T)
        np.testing.assert_allclose(gram(design, omega, start, stop), expected, atol=1e-10)


@pytest.mark.parametrize("correlation", [0.0, -0.8])
@pytest.mark.parametrize("kind", ["dense", "blocks", "sparse"])
def test_a_coefficient_draw_keeps_its_normal(kind, correlation):
    rng, count = np.random.default_rng(0), 1500
    design = design_of(kind, rng)
    size, rows = design.columns.shape
    alpha, omega, kappa = 1 + rng.random(size), rng.random(rows), rng.normal(size=rows)
    precision = design.columns * omega @ design.columns.T + np.diag(alpha)
    mean, root = np.linalg.solve(precision, design.columns @ kappa), np.linalg.cholesky(precision)
    before = rng.normal(size=(count, size))
    betas = mean + before @ np.linalg.inv(root)
    for beta in betas:
        psi = beta @ design.columns
        draw_coefficients(rng, design, alpha, omega, kappa, correlation, beta, psi)
    after = (betas - mean) @ root
    np.testing.assert_allclose(psi, beta @ design.columns, atol=1e-10)
    assert np.abs(after.mean(axis=0)).max() < 4.5 / np.sqrt(count)
    assert abs(np.mean(after**2) - 1) < 4.5 * np.sqrt(2 / after.size)
    if kind != "blocks":
        assert np.mean(after * before) == pytest.approx(correlation, abs=0.05)
    assert np.mean(after * before) < 0.3


def test_rates_over_several_tiles():
    rng = np.random.default_rng(0)
    X, r, beta = rng.normal(size=(2100, 5)), rng.random(3), rng.normal(size=(3, 6))
    expected = np.logaddexp(0, beta[:, 0] + X @ beta[:, 1:].T) @ r
    np.testing.assert_allclose(rates(X, r, beta), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="number of features"):
        rates(X[:, 1:].copy(), r, beta)
