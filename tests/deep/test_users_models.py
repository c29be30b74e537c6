"""The user's own variables, steps and dimensions beside a network."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest

import pbdn_pymc as pb

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 2)), [f"old {i}" for i in range(60)], ["u", "v"])
NEW = X.set_axis([f"new {i}" for i in range(60)]) / 2
Y = np.abs(X["u"].to_numpy()) + 0.3 * RNG.normal(size=60)
QUIET = {"chains": 1, "random_seed": 0, "quiet": True, "compute_convergence_checks": False}
PREDICT = {"predictions": True, "progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def test_variables_that_are_hard_in_themselves_get_their_exact_posterior():
    """Beside the network are a funnel, and coefficients in tiny units that correlate by 0.99999."""
    design = 1e4 * np.column_stack([np.ones(60), 200 + RNG.normal(size=60)])
    with pm.Model():
        pm.Normal("y", pb.pbdn("f", X, widths=[3]), 0.3, observed=Y)
        pm.Normal("other", design @ pm.Flat("b", shape=2), observed=Y)
        pm.Normal("effects", 0, pm.math.exp(pm.Normal("log_spread")), shape=3)
        draws = pm.sample(1000, **QUIET)["posterior"].to_dataset()[["b", "log_spread"]]
    means = np.append(np.linalg.lstsq(design, Y)[0], 0)
    spreads = np.append(np.sqrt(np.linalg.inv(design.T @ design).diagonal()), 1)
    values = (np.column_stack([draws["b"][0], draws["log_spread"][0]]) - means) / spreads
    sizes = np.array([az.ess(each[None]) for each in values.T])
    assert (sizes > [400, 400, 50]).all()
    assert (np.abs(values.mean(axis=0)) < 4 / np.sqrt(sizes)).all()
    assert (np.abs(values.std(axis=0) - 1) < 4 / np.sqrt(sizes)).all()


def test_discrete_variables_named_steps_and_options_for_nuts_keep_their_samplers():
    with pm.Model():
        f, sigma = pb.pbdn("f", X, widths=[3]), pm.HalfNormal("sigma")
        shift = 3 * pm.Bernoulli("on", 0.5) * (np.arange(60) % 2) + pm.Normal("b", 0, 0.1)
        pm.Normal("y", f + shift, sigma, observed=Y + 3 * (np.arange(60) % 2))
        quick = {"compile_kwargs": PREDICT["compile_kwargs"], **QUIET}
        mixed = pm.sample(30, tune=60, step=pm.Slice([sigma]), target_accept=0.9, **quick)
        with_nuts = pm.sample(2, tune=2, nuts={"max_treedepth": 2}, **quick)
    assert {"nstep_in", "network_accept"} <= set(mixed["sample_stats"])
    assert "tree_depth" not in mixed["sample_stats"] and "tree_depth" in with_nuts["sample_stats"]
    assert mixed["posterior"]["on"].all() and mixed["posterior"]["sigma"].mean() < 0.6


@pytest.mark.parametrize("declare", [pb.pbdn, pb.ishm])
def test_dims_record_the_output_and_labels_follow_rows_and_draws(declare):
    with pm.Model():
        pm.Poisson("y", 0.1 + abs(declare("f", X, dims="obs")), observed=Y > 1, dims="obs")
        idata = pm.sample(8, tune=5, **QUIET).sel(draw=slice(5, None))
        found = pb.predict_draws(idata, X).rename(row="obs") - idata["posterior"]["f"]
        assert found.shape == (1, 3, 60) and np.abs(found).max() < 1e-8
        for new in (NEW, NEW[:4]):
            pb.set_rows(new)
            drawn = pm.sample_posterior_predictive(idata, var_names=["y"], **PREDICT)
            assert drawn["predictions"]["obs"].values.tolist() == new.index.tolist()
        with pytest.raises(ValueError, match="'obs' has 4 labels, but it needs 60"):
            declare("g", X, dims="obs")


def test_a_model_in_pymc_dims_is_sampled_and_takes_new_rows():
    with pm.Model(coords={"obs": X.index, "column": X.columns, "side": ["a", "b"]}):
        f = pb.pbdn("f", pmd.Data("X", X.to_numpy(), dims=("obs", "column")), widths=[3])
        sigma = pmd.HalfNormal("sigma", dims="side").mean()
        pmd.Normal("y", f, sigma, observed=pmd.as_xtensor(Y, dims="obs"))
        idata = pm.sample(20, tune=40, **QUIET)
        pb.set_rows(NEW[:4].to_numpy())
        drawn = pm.sample_posterior_predictive(idata, **PREDICT)["predictions"]["y"]
    assert f.dims == ("obs",) and drawn.shape == (1, 20, 4)
    assert "tree_depth" not in idata["sample_stats"]
    assert pb.importance(idata, X).index[0] == "u"


def test_an_estimators_posterior_labels_rows_as_its_draws_do():
    model = pb.PBDNRegressor("normal", depth=1, chains=1, draws=4, tune=4, random_state=0).fit(X, Y)
    for name in ("posterior_predictive", "log_likelihood"):
        assert model.posterior(X, Y)[name]["row"].equals(model.predict_draws(X)["row"])
