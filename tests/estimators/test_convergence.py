"""The joint fit on tables that are hard for it, its effective draws, and its threads."""

import threading
import time
import warnings
from _thread import interrupt_main

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from pbdn_pymc.backend import threads
from pbdn_pymc.deep import joint

slow = pytest.mark.slow
short_chains = pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")

X = np.random.default_rng(0).normal(size=(120, 2))
Y = np.sin(2 * X[:, 0]) + 0.3 * np.random.default_rng(1).normal(size=120)


def regressor(*likelihood, **options):
    return pb.PBDNRegressor(*likelihood, **{"depth": 1, "random_state": 0} | options)


@slow
def test_a_line_in_a_long_tailed_input_stays_straight():
    rng = np.random.default_rng(2)
    X = rng.lognormal(0, 1.5, (300, 2))
    y = 3 * X[:, 0] + rng.normal(0, 1, 300)
    assert regressor().fit(X, y).score(X, y) > 0.97


@slow
def test_the_predictions_of_a_skewed_amount_add_up_to_its_total():
    ratios = []
    for rng in map(np.random.default_rng, (1, 2, 3)):
        X = rng.normal(size=(500, 3))
        y = np.exp(3 + 0.5 * X[:, 0] + rng.normal(size=500))
        ratios.append(regressor().fit(X, y).predict(X).sum() / y.sum())
    assert np.mean(ratios) == pytest.approx(1, abs=0.05)


@slow
@short_chains
def test_intervals_cover_the_truth_in_a_gap_and_beyond_the_data():
    new, covered = np.linspace([1.2, 3.2], [1.8, 4], 50).T.ravel(), []
    truth = np.sin(6 * new) + new
    for rng in map(np.random.default_rng, range(2)):
        x = np.r_[rng.uniform(0, 1, 40), rng.uniform(2, 3, 40)]
        model = regressor().fit(x[:, None], np.sin(6 * x) + x + 0.01 * rng.normal(size=80))
        low, high = model.predict_interval(new[:, None], kind="mean").T
        covered.append(((low <= truth) & (truth <= high)).reshape(2, -1))
    assert np.mean(covered, axis=(0, 2)).min() >= 0.7


@slow
def test_intervals_cover_counts_near_half_a_million():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    y = rng.poisson(np.exp(13 + 0.5 * X[:, 0]))
    low, high = regressor("poisson").fit(X[:200], y[:200]).predict_interval(X[200:]).T
    assert np.mean((low <= y[200:]) & (y[200:] <= high)) > 0.75


@slow
def test_a_noiseless_simulator_is_fitted_well():
    X = qmc.LatinHypercube(2, seed=0).random(200)
    a, b = 15 * X[:, 0] - 5, 15 * X[:, 1]
    y = (b - 5.1 / 4 / np.pi**2 * a * a + 5 / np.pi * a - 6) ** 2 + 9.6 * np.cos(a) + 10
    with warnings.catch_warnings(record=True, action="always", category=pb.ChainWarning) as seen:
        model = regressor().fit(X, y)
    assert model.score(X, y) > 0.999
    assert seen or model.diagnostics()["r_hat"].max() < 2


@slow
def test_ess_is_reached():
    model = regressor(ess=150).fit(X[:60], X[:60, 0] + Y[60:])  # the default keeps 100 draws
    assert model.stages_.effective_draws >= 150
    assert f"about {model.stages_.effective_draws:.0f} effective draws" in str(model.summary())


@pytest.fixture
def two_threads():
    if joblib.cpu_count() < 2:
        pytest.skip("This needs two cores.")
    with threadpool_limits(2):
        yield


@slow
@short_chains
def test_the_result_does_not_depend_on_threads_or_processes(two_threads):
    def predictions(**options):
        return regressor(draws=5, tune=5, **options).fit(X, Y).predict_draws(X).values

    on_two = predictions()
    np.testing.assert_array_equal(predictions(n_jobs=2), on_two)
    with threadpool_limits(1):
        np.testing.assert_array_equal(predictions(), on_two)


def test_threads_keep_to_the_limits_that_the_user_set(two_threads):
    def used(n_jobs=None):
        jobs = [(lambda: time.sleep(0.02) or threading.get_ident(),)] * 6
        return set(threads.run_jobs(jobs, n_jobs))

    here = {threading.get_ident()}
    assert len(used()) == 2
    assert used(1) == here
    for limit in (
        lambda: threadpool_limits(1),
        lambda: joblib.parallel_config(n_jobs=1),
        lambda: joblib.parallel_config("sequential"),
    ):
        with limit():
            assert used() == here
    with joblib.parallel_config("threading", n_jobs=3):
        assert len(used()) == 3
    inside = joblib.Parallel(2, "threading")(joblib.delayed(used)() for _ in range(2))
    assert list(map(len, inside)) == [1, 1]


@slow
def test_ctrl_c_stops_the_threads_and_keeps_the_layers(two_threads, monkeypatch):
    calls, before = [], set(threading.enumerate())

    def stop_if_asked():
        calls.append(threading.current_thread())
        if len(calls) == 5:
            interrupt_main()
        threads.stop_if_asked()

    monkeypatch.setattr(joint, "stop_if_asked", stop_if_asked)
    model = regressor(draws=1500)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert len(calls) < 500
    assert not any(each.is_alive() for each in set(calls) - before)
    assert model.depth_ == 1 and np.isfinite(model.predict(X)).all()


@slow
@pytest.mark.parametrize("columns", [["code"], ["x", "code"]])
def test_a_category_of_many_levels_is_looked_up(columns, tmp_path):
    rng = np.random.default_rng(0)
    levels, codes = rng.normal(size=40), np.arange(800) % 40
    frame = pd.DataFrame({"x": rng.normal(size=800), "code": [f"c{k}" for k in codes]})[columns]
    truth = levels[codes] + frame.get("x", 0)
    model = regressor().fit(frame, truth + 0.3 * rng.normal(size=800))
    assert model.joint_.architecture.lookups == (41,)
    assert np.std(model.predict(frame) - truth) < 0.12

    new = frame[:2].assign(x=0.0, code=["c0", "unseen"])[columns]
    with pytest.warns(pb.UnfamiliarRowWarning, match="unseen"):
        known, (low, high) = model.predict_interval(new, kind="mean")
    assert low < levels.mean() < high and high - low > 3 * np.ptp(known)
    pb.save(model, tmp_path / "m.pbdn")
    np.testing.assert_array_equal(pb.load(tmp_path / "m.pbdn").predict(new), model.predict(new))
    assert "code" in model.importance(frame[:50]).to_string()
