"""After `pm.observe`, a weighted model is the model of the new outcomes."""

import numpy as np
import pymc as pm
import pytest

import pbdn_pymc as pb
from pbdn_pymc.outcomes.declaration import declare_outcomes, declare_parameters
from pbdn_pymc.outcomes.normal import CensoredNormal

X = np.random.default_rng(0).normal(size=(6, 2))
WEIGHTS = np.array([3.0, 0.5, 0.0, 1.0, 2.0, 7.0])
OLD, NEW = np.array([0, 0, 0, 1, 1, 1]), np.array([1, 0, 1, 0, 1, 0])


def bernoulli_poisson(y):
    with pm.Model() as model:
        pb.BernoulliPoisson("y", pb.ishm("f", X, max_hyperplanes=2), weights=WEIGHTS, observed=y)
    return model


def ishm(y):
    return pb.ishm_model(X, y, weights=WEIGHTS, max_hyperplanes=2)


def deep(likelihood):
    return lambda y: pb.pbdn_model(X, y, likelihood=likelihood, weights=WEIGHTS, widths=[2])


def censored(y):
    with pm.Model() as model:
        f = pb.pbdn("f", X, widths=[2], outputs=1)
        free = declare_parameters(CensoredNormal.parameters.values(), f.dtype, {})
        declare_outcomes(CensoredNormal(), f, free, y, {}, WEIGHTS)
    return model


def density(model):
    return model.compile_logp(mode="FAST_COMPILE")(model.initial_point())


@pytest.mark.parametrize(
    ("declare", "dtype"),
    [
        (bernoulli_poisson, int),
        (ishm, int),
        (deep("categorical"), int),
        (deep("poisson"), int),
        (deep("normal"), float),
        (censored, float),
    ],
)
@pytest.mark.slow
def test_the_weights_count_the_new_outcomes(declare, dtype):
    old, new = declare(OLD.astype(dtype)), declare(NEW.astype(dtype))
    observed = pm.observe(old, {"y": NEW.astype(dtype)})
    assert density(observed) == pytest.approx(density(new))
    assert density(old) != pytest.approx(density(new))


def test_gibbs_draws_as_it_would_from_the_new_outcomes():
    first, second = (
        pb.Gibbs(model=model, rng=0).step(model.initial_point())[0]
        for model in (pm.observe(ishm(OLD), {"y": NEW}), ishm(NEW))
    )
    np.testing.assert_array_equal(first["log_r"], second["log_r"])
