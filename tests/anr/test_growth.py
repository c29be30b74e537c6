"""What the growth rules do, seen through the estimators."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

import pbdn_pymc as pb
from pbdn_pymc.anr import gradient


def waves(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(n_rows, 2))
    return X, np.sin(2 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.1, n_rows)


X, Y = waves(600)


def fit(X=X, y=Y, **options):
    return pb.ANRRegressor(**{"weight_scale": 1, "epochs": 200, "random_state": 0} | options).fit(
        X, y
    )


@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.slow
def test_defaults_grow_a_network_that_nears_the_noise(n_rows):
    model = pb.ANRRegressor(random_state=0).fit(*waves(n_rows))
    assert 5 < model.widths_[0] < 50
    assert model.score(*waves(500, seed=1)) > 0.95


def test_a_larger_gamma_gives_a_smaller_network():
    units = [fit(gamma=gamma).widths_[0] for gamma in (1e-4, 2e-3, 4e-2, 1.0)]
    assert (np.diff(units) < 0).all()
    assert units[-1] == 1


def test_the_default_gamma_ignores_the_units_of_the_data():
    model, scaled = fit(epochs=60), fit(X / 1024, Y * 2.0**20, epochs=60)
    assert (scaled.gamma_, scaled.widths_) == (model.gamma_, model.widths_)
    np.testing.assert_allclose(scaled.predict(X / 1024) / 2.0**20, model.predict(X))


@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.slow
def test_the_defaults_buy_almost_nothing_on_noise(n_rows):
    rng = np.random.default_rng(0)
    inputs, noise = rng.normal(size=(2 * n_rows, 5)), rng.normal(size=2 * n_rows)
    model = pb.ANRRegressor(random_state=0).fit(inputs[:n_rows], noise[:n_rows])
    assert model.widths_[0] <= 3
    assert model.score(inputs[n_rows:], noise[n_rows:]) > -0.15


def test_only_the_papers_rule_grows_on_mini_batch_noise():
    noise = np.random.default_rng(0).normal(size=len(X))
    paper, trial = (
        fit(y=noise, gamma=2e-3, rule=rule, batch_size=8) for rule in ("paper", "trial")
    )
    assert trial.widths_[0] <= 6 < 15 < paper.widths_[0]
    assert trial.history_["objective"].iloc[-1] < paper.history_["objective"].iloc[-1]


def test_the_papers_rule_adds_units_exactly_when_the_loss_fell_by_gamma():
    history = fit(rule="paper", gamma=3e-3, units_per_step=2, epochs=60).history_
    fell = -np.diff(history["loss"], prepend=np.inf) > 3e-3
    assert 1 < fell.sum() < 59
    np.testing.assert_array_equal(np.diff(history["units"]), 2 * fell[:-1])


@pytest.mark.parametrize("rule", ["trial", "paper"])
def test_several_layers_grow_one_at_a_time(rule):
    inputs, labels = make_blobs(400, centers=8, cluster_std=0.5, random_state=0)
    options = {"gamma": 1e-3, "weight_scale": 1, "units_per_step": 2, "epochs": 60}
    model = pb.ANRClassifier((2, 2), rule=rule, random_state=0, **options).fit(inputs, labels)
    changes = model.history_[["width_0", "width_1"]].diff().dropna()
    assert ((changes > 0).sum(axis=1) <= 1).all()
    assert changes.max().tolist() == [2, 2]
    assert model.score(inputs, labels) > 0.9


def test_history_ends_at_the_fitted_network():
    model = fit(gamma=1e-3, epochs=50)
    last = model.history_.iloc[-1]
    assert model.history_["epoch"].tolist() == list(range(1, 51))
    assert last["width_0"] == last["units"] == model.widths_[0]
    assert last["loss"] == pytest.approx(1 - model.score(X, Y), rel=1e-4)
    assert last["objective"] == pytest.approx(last["loss"] + 1e-3 * last["units"])
    assert model.n_parameters_ == 4 * model.widths_[0] + 1


@pytest.mark.parametrize("rule", ["trial", "paper"])
def test_the_cap_stops_growth_and_says_so(rule):
    with pytest.warns(ConvergenceWarning, match="max_width=7 in hidden layer 0"):
        model = fit(gamma=0, max_width=7, rule=rule)
    assert model.history_["units"].max() == 7


def test_the_gradient_is_compiled_once_for_all_widths_and_tables(monkeypatch):
    calls = []
    compile_graph = gradient.repeatable

    def counted(*args, **kwargs):
        calls.append(args)
        return compile_graph(*args, **kwargs)

    monkeypatch.setattr(gradient, "repeatable", counted)
    monkeypatch.setattr(gradient, "_compile", gradient.cache(gradient._compile.__wrapped__))
    assert fit(gamma=1e-4, epochs=40).history_["units"].nunique() > 3
    fit(X[:50, :1], Y[:50], widths=(9,), epochs=3)
    assert len(calls) == 1


def test_a_seed_repeats_a_fit_even_among_threads():
    def predictions(seed):
        return fit(gamma=1e-3, epochs=40, random_state=seed).predict(X)

    alone = [predictions(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(predictions, range(3))), alone)
    assert not np.allclose(alone[0], alone[1])


def test_the_progress_bar_shows_the_widths(capsys):
    model = fit(epochs=4, progressbar=True)
    assert f"widths {model.widths_[0]}" in capsys.readouterr().err
