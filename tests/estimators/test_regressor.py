"""`PBDNRegressor` on data whose truth is known."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import r2_score

import pbdn_pymc as pb

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(300, 3)), RNG.normal(size=(1000, 3))


def bend(rows):
    return rows[:, 0] + np.abs(rows[:, 1])


def fitted(y, likelihood="auto", **given):
    model = pb.PBDNRegressor(likelihood, max_depth=2, draws=40, tune=60, random_state=0)
    return model.fit(X, y, **given)


def share_inside(ends, values):
    return np.mean((ends[:, 0] <= values) & (values <= ends[:, 1]))


@pytest.fixture(scope="module")
def model():
    noise = 0.3 * np.random.default_rng(1).normal(size=300)
    return fitted(1e6 + 1e3 * (bend(X) + noise))


def test_the_mean_and_the_small_network_find_a_bend_in_any_units(model):
    truth = 1e6 + 1e3 * bend(NEW)
    assert model.score(NEW, truth) > 0.97
    assert model.compact().score(NEW, truth) > 0.96
    assert model.fidelity_ == pytest.approx(model.compact().score(X, model.predict(X)), abs=1e-3)
    assert f"{model.fidelity_:.3f}" in str(model.summary())


def test_an_interval_covers_outcomes_and_that_of_their_mean_is_narrower(model):
    truth = 1e6 + 1e3 * bend(NEW)
    outcomes, means = model.predict_interval(NEW), model.predict_interval(NEW, kind="mean")
    new_y = truth + 300 * np.random.default_rng(2).normal(size=1000)
    assert share_inside(outcomes, new_y) == pytest.approx(0.9, abs=0.05)  # 3 sd over seeds
    assert np.ptp(means, axis=1).mean() < np.ptp(outcomes, axis=1).mean() / 2


@pytest.mark.slow
def test_intervals_of_the_mean_cover_the_true_mean():
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        rows, new = rng.normal(size=(300, 3)), rng.normal(size=(1000, 3))
        model = pb.PBDNRegressor(depth=1, draws=40, tune=60, random_state=seed)
        model.fit(rows, bend(rows) + 0.3 * rng.normal(size=300))
        covered.append(share_inside(model.predict_interval(new, kind="mean"), bend(new)))
    # Over 10 seeds one fit covered 0.92, with an sd of 0.034. The limits are 0.87 and 0.97.
    assert np.mean(covered) == pytest.approx(0.92, abs=4 * 0.034 / np.sqrt(len(covered)))


@pytest.mark.slow
@pytest.mark.parametrize(("likelihood", "sd"), [("poisson", 0.002), ("negative_binomial", 0.021)])
def test_count_intervals_cover_as_much_as_the_true_ones(likelihood, sd):
    """Whole ends make the true 90% intervals cover 93%. `sd` is that of one fit, over 6 seeds."""

    def truth(mean):
        return stats.poisson(mean) if likelihood == "poisson" else stats.nbinom(4, 4 / (4 + mean))

    def mass(counts, low, high):
        return np.mean(counts.cdf(high) - counts.cdf(low - 1))

    excess, new = [], truth(3 * np.exp(1 + NEW[:, 0]))
    for seed in range(2 if likelihood == "poisson" else 5):
        rng = np.random.default_rng(seed)
        exposure = np.exp(X[:, 1] + 0.5 * rng.normal(size=300))
        y = truth(exposure * np.exp(1 + X[:, 0])).rvs(random_state=rng)
        ends = fitted(y, likelihood, exposure=exposure).predict_interval(NEW, exposure=3)
        excess.append(mass(new, *ends.T) - mass(new, new.ppf(0.05), new.ppf(0.95)))
    # A posterior's own spread adds up to half a point.
    assert abs(np.mean(excess)) < 0.005 + 3 * sd / np.sqrt(len(excess))


def test_the_draws_average_to_the_prediction(model):
    draws = model.predict_draws(NEW[:20])
    assert draws.dims == ("chain", "draw", "row") and draws.sizes["draw"] == 40
    assert_allclose(draws.mean(["chain", "draw"]), model.predict(NEW[:20]))
    assert "mean_worst_row" in model.diagnostics().index


def test_the_log_likelihood_is_in_the_units_of_y(model):
    y = 1e6 + 1e3 * bend(NEW) + 300 * np.random.default_rng(2).normal(size=1000)
    pointwise = model.posterior(X=NEW, y=y)["log_likelihood"]["y"]
    found = np.log(np.exp(pointwise).mean(["chain", "draw"])).mean()
    assert found == pytest.approx(-stats.norm(scale=300).entropy(), abs=0.15)


def test_a_saved_regressor_predicts_the_same(model, tmp_path):
    for each in (model, model.compact()):
        pb.save(each, tmp_path / "model.nc")
        assert_allclose(pb.load(tmp_path / "model.nc").predict(NEW), each.predict(NEW), rtol=1e-12)


@pytest.mark.slow
def test_student_t_resists_outliers():
    rng = np.random.default_rng(3)
    y = bend(X) + 0.2 * rng.normal(size=300) + 8 * (rng.random(300) < 0.05) * rng.normal(size=300)
    assert fitted(y, "student_t").score(NEW, bend(NEW)) > 0.97


def test_a_quantity_that_is_mostly_zero_keeps_its_mean():
    noise = 0.3 * np.random.default_rng(1).normal(size=1300)
    y, new = np.split(100 * np.maximum(bend(np.vstack([X, NEW])) + noise - 1.5, 0), [300])
    model = fitted(y)
    assert model.score(NEW, new) > 0.8
    assert model.predict(NEW).mean() == pytest.approx(new.mean(), rel=0.1)
    assert np.median(model.predict_interval(NEW)[:, 0]) == 0


def test_prices_need_no_transformation():
    rng = np.random.default_rng(4)
    y, new_y = (1e5 * np.exp(rows[:, 0] + 0.3 * rng.normal(size=len(rows))) for rows in (X, NEW))
    model, mean = fitted(y), 1e5 * np.exp(NEW[:, 0] + 0.3**2 / 2)
    for each in (model, model.compact()):
        assert np.median(np.abs(each.predict(NEW) / mean - 1)) < 0.1
    ends, cheap = model.predict_interval(NEW), NEW[:, 0] < 0
    assert ends.min() >= 0 and model.predict(NEW).min() >= 0
    for rows in (cheap, ~cheap):
        assert share_inside(ends[rows], new_y[rows]) == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("likelihood", ["poisson", "negative_binomial"])
@pytest.mark.slow
def test_counts_are_rates_times_exposure_and_never_negative(likelihood):
    rng = np.random.default_rng(5)
    exposure = np.exp(X[:, 1] + 0.5 * rng.normal(size=300))  # ignoring it would credit column 1
    spread = 1.0 if likelihood == "poisson" else rng.gamma(4, 1 / 4, 300)
    model = fitted(
        rng.poisson(spread * exposure * np.exp(1 + X[:, 0])), likelihood, exposure=exposure
    )
    for each in (model, model.compact()):
        assert r2_score(1 + NEW[:, 0], np.log(each.predict(NEW))) > 0.93
        assert_allclose(each.predict(X, exposure), exposure * each.predict(X))
        far = each.predict(100 * NEW)
        assert (far >= 0).all() and np.isfinite(far).all()
    assert_allclose(
        model.predict_draws(X, exposure).mean(["chain", "draw"]),
        model.predict(X, exposure),
        rtol=1e-5,
    )
    once, tenfold = (model.predict_interval(X, kind="mean", exposure=e) for e in (None, 10))
    assert_allclose(tenfold, 10 * once)
    ends = model.predict_interval(X, exposure=exposure)
    assert (ends >= 0).all() and (ends % 1 == 0).all()


@pytest.mark.parametrize(("likelihood", "value"), [("normal", 7.0), ("poisson", 0.0)])
def test_a_constant_target_is_predicted(likelihood, value):
    model = pb.PBDNRegressor(likelihood, depth=1, draws=7, tune=30, random_state=0)
    model.fit(X[:100], np.full(100, value))
    for each in (model, model.compact()):
        assert_allclose(each.predict(X), value, atol=0.1)


@pytest.mark.parametrize(
    ("likelihood", "given", "message"),
    [
        ("cauchy", {}, "likelihood must be one of"),
        ("survival", {}, "likelihood must be one of"),
        ("gamma", {}, "y is 0 at position 0"),
        ("normal", {"exposure": np.ones(300)}, "exposure is for counts"),
        ("poisson", {"exposure": np.zeros(300)}, "exposure"),
        ("poisson", {"y": np.arange(300) - 1}, "y is -1 at position 0"),
        ("normal", {"y": ["a", "b"] * 150}, "needs numbers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(likelihood, given, message):
    with pytest.raises(ValueError, match=message):
        pb.PBDNRegressor(likelihood).fit(X, **{"y": np.arange(300)} | given)


BRIEF = {"depth": 1, "draws": 20, "tune": 30, "random_state": 0}


def test_auto_keeps_a_floor_that_the_normal_likelihood_does_not():
    y = np.maximum(1 + X[:, 0] + np.random.default_rng(6).normal(size=300), 0)
    chosen, named = (pb.PBDNRegressor(name, **BRIEF).fit(X, y) for name in ("auto", "normal"))
    assert (chosen.likelihood_, named.likelihood_) == ("flexible", "normal")
    assert "flexible" in str(chosen.summary())
    assert chosen.compact().predict(3 * NEW).min() >= 0 > named.predict_interval(NEW).min()


STARS = np.round(5.4 + 0.5 * X[:, 0] + 2.2 * np.random.default_rng(1).normal(size=300)).clip(1, 5)


def test_ratings_are_predicted_within_their_scale_with_whole_quantiles():
    model = pb.PBDNRegressor(**BRIEF).fit(X, STARS)
    assert model.predict(X).mean() == pytest.approx(STARS.mean(), abs=2 * stats.sem(STARS))
    for each in (model, model.compact()):
        assert 1 <= each.predict(30 * NEW).min() < each.predict(30 * NEW).max() <= 5
    assert set(model.predict_quantiles(NEW, [0.01, 0.1, 0.9]).ravel()) == {1, 2, 3, 4, 5}
    chances = np.exp([model.log_density(NEW[:9], np.full(9, each)) for each in range(1, 6)])
    assert_allclose(chances.sum(axis=0), 1)
    assert_allclose(np.arange(1, 6) @ chances, model.predict(NEW[:9]))


@pytest.mark.slow
def test_the_flexible_likelihood_is_declared_in_pymc():
    model = pb.PBDNRegressor("flexible", **BRIEF).fit(X, STARS)
    idata, declared = model.posterior(X, STARS), model.pymc_model(X, STARS)
    found = declared.compile_logp(declared["y"], mode="FAST_COMPILE")(declared.initial_point())
    assert found == pytest.approx(idata["log_likelihood"]["y"][-1, -1].sum().item(), rel=1e-5)
    assert set(np.unique(idata["posterior_predictive"]["y"])) == {1, 2, 3, 4, 5}
    whole = pb.pbdn_model(X, STARS, likelihood="flexible", widths=[3])
    gradient = whole.compile_dlogp(mode="FAST_COMPILE")(whole.initial_point())
    assert np.isfinite(gradient).all() and {"sigma", "knots"} < set(whole.named_vars)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")
@pytest.mark.parametrize("likelihood", ["skewed", "student_t"])
def test_a_continuous_likelihood_that_collapses_on_ties_is_refused(likelihood):
    model = pb.PBDNRegressor(likelihood, **BRIEF)
    with pytest.raises(
        ValueError, match='collapsed on the value 5, which 6.% .* likelihood="flexible"'
    ):
        model.fit(X, STARS)
    assert not hasattr(model, "fit_")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")
@pytest.mark.parametrize(
    ("likelihood", "y"),
    [
        ("student_t", (2 * bend(X) + RNG.normal(size=300)).round() + 500 * (np.arange(300) < 9)),
        ("normal", np.maximum(X[:, 0], 0)),
        ("normal", STARS),
        ("gamma", STARS),
    ],
    ids=["rounded with outliers", "no noise", "normal ratings", "gamma ratings"],
)
def test_ties_that_do_no_harm_are_not_taken_for_a_collapse(likelihood, y):
    predicted = pb.PBDNRegressor(likelihood, **BRIEF).fit(X, y).predict(X)
    assert np.mean(predicted[9:]) == pytest.approx(np.mean(y[9:]), abs=0.3)


@pytest.mark.parametrize("named", [False, True])
def test_whatever_is_given_y_asks_for_a_forgotten_exposure(named, tmp_path):
    years = np.random.default_rng(8).uniform(50, 500, 300)
    y, exposure = RNG.poisson(years / 10), pd.Series(years, name="years" if named else None)
    pb.save(pb.PBDNRegressor("poisson", **BRIEF).fit(X, y, exposure=exposure), tmp_path / "m.nc")
    model = pb.load(tmp_path / "m.nc")
    plots = [partial(plot, model) for plot in (pb.plots.report, pb.plots.predictions)]
    methods = [
        model.score,
        model.compact().score,
        model.log_density,
        model.posterior,
        model.pymc_model,
    ]
    for call in (*methods, *plots):
        with pytest.raises(ValueError, match=r"with an exposure.*set_score_request\(exposure=True"):
            call(X, y)
    assert model.score(X, y, exposure=years) > 0.8
    assert model.predict(X).mean() == pytest.approx(0.1, rel=0.05)


def test_the_largest_counts_are_predicted():
    day = np.arange(60.0)[:, None]
    truth = 5 * np.exp(0.1 * day[:, 0])
    model = pb.PBDNRegressor("poisson", random_state=0)
    model.fit(day, np.random.default_rng(0).poisson(truth))
    assert_allclose(model.predict(day[-2:]), truth[-2:], rtol=0.07)
    assert (np.diff(model.predict_interval(day[-2:], kind="mean")) > 10).all()


def test_the_pymc_model_shares_a_fractional_count_as_the_fit_does():
    y = np.random.default_rng(7).poisson(3, 300) + 0.25
    declared = pb.PBDNRegressor("poisson", **BRIEF).fit(X, y).pymc_model(X, y)
    assert declared.rvs_to_values[declared["y"]].eval().sum() == 2 * (y - 0.25).sum() + 300
