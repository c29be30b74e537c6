"""The flexible likelihood on each kind of segment, against sums and integrals of its density."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from pbdn_pymc.outcomes.flexible import Flexible
from pbdn_pymc.outcomes.segments import common_values
from pbdn_pymc.tables.training import Training

Z = np.random.default_rng(0).normal(size=400)
OUTCOMES = {
    "signed": np.sinh(Z),
    "positive": np.exp(Z),
    "masses at both ends and between": np.where(abs(Z) < 0.3, 0.1, Z.clip(-1.1, 0.9)),
    "halves": (2 * Z).round().clip(-3, 3) / 2,
    "stars": (Z + 4).round().clip(1, 5),
    "counts": np.exp(Z + 1).round(),
    "prices": 1e4 * np.exp(Z / 2).round(3),
}
each_outcome = pytest.mark.parametrize("name", OUTCOMES)
F = np.array([[-3.0, -1, 0, 0.4, 2.5], [1.0, -2, 0, 3, 0.5]])[:, None]


def one_draw(name, sigma=0.6):
    y = OUTCOMES[name].round() if name == "prices" else OUTCOMES[name]
    family = Flexible.of(y, {})
    raw = np.random.default_rng(1).normal(size=(1, family.edges.size))
    return family, family.values({"raw_knots": raw, "log_noise": np.log([[sigma]])}), y


def probabilities(family, own, y, f):
    """Return outcomes that cover the line, and the probability that each stands for."""
    reach = 12 * np.ptp(y)
    if family.is_whole:
        grid = np.arange(np.floor(y.min() - reach), y.max() + reach, dtype=float)
        sizes = np.ones(len(grid))
    else:
        masses = np.union1d(common_values(y), [family.floor] if family.floor > -np.inf else [])
        ends = np.unique([y.min() - reach, *family.edges, *masses, y.max() + reach])
        cuts = np.unique(np.linspace(ends[:-1], ends[1:], 5000))
        grid = np.append((cuts[1:] + cuts[:-1]) / 2, masses)
        sizes = np.append(np.diff(cuts), np.ones(len(masses)))
    density = family.log_density(f[..., None].repeat(len(grid), -1), own, grid, {})[0]
    return grid, sizes * np.exp(density)


@each_outcome
def test_the_density_sums_to_one_and_gives_the_mean_and_the_variance(name):
    family, own, y = one_draw(name)
    means, variances = family.mean(F, own)[0, 0], family.variance(F, own, {})[0]
    for f, mean, variance in zip(np.moveaxis(F, -1, 0), means, variances, strict=True):
        grid, p = probabilities(family, own, y, f)
        assert p.sum() == pytest.approx(1, abs=2e-3)
        assert mean == pytest.approx(p @ grid, abs=2e-3 * y.std())
        assert variance == pytest.approx(p @ (grid - p @ grid) ** 2, rel=0.02)


@each_outcome
def test_the_declared_density_is_the_same_and_has_its_gradient(name):
    family, own, y = one_draw(name)
    rng, f, knots = np.random.default_rng(2), pt.dmatrix(), pt.dvector()
    declared = pm.logp(family.distribution(f, {"sigma": 0.6001, "knots": knots}, {}), y)
    both = [declared, *pytensor.grad(declared.sum(), [f, knots])]
    outputs = 3 * rng.normal(size=(2, len(y)))
    found, *gradients = pytensor.function([f, knots], both, mode="FAST_COMPILE")(
        outputs, own["knots"][0]
    )

    def ours(outputs, knots):
        return family.log_density(outputs[:, None], own | {"knots": knots}, y, {})[0]

    assert_allclose(found, ours(outputs, own["knots"]), rtol=1e-9)
    by_f, by_knots = (1e-7 * rng.normal(size=each.shape) for each in gradients)
    up, down = (ours(outputs + sign * by_f, own["knots"] + sign * by_knots) for sign in (1, -1))
    expected = np.vdot(by_f, gradients[0]) + by_knots @ gradients[1]
    assert (up - down).sum() / 2 == pytest.approx(expected, rel=1e-4)


@each_outcome
def test_the_kernel_for_many_rows_agrees_with_the_formula(name):
    family, own, y = one_draw(name, sigma=0.05)
    f = np.random.default_rng(3).normal(0, 4, (2, 1, 5000))
    few = np.concatenate([family.mean(part, own) for part in np.split(f, 10, axis=-1)], axis=-1)
    assert_allclose(family.mean(f, own), few, rtol=1e-8, atol=1e-8 * y.std())


@each_outcome
def test_quantiles_and_draws_are_values_that_can_occur(name):
    family, own, y = one_draw(name)
    f, rng = np.random.default_rng(4).normal(0, 2, (2, 1, 300)), np.random.default_rng(5)
    for found in (
        family.quantiles(f, own, {}, np.array([0.05, 0.5])),
        family.draw(f, own, {}, rng),
    ):
        assert (found % 1 == 0).all() == (name in ("stars", "counts", "prices"))
        assert (found.min() >= 0) == (y.min() >= 0)
        assert np.isin(common_values(y), found).all()


def test_point_masses_alone_are_ordered_probit():
    family, own, _ = one_draw("stars")
    stars = np.arange(2.0, 6)
    cuts = own["knots"][0, np.searchsorted(family.edges, stars[1:] - 0.5)]
    found = family.log_density(np.zeros((2, 1, 3)), own, stars[1:], {})[0]
    assert_allclose(np.exp(found), np.diff(special.ndtr(np.append(cuts, np.inf) / 0.6001)))


def test_a_value_beyond_an_outer_point_mass_cannot_occur():
    family, own, _ = one_draw("masses at both ends and between")
    found = family.log_density(np.zeros((2, 1, 4)), own, np.array([-1.2, -1.1, 0.9, 1.0]), {})[0]
    assert_array_equal(np.isfinite(found), [False, True, True, False])


@pytest.mark.parametrize(
    "y",
    [
        [7.0] * 3,
        [0.5] * 50,
        [1.0, 2.0],
        [0.25, 3.5],
        [0.0] * 99 + [1e9],
        [-4.5] + [2.0] * 30,
        [0.0, 1] * 9,
    ],
    ids=lambda y: f"{y[0]} to {y[-1]} in {len(y)}",
)
def test_outcomes_with_hardly_any_values_have_a_finite_density(y):
    y, ones = np.array(y), np.ones(len(y))
    family = Flexible.of(y, {})
    start = family.start(partial(Training, np.zeros((len(y), 1)), y, ones, np.arange(len(y))))
    own = family.values({"raw_knots": start["raw_knots"][None], "log_noise": np.zeros((1, 1))})
    f = np.zeros((2, 1, len(y)))
    assert np.isfinite(family.log_density(f, own, y, {})).all()
    assert y.min() <= family.mean(f, own)[0, 0, 0] <= y.max()


def test_the_start_finds_the_transformation_that_makes_the_fit_linear():
    x = np.random.default_rng(6).exponential(size=600)
    for inverse, y in ((np.log, np.exp(x + 0.05 * Z.repeat(2)[:600])), (np.array, x)):
        family = Flexible.of(y, {})
        start = family.start(partial(Training, x[:, None], y, np.ones(600), np.arange(600)))
        knots = family.values(start | {"log_noise": 0.0})["knots"]
        assert np.corrcoef(knots[1:-1], inverse(family.edges[1:-1]))[0, 1] > 0.999
