"""`pb.pbdn` inside users' models."""

import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.sampling.mcmc import assign_step_methods
from scipy import stats

import pbdn_pymc as pb
from pbdn_pymc.backend.pymc_internals import run_chain
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.results.submodels import find_submodel

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 3))
TRUTH = np.abs(X[:, 0]) * 1.5 - 1 + 0.5 * X[:, 1]
Y = TRUTH + 0.3 * RNG.normal(size=150)
SITE = np.arange(150) % 5
SMALL = {"widths": (6, 3)}
QUIET = {"progressbar": False, "random_seed": 0}
PYTHON = {"mode": "FAST_COMPILE"}  # spares a compilation where speed does not matter


def assigned(model):
    steps = assign_step_methods(model)[1]
    return {kind.__name__: {value.name for value in values} for kind, values in steps.items()}


@pytest.fixture(scope="module")
def fitted():
    with pm.Model() as model:
        f, effect = pb.pbdn("f", X, **SMALL), pm.ZeroSumNormal("effect", shape=5)
        mean = f + effect[pm.Data("site", SITE)]
        y = Y + np.linspace(-1, 1, 5)[SITE]
        pm.StudentT("y", nu=4, mu=mean, sigma=pm.HalfNormal("sigma"), observed=y, shape=f.shape)
        idata = pm.sample(
            100, tune=100, chains=2, cores=1, compute_convergence_checks=False, **QUIET
        )
    return model, idata


@pytest.mark.slow
def test_a_bare_sample_finds_the_curve_the_effects_and_the_relevant_features(fitted):
    model, idata = fitted
    mean = idata.posterior.to_dataset().mean(["chain", "draw"])
    assert set(assigned(model)) == {"NetworkStep"}
    np.testing.assert_allclose(mean["effect"], np.linspace(-1, 1, 5), atol=0.2)
    assert 0.2 < mean["sigma"] < 0.35  # a straight line leaves 0.9
    importance = pb.importance(idata, X)["mean"]  # 1.07, 0.55 and 0.01, to 0.01 over six seeds
    assert importance["x0"] > importance["x1"] > 10 * importance["x2"]
    assert idata.sample_stats["network_accept"].mean() > 0.5
    assert 1 <= idata.sample_stats["active_units"].mean() < 8
    assert len(X) not in idata.posterior.sizes.values()
    assert pb.diagnostics(idata)["r_hat"].notna().any()


@pytest.mark.slow
def test_predictions_likelihoods_and_interventions(fitted):
    model, idata = fitted
    few, new = (
        idata.isel(draw=slice(0, 20), missing_dims="ignore"),
        np.array([[2.0, 0, 0], [0, 0, 0]]),
    )
    options = {"progressbar": False, "compile_kwargs": PYTHON}
    pointwise = pm.compute_log_likelihood(few, model=model, extend_inferencedata=False, **options)
    assert -0.6 < pointwise["y"].mean() < 0
    options |= {"random_seed": 0, "predictions": True}
    with model.copy():
        pm.set_data({"f::X": new, "site": [2, 2]})
        drawn = pm.sample_posterior_predictive(few, **options).predictions["y"]
    np.testing.assert_allclose(drawn.median(["chain", "draw"]), [2, -1], atol=0.5)
    assert set(assigned(pm.do(model, {"sigma": 0.3}))) == {"NetworkStep"}
    fixed = pm.do(model, {"f::log_scale": model.initial_point()["f::log_scale"]})
    assert set(assigned(fixed)) == {"NUTS"}


@pytest.mark.slow
def test_prior_draws_are_of_about_the_size_of_a_standardised_outcome():
    """The expected quantiles, and the spread of their logs, are from 30 seeds of NumPy draws."""
    expected, spread = np.array([1.16, 7.28, 19.8]), np.array([0.019, 0.045, 0.093])
    with pm.Model():
        f = pm.draw(pb.pbdn("f", X[:20]), 1500, random_seed=0, **PYTHON)
    found = np.quantile(np.abs(f), [0.5, 0.95, 0.99])
    assert (np.abs(np.log(found / expected)) < 4 * spread).all(), found


def gamma(f):
    pm.Gamma("y", 20, 20 / f.exp(), observed=np.random.default_rng(1).gamma(20, np.exp(TRUTH) / 20))


def ordinal(f):
    cuts = np.array([-0.5, 0.3, 1])
    pm.OrderedLogistic("y", 6 * f, 6 * cuts, compute_p=False, observed=np.digitize(Y, cuts))


def censored(f):
    pm.Censored("y", pm.Normal.dist(f, 0.3), lower=None, upper=1.0, observed=np.minimum(Y, 1.0))


def with_a_network_for_the_noise(f):
    pm.Normal("y", f, pb.pbdn("noise", X, widths=(3,)).exp(), observed=Y)


@pytest.mark.parametrize("observe", [gamma, ordinal, censored, with_a_network_for_the_noise])
def test_the_step_learns_a_curve_under_the_models_own_likelihood(observe):
    with pm.Model() as model:
        observe(pb.pbdn("f", X, **SMALL))
    assert set(assigned(model)) == {"NetworkStep"}
    step = pb.NetworkStep(model=model, leapfrogs=20, trajectories=1)
    values, _ = run_chain(model, step, model.initial_point(), draws=30, tune=70, seed=0)
    architecture = step.networks[0].site.architecture
    weights = values["f::raw"] * architecture.spreads(values["f::log_scale"])
    f = NetworkDraws(architecture, weights[None], {}, {}).evaluate(X)[0].mean(axis=0)
    assert np.median(np.abs(f - TRUTH)) < 0.15


