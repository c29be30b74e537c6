"""Treatment effects that are known are recovered, and the fitted model behaves as others do."""

import pickle
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.base import clone

import pbdn_pymc as pb

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng, N = np.random.default_rng(0), 600
X = pd.DataFrame(rng.normal(size=(N, 3)), columns=list("abc"), index=np.arange(N) + 100)
X["town"] = rng.choice(["east", "west"], N)
A, B = X["a"].to_numpy(), X["b"].to_numpy()
NOISE, COIN, Z = rng.normal(0, 0.5, N), rng.random(N) < 0.5, 1 * (rng.random(N) < expit(A))
EFFECT = 1 + B
Y = 2 * A + EFFECT * Z + NOISE


def quick(**options):
    return pb.PBDNCausal(**{"chains": 1, "draws": 20, "tune": 25, "random_state": 0} | options)


def average(model, **options):
    return model.average_effect(X, **options)["mean"].to_numpy()


@pytest.fixture(scope="module")
def varying():
    return quick().fit(X, Y, treatment=Z)


@pytest.mark.parametrize("propensity", [None, 0.5])
def test_a_randomised_constant_effect_is_recovered_and_found_constant(propensity):
    model = quick().fit(X, 2 * A + 0.5 * COIN + NOISE, treatment=COIN, propensity=propensity)
    assert_allclose(average(model), 0.5, atol=0.15)
    assert model.effect(X)["mean"].std() < 0.15


@pytest.mark.parametrize("propensity", [None, expit(A)], ids=["fitted", "given"])
def test_a_confounded_effect_is_recovered_where_the_raw_difference_misses(propensity):
    y = 2 * A + 0.5 * Z + NOISE
    assert abs(y[Z == 1].mean() - y[Z == 0].mean() - 0.5) > 1
    assert_allclose(average(quick().fit(X, y, Z, propensity)), 0.5, atol=0.2)


def test_a_varying_effect_is_found_with_the_column_that_changes_it(varying):
    assert np.std(varying.effect(X)["mean"] - EFFECT) < 0.35
    assert varying.importance(X[:100]).index[0] == "b"
    assert_allclose(varying.effects(X[:100], "b", grid=[-1, 1])["mean"], [0, 2], atol=0.4)
    reasons = varying.reasons(X[B > 1.5].head(1), background=X[:30])["mean"].droplevel(0)
    assert reasons[list(X)].idxmax() == "b"


def test_averages_are_those_of_the_rows_draws(varying):
    draws = varying.effect_draws(X)
    assert draws.dims == ("chain", "draw", "row")
    each = varying.effect(X)
    assert each.index.equals(X.index)
    assert_allclose(each["mean"], draws.mean(["chain", "draw"]))
    for by in ("town", X["town"], list(X["town"])):
        assert_allclose(average(varying, by=by), each["mean"].groupby(X["town"]).mean())
    treated = varying.average_effect(X[Z == 1]).iloc[0]
    assert treated["lower"] < treated["mean"] < treated["upper"]
    assert_allclose(treated["mean"], EFFECT[Z == 1].mean(), atol=0.25)


def test_predictions_differ_by_the_effect(varying):
    assert_allclose(varying.predict(X, 1) - varying.predict(X, 0), varying.effect(X)["mean"])
    assert np.std(Y - varying.predict(X, Z)) < 0.6
    idata = varying.posterior(X, Y, Z)
    assert idata["log_likelihood"]["y"].shape == (1, 20, N)
    assert "1 against 0" in str(varying.summary())


@pytest.mark.slow
def test_several_arms_are_compared_with_the_first_category_or_any_other(tmp_path):
    codes = np.digitize(A + np.random.default_rng(1).normal(0, 2, N), [-1, 1])
    arms = pd.Categorical.from_codes(codes, ["placebo", "low", "high"])
    pb.save(quick().fit(X, A + np.array([0, 1, 3])[codes] + NOISE, arms), tmp_path / "model.nc")
    model = pb.load(tmp_path / "model.nc")
    assert model.treatments_.tolist() == ["placebo", "low", "high"]
    assert_allclose(average(model), [1, 3], atol=0.25)
    assert_allclose(average(model, control="low"), [-1, 2], atol=0.25)
    assert_allclose(average(model, by="town"), [1, 3, 1, 3], atol=0.3)
    assert model.effect_draws(X).shape == (1, 20, N, 2)
    assert model.posterior(X, A, arms)["log_likelihood"]["y"].shape == (1, 20, N)
    assert len(model.importance(X[:20], label="high")) == 4
    with pytest.raises(ValueError, match="'none' is not one of the treatments"):
        model.effect(X, treatment="none")
    with pytest.raises(ValueError, match="the same"):
        model.effect(X, treatment="low", control="low")


@pytest.mark.slow
def test_a_dose_has_an_effect_for_each_unit(tmp_path):
    dose = 50 + 5 * A + np.random.default_rng(1).normal(0, 10, N)
    pb.save(quick().fit(X, 2 * A + 0.1 * dose + NOISE, dose), tmp_path / "model.nc")
    model = pb.load(tmp_path / "model.nc")
    assert model.treatments_ is None
    assert_allclose(average(model), 0.1, atol=0.02)
    assert_allclose(average(model, treatment=60, control=40), 2, atol=0.3)


