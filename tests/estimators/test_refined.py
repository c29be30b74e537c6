"""The default classifier, which builds, refines and projects."""

import copy
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_iris, make_circles

import pbdn_pymc as pb
from pbdn_pymc.estimators import plan
from pbdn_pymc.estimators.progress import COMPILING, progress
from pbdn_pymc.results import fit_warnings

IRIS = load_iris(as_frame=True)
X, Y = IRIS.data.set_axis(np.arange(150) + 1000), IRIS.target_names[IRIS.target]


@pytest.fixture(scope="module")
def model():
    """Warnings are errors, so this also shows that a default fit is quiet."""
    return pb.PBDNClassifier(random_state=0).fit(X, Y)


def test_predictions_and_intervals_are_those_of_the_draws(model):
    draws = model.predict_draws(X)
    assert draws.dims == ("chain", "draw", "row", "class")
    assert draws["row"].values.tolist() == X.index.tolist()
    assert_array_equal(draws["class"], model.classes_)
    assert_allclose(draws.mean(["chain", "draw"]), model.predict_proba(X), atol=1e-6)
    ends = draws.quantile([0.1, 0.9], ["chain", "draw"], method="weibull")
    assert_allclose(ends.transpose(..., "quantile"), model.predict_interval(X, 0.8), atol=1e-5)


def test_the_small_network_follows_the_posterior_more_closely_than_the_built_one(model):
    p, small = model.predict_proba(X), model.compact()
    built = model.networks_[0].network.mean(X.to_numpy())
    missed = ((small.predict_proba(X) - p) ** 2).sum()
    assert missed < ((built - p) ** 2).sum() / 2
    assert model.fidelity_ == pytest.approx(1 - missed / ((p - p.mean(0)) ** 2).sum(), abs=1e-3)
    assert f"{model.fidelity_:.3f}" in str(model.summary())
    assert small.prediction_cost_ < model.prediction_cost_ / 100


def test_explanations_describe_the_network_that_compact_keeps(model):
    small = model.compact()
    assert_array_equal(small.transform(X), model.transform(X))
    top = model.network_.heads[-1](model.transform(X))
    assert_allclose(top, small.predict_proba(X))
    assert (model.side_probabilities(X, layer=0).idxmax(axis=1) == Y).mean() > 0.9
    for method in (small.predict_interval, small.predict_draws, small.posterior):
        with pytest.raises(ValueError, match="before compact"):
            method(X)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_arviz_judges_the_model_that_predicts(model):
    idata, codes = model.posterior(X=X, y=Y), IRIS.target.to_numpy()
    p = model.predict_proba(X)[np.arange(150), codes]
    assert_allclose(np.exp(idata["log_likelihood"]["y"]).mean(["chain", "draw"]), p, atol=1e-5)
    assert (idata["posterior_predictive"]["y"] == codes).mean() == pytest.approx(p.mean(), abs=0.01)
    assert -30 < az.loo(idata).elpd < np.log(p).sum()
    assert set(model.posterior().children) == {"posterior", "sample_stats"}


def test_the_pymc_model_starts_at_the_fit(model):
    with model.pymc_model(X, Y) as declared:
        fit = declared.compile_logp(declared.observed_RVs, mode="FAST_COMPILE")
    assert isinstance(declared, pm.Model)
    assert fit(declared.initial_point()) > -30  # a guess has -165


def test_diagnostics_cover_the_joint_network_and_each_ishm(model):
    table = model.diagnostics()
    assert table.loc["joint", "all"].loc["probability_median_row", "chain_gap"] < 0.02
    assert len(table.loc[0, "setosa"]) == 5


def test_a_joint_network_whose_chains_disagree_warns_at_the_callers_line(monkeypatch):
    def shifted(*arguments):
        name, draws = real(*arguments)
        return name, draws - np.arange(len(draws))[:, None, None]

    real = fit_warnings.probed
    monkeypatch.setattr(fit_warnings, "probed", shifted)
    with pytest.warns(pb.ChainWarning, match="Set ess=100 or more") as caught:
        pb.PBDNClassifier(depth=1, chains=2, draws=10, tune=10, random_state=0).fit(X, Y)
    assert caught[0].filename == __file__


def test_built_chains_that_disagree_warn_where_they_predict(model):
    stack, mirror = model.networks_[0], np.array([1.0, -1.0])[:, None, None, None]
    sides = tuple(replace(side, beta=side.beta * mirror) for side in stack.posteriors[-1])
    split = replace(stack, posteriors=(*stack.posteriors[:-1], sides))
    with pytest.warns(pb.ChainWarning, match="raise chains"):
        fit_warnings.check_stacks([split], X.to_numpy())


def test_a_fit_that_fills_its_truncation_warns():
    rings = make_circles(200, noise=0.1, factor=0.4, random_state=0)
    options = {"depth": 1, "chains": 1, "draws": 7, "tune": 20, "random_state": 0}
    with pytest.warns(pb.TruncationWarning, match="class '0' in layer 0"):
        pb.PBDNClassifier(max_hyperplanes=2, **options).fit(*rings)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_point_estimate_is_refined_only_on_request():
    point = pb.PBDNClassifier("sgd", depth=1, batches=200, draws=10, tune=20, random_state=0)
    with pytest.raises(ValueError, match="posterior draws"):
        point.fit(X, Y).predict_interval(X)
    with pytest.raises(ValueError, match='inference="gibbs"'):
        point.diagnostics()
    refined = copy.copy(point).set_params(refine=True).fit(X, Y)
    assert np.ptp(refined.predict_interval(X), axis=-1).max() > 0.1
    assert refined.diagnostics().index.get_level_values("layer").unique().tolist() == ["joint"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.slow
def test_depth_untangles_two_spirals():
    spirals = pb.PBDNClassifier(random_state=0).fit(*pb.two_spirals(800, 0))
    assert spirals.depth_ >= 2
    assert spirals.score(*pb.two_spirals(2000, 1)) > 0.96
    assert spirals.compact().score(*pb.two_spirals(2000, 1)) > 0.95


def test_a_rare_class_keeps_its_base_rate_although_the_sample_favours_it(monkeypatch):
    monkeypatch.setattr(plan, "BUILDING_CELLS", 0)
    monkeypatch.setattr(plan, "LEAST_BUILDING_ROWS", 150)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["dose", "age"])
    y = rng.random(2000) < expit(2 * rows["dose"] - 5.5)
    fitted = pb.PBDNClassifier(depth=1, draws=7, tune=40, random_state=0).fit(rows, y)
    built = fitted.networks_[0].network.mean(rows.to_numpy())[:, 1]
    assert built.mean() == pytest.approx(y.mean(), rel=0.5)  # its sample counts for under 3 cases
    for each in (fitted, fitted.compact()):
        assert each.predict_proba(rows)[:, 1].mean() == pytest.approx(y.mean(), rel=0.25)


def test_a_fit_says_once_when_it_compiles_and_is_otherwise_silent(capsys):
    def compile_one(module):
        def twice(x):
            return 2 * x

        twice.__module__ = module
        return njit(twice)(1)

    with progress("auto", None):
        compile_one("elsewhere")
        assert capsys.readouterr().err == ""
        compile_one("pbdn_pymc.ishm.kernels.made_up")
        compile_one("pbdn_pymc.ishm.kernels.made_up")
    assert capsys.readouterr().err == COMPILING + "\n"
