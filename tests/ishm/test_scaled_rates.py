"""Gibbs where the rate is scaled or rearranged, and feeds counts."""

import numpy as np
import pymc as pm
import pytest
from ishm.small_ishm import X, sample, y

import pbdn_pymc as pb
from pbdn_pymc.ishm.held_rate import HeldRate
from pbdn_pymc.results.submodels import find_submodel


@pytest.mark.parametrize("size", [1e3, 1e6])
@pytest.mark.parametrize("alpha", [None, 20.0])
def test_large_counts_are_fitted(size, alpha):
    rng, mean = np.random.default_rng(0), size * (0.2 + np.logaddexp(0, 2 * X[:, 0]))
    with pm.Model():
        rate = pb.ishm("", X, max_hyperplanes=4)
        if alpha:
            counts = rng.negative_binomial(alpha, alpha / (alpha + mean))
            pm.NegativeBinomial("y", mu=rate, alpha=alpha, observed=counts)
        else:
            pm.Poisson("y", rate, observed=rng.poisson(mean))
        fitted = find_submodel(sample(100, tune=300)).weights.evaluate(X)[0].mean(axis=0)
    assert np.abs(np.log(fitted / mean)).mean() < (0.08 if alpha else 0.015)


@pytest.mark.parametrize(
    ("rearranged", "shape"),
    [
        (lambda rate: rate[np.array([5, 5, 0, 7])], 4),
        (lambda rate: rate[X[:, 0] > 0] * 2, y.sum()),
        (lambda rate: (rate[:, None] * np.array([1.0, 0.0, 3.0])).ravel()[10:], 230),
        (lambda rate: rate.repeat(2) / 3, 160),
        (lambda rate: rate.reshape((8, 10)).T, (10, 8)),
        (lambda rate: rate, (3, 80)),
    ],
)
def test_a_rearranged_rate_has_the_declared_likelihood(rearranged, shape):
    with pm.Model() as model:
        mean = rearranged(pb.ishm("", X, max_hyperplanes=4))
        alive = mean.eval(mode="FAST_COMPILE") > 0
        pm.Poisson("y", mean, observed=np.random.default_rng(0).poisson(2.0, shape) * alive)
    point, (stats,) = pb.Gibbs(model=model, rng=0).step(model.initial_point())
    declared = model.compile_logp(model["y"], mode="FAST_COMPILE")(point)
    assert stats["observed_logp"] == pytest.approx(declared)


@pytest.mark.parametrize(
    ("factor", "counts", "message"),
    [
        (1.0 - y, y, "above 0 where y has events. It is 0.0 at observation 0"),
        (np.where(y, 1.0, np.nan), y, "must be finite"),
        (np.where(y, 1.0, -1.0), y, "at least 0"),
        (1.0, -y, "must hold counts"),
    ],
)
def test_impossible_data_is_named(factor, counts, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        pm.Poisson("y", pb.ishm("", X) * factor, observed=counts)
        sample()


def test_the_ridge_move_frees_an_intercept():
    """Given r, the data pin the intercept to about 0.02. Its posterior is nearly its prior."""
    with pm.Model() as model:
        rate = pb.ishm("", X, max_hyperplanes=4) * pm.math.exp(pm.Normal("intercept", 0, 0.5))
        pm.Poisson("y", rate, observed=np.random.default_rng(0).poisson(30, len(X)))
    step, point, trace = pb.Gibbs(model=model, rng=0), model.initial_point(), []
    for _ in range(400):
        point, _ = step.step(point)
        trace.append(point["intercept"])
    assert 0.35 < np.std(trace) < 0.65 and np.corrcoef(trace[1:], trace[:-1])[0, 1] < 0.7


@pytest.mark.slow
def test_a_sampler_that_holds_the_ishm_fixed_gets_the_kernels_rate():
    with pm.Model() as model:
        rate = pb.ishm("", X, max_hyperplanes=4) * pm.math.exp(shift := pm.Normal("shift"))
        pm.Poisson("y", rate, observed=y)
    point = model.initial_point() | {"shift": np.array(0.3)}
    function = model.logp_dlogp_function([shift], ravel_inputs=True, initial_point=point)
    function.set_extra_values(point)
    operators = [type(node.op) for node in function._pytensor_function.maker.fgraph.apply_nodes]
    assert operators.count(HeldRate) == 1
    declared = model.compile_fn([model.logp(), model.dlogp([shift])], mode="FAST_COMPILE")(point)
    np.testing.assert_allclose(np.hstack(function([np.array([0.3])])), np.hstack(declared))