def test_what_the_step_cannot_update_goes_to_another_sampler_or_is_refused():
    with pm.Model() as penalised:
        pm.Normal("y", pb.pbdn("f", X, **SMALL), observed=Y)
        pm.Potential("penalty", -(penalised["f::raw"] ** 2).sum())
    with pm.Model() as noisy_inputs:
        pm.Normal("y", pb.pbdn("f", X * pm.HalfNormal("gain"), **SMALL), observed=Y)
    for model in (penalised, noisy_inputs):
        assert set(assigned(model)) == {"NUTS"}
        with pytest.raises(ValueError, match="cannot update f::raw"):
            pb.NetworkStep([model["f::raw"], model["f::log_scale"]], model=model)


def test_an_ishm_under_another_likelihood_gets_the_same_step():
    with pm.Model() as model:
        pm.Normal("y", pb.ishm("", X) - 1, 0.3, observed=Y)
    assert set(assigned(model)) == {"NetworkStep"}


@pytest.mark.slow
def test_a_step_gives_the_same_draws_when_reused_or_unpickled_in_float32():
    with pytensor.config.change_flags(floatX="float32"):
        model = pb.pbdn_model(X, Y > 0, likelihood="bernoulli", **SMALL)
        step = pb.NetworkStep(model=model, leapfrogs=5)
        start = model.initial_point()
        copy = pickle.loads(cloudpickle.dumps((model, step)))
        first, *others = (
            run_chain(*each, start, draws=5, tune=10, seed=3).values["raw"]
            for each in ((model, step), (model, step), copy)
        )
    assert first.dtype == np.float32 and (first[0] != first[-1]).all()
    assert all((first == each).all() for each in others)


@pytest.mark.filterwarnings("ignore:The optimizer did not converge")
@pytest.mark.slow
def test_pymcs_own_optimiser_fits_the_declared_model():
    with pb.pbdn_model(X, 100 + 20 * Y, widths=(4,)):
        options = {"jitter": False, "return_inferencedata": True, "progressbar": False}
        found = pm.find_MAP(maxiter=300, **options)
    assert 4 < found.posterior["sigma"].item() < 8


@pytest.mark.filterwarnings("ignore::UserWarning")  # nutpie's, about its own settings
@pytest.mark.slow
def test_advi_and_nutpie_fit_counts_with_an_exposure():
    exposure = np.tile([0.1, 10.0], 75)
    counts = np.random.default_rng(2).poisson(exposure * np.exp(1 + 0.5 * X[:, 1]))
    constant = stats.poisson.logpmf(counts, exposure * counts.sum() / exposure.sum()).mean()
    with pb.pbdn_model(X, counts, likelihood="poisson", exposure=exposure, widths=(2,)):
        fit = pm.fit(3000, obj_optimizer=pm.adam(learning_rate=0.02), **QUIET)
        options = {"nuts_sampler": "nutpie", "compute_convergence_checks": False}
        drawn = pm.sample(20, tune=60, chains=1, **options, **QUIET)
        for result in (fit.sample(20, random_seed=0), drawn):
            pm.compute_log_likelihood(result, progressbar=False, compile_kwargs=PYTHON)
            assert result.log_likelihood["y"].mean() > constant + 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"likelihood": "cauchy"}, "likelihood must be one of"),
        ({"likelihood": "poisson", "y": SITE - 1}, "for values from 0, but y is -1"),
        ({"likelihood": "poisson", "y": SITE + 0.5}, "whole numbers"),
        ({"likelihood": "bernoulli", "y": SITE}, "only 0 and 1, but it holds 2"),
        ({"y": Y[:5]}, "X has 150 rows"),
        ({"y": np.ma.masked_less(Y, 0)}, "y is missing|masked"),
        ({"exposure": np.ones(150)}, "exposure is for counts"),
        ({"depth": 0}, "depth must be"),
        ({"widths": ()}, "at least one layer"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        pb.pbdn_model(X, **{"y": Y} | options)


@pytest.mark.slow
def test_without_an_intercept_the_output_is_centred_on_the_training_rows():
    with pm.Model() as model:
        f = pm.Deterministic("out", pb.pbdn("f", 1.0 * pm.Data("X", X), intercept=False, **SMALL))
        pm.Normal("y", f + 3, 0.3, observed=Y - Y.mean() + 3, shape=f.shape)
        idata = pm.sample(20, tune=40, chains=1, compute_convergence_checks=False, **QUIET)
        declared, submodel = idata.posterior["out"].values[0], find_submodel(idata)
        np.testing.assert_allclose(declared.mean(axis=1), 0, atol=1e-9)
        np.testing.assert_allclose(submodel.weights.evaluate(X)[0], declared, atol=1e-6)
        np.testing.assert_array_equal(submodel.training(), X)
        pm.set_data({"X": X[:2]})
        last = {name: idata.posterior[name].values[0, -1] for name in ("f::raw", "f::log_scale")}
        new = f.eval({model[name]: value for name, value in last.items()}, **PYTHON)
    np.testing.assert_allclose(new, declared[-1, :2], atol=1e-9)