@pytest.mark.slow
def test_an_effect_on_counts_is_a_difference_of_rates():
    rng, rate = np.random.default_rng(1), np.exp(1 + A / 2)
    exposure = rng.uniform(1, 5, N)
    model = quick().fit(X, rng.poisson(rate * (1 + Z) * exposure), Z, exposure=exposure)
    assert_allclose(average(model), rate.mean(), rtol=0.2)
    assert_allclose(model.predict(X, Z, exposure), model.predict(X, Z) * exposure)


def test_an_effect_on_yes_or_no_is_a_difference_of_chances(tmp_path):
    y = np.where(np.random.default_rng(1).random(N) < expit(1.5 * A + Z), "yes", "no")
    pb.save(quick().fit(X, y, Z), tmp_path / "model.nc")
    model = pb.load(tmp_path / "model.nc")
    assert_allclose(average(model), np.mean(expit(1.5 * A + 1) - expit(1.5 * A)), atol=0.12)
    assert (model.posterior(X, y, Z)["log_likelihood"]["y"] < 0).all()


def test_each_draw_is_targeted_so_a_wrong_likelihood_still_gives_the_mean():
    y = NOISE + 10 * COIN * (np.random.default_rng(1).random(N) < 0.1)
    model = quick(likelihood="student_t", draws=100).fit(X, y, COIN, propensity=0.5)
    draws = model.effect_draws(X).mean("row")
    error = np.sqrt(y[COIN].var() / COIN.sum() + y[~COIN].var() / (~COIN).sum())
    assert abs(draws.mean() - (y[COIN].mean() - y[~COIN].mean())) < error / 4
    assert_allclose(draws.std(), error, rtol=0.15)


def test_a_trial_that_treats_whole_groups_has_the_error_of_its_groups():
    rng, groups = np.random.default_rng(1), np.arange(N) // 20
    z, y = groups % 2, rng.normal(size=30)[groups] + NOISE
    draws = quick().fit(X, y, z, propensity=0.5, groups=groups).effect_draws(X).mean("row")
    assert_allclose(draws.std(), y.reshape(30, 20).mean(axis=1).std() * np.sqrt(4 / 30), rtol=0.25)


def test_each_arm_has_its_own_noise_and_its_means_in_the_summary():
    y = A + 2 * COIN + NOISE * np.where(COIN, 4, 1)
    model = quick().fit(X, y, COIN)
    new = model.posterior(X, y, COIN)["posterior_predictive"]["y"] - model.predict(X, COIN)
    assert_allclose([new[..., ~COIN].std(), new[..., COIN].std()], [0.5, 2], rtol=0.2)
    means = model.summary().tables["Mean outcome"][["observed", "fitted"]].T
    assert_allclose(means, [[y[~COIN].mean(), y[COIN].mean()]] * 2, atol=0.1)
    assert "Mean outcomes" in pb.plots.report(model, X[:30])


@pytest.mark.slow
def test_a_dose_that_is_mostly_zero_may_jump_and_has_counterparts():
    rng = np.random.default_rng(1)
    dose = (rng.random(N) < 0.08) * rng.choice([5, 10, 15, 20, 25, 30, 50], N)
    model = quick().fit(X, A + 2 * (dose > 0) + NOISE, [*map(Decimal, dose.tolist())])
    for given in (10, 30):
        assert_allclose(average(model, treatment=Decimal(given), control=0), 2, atol=0.5)
    assert average(model) > 0 and model.unmatched_share_ < 0.01


def test_outcomes_without_their_rows_are_refused(varying):
    for given in ({"y": Y}, {"treatment": Z}):
        with pytest.raises(ValueError, match="needs the rows X"):
            varying.posterior(**given)


def test_rows_count_by_their_weights():
    y, weights = A + np.where(COIN, 1, -1) * Z + NOISE, np.where(COIN, 2.0, 0.0)
    assert_allclose(average(quick().fit(X, y, Z, sample_weight=weights)), 1, atol=0.3)


def test_rows_without_a_counterpart_are_marked_and_warned_of(varying):
    assert varying.overlap(X)["has_counterpart"].mean() > 0.95
    z = np.where(A > 0.5, True, COIN)
    with pytest.warns(pb.OverlapWarning, match="no counterpart"):
        model = quick().fit(X, A + z + NOISE, z)
    matched = model.overlap(X)["has_counterpart"]
    assert matched[A < 0].mean() > 0.9 and matched[A > 1.5].mean() < 0.3


def test_it_is_saved_pickled_and_cloned(varying, tmp_path):
    pb.save(varying, tmp_path / "model.nc")
    for again in (pb.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(varying))):
        assert_frame_equal(again.effect(X), varying.effect(X))
        assert_frame_equal(again.overlap(X), varying.overlap(X))
        assert str(again.summary()) == str(varying.summary())
        assert clone(again).get_params() == varying.get_params()


def test_two_workers_give_what_one_gives():
    with joblib.parallel_config(backend="threading"):
        one, two = (quick(chains=2, draws=4, tune=4, n_jobs=n).fit(X, Y, Z) for n in (1, 2))
    assert_array_equal(one.effect_draws(X), two.effect_draws(X))
