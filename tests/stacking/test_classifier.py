"""Building a `PBDNClassifier`: stacking, criteria, awkward tables and bad input."""

import numpy as np
import pymc as pm
import pytest
from sklearn.datasets import load_iris, make_moons
from sklearn.metrics import log_loss

import pbdn_pymc as pb
from pbdn_pymc.stacking.layers import inputs_of

X, y = make_moons(200, noise=0.15, random_state=0)


def quick(inference="gibbs", **options):
    short = {"refine": False, "n_networks": 1, "chains": 1, "draws": 30, "tune": 30, "batches": 400}
    return pb.PBDNClassifier(inference, **short | {"random_state": 0} | options)


@pytest.fixture(scope="module")
def deep():
    return quick(depth=3).fit(X, y)


@pytest.mark.parametrize("criterion", ["aic", "aic_eps", "loo"])
def test_the_search_stops_where_the_criterion_first_rises(criterion):
    model = quick(criterion=criterion).fit(X, y)
    steps = np.diff(model.selection_[criterion])
    assert len(steps) == model.depth_ == len(model.widths_) >= 2
    assert (steps[:-1] < 0).all() and steps[-1] >= 0


def test_the_network_is_the_papers_formulas(deep):
    """The forward pass with its skip connection, both criteria and the cost."""
    stack, levels, large = deep.networks_[0], [np.empty((len(X), 0)), X], 0
    for layer, head, row in zip(stack.layers, stack.heads, deep.selection_.iloc, strict=False):
        inputs = (np.hstack(levels[-2:]) - layer.scaling.mean) / layer.scaling.scale
        machines, hidden, fit = head.machines(layer), [], 0.0
        for label, machine in enumerate(machines):
            hidden.append(np.logaddexp(0, machine.beta[:, 0] + inputs @ machine.beta[:, 1:].T))
            rate = hidden[-1] @ machine.r
            fit += np.where(y == label, np.log(-np.expm1(-rate)), -rate).sum()
            large += (np.abs(machine.beta) > 0.01 * np.abs(machine.beta).max()).sum()
        levels.append(np.hstack(hidden))
        K = np.array([level.shape[1] for level in levels])
        assert row["sides_log_likelihood"] == pytest.approx(fit)
        assert row["aic"] == pytest.approx(2 * ((K[1:-1] + 1) @ K[2:] + K[-1] - fit))
        assert row["aic_eps"] == pytest.approx(2 * (large + K[-1] - fit))
    own = -len(X) * log_loss(y, deep.compact().predict_proba(X))
    assert row["log_likelihood"] == pytest.approx(own)
    np.testing.assert_allclose(deep.transform(X), levels[-1], atol=1e-9)
    assert deep.widths_ == tuple(K[2:])
    assert deep.compact().prediction_cost_ == pytest.approx((K[:-2] + K[1:-1] + 1) @ K[2:] / 3)


def test_predictions_are_the_posterior_mean(deep):
    stack = deep.networks_[0]
    inputs, trust, means = inputs_of(stack.layers, 2, X)[:], stack.heads[-1].trust, []
    for side in stack.posteriors[-1]:
        r, beta = np.exp(side.log_r[0]), side.beta[0]
        soft = np.logaddexp(0, beta[..., :1] + beta[..., 1:] @ inputs.T)
        means.append(-np.expm1(-(r[..., None] * soft).sum(axis=1)).mean(axis=0))
    expected = trust * means[1] + (1 - trust) * (1 - means[0])
    np.testing.assert_allclose(deep.predict_proba(X)[:, 1], expected, atol=1e-3)


def test_the_draws_of_three_averaged_classes_have_the_prediction_as_their_mean():
    rows, labels = load_iris(return_X_y=True)
    model = quick(depth=1, n_networks=2).fit(rows, labels)
    draws = model.predict_draws(rows)
    assert dict(draws.sizes) == {"chain": 2, "draw": 30, "row": 150, "class": 3}
    np.testing.assert_allclose(draws.mean(["chain", "draw"]), model.predict_proba(rows))
    np.testing.assert_allclose(draws.sum("class"), 1, atol=1e-3)


def test_the_papers_procedure_averages_one_draw_of_each_side():
    model = pb.PBDNClassifier.paper(depth=2, tune=400, draws=200, random_state=0).fit(X, y)
    own = model.side_probabilities(X).to_numpy()
    assert model.joint_ is None
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], (own[:, 1] + 1 - own[:, 0]) / 2)
    assert model.score(*make_moons(1000, noise=0.15, random_state=1)) > 0.95


def test_a_seed_fixes_the_fit(deep):
    same, other = (quick(depth=3, random_state=seed).fit(X, y) for seed in (0, 1))
    np.testing.assert_array_equal(same.predict_proba(X), deep.predict_proba(X))
    assert not np.array_equal(other.predict_proba(X), deep.predict_proba(X))


def awkward(kind):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(60, 2))
    labels = plain[:, 0] > 0
    return {
        "separable": plain + 5 * labels[:, None],
        "constant": np.column_stack([plain, np.full(60, 0.1), np.zeros(60)]),
        "duplicate": np.tile(plain, 3),
        "wide": plain[:, :1] + 0.3 * rng.normal(size=(60, 150)),
        "scales": plain * [1e-8, 1e8],
        "offset": plain + 1e8,
    }[kind], labels


@pytest.mark.parametrize("inference", ["gibbs", "map", "sgd"])
@pytest.mark.parametrize("kind", ["separable", "constant", "duplicate", "wide", "scales", "offset"])
@pytest.mark.slow
def test_awkward_tables_fit(kind, inference):
    table, labels = awkward(kind)
    model = quick(inference, depth=2 if inference == "gibbs" else 1).fit(table[:40], labels[:40])
    assert np.isfinite(model.predict_proba(table)).all()
    assert model.score(table[40:], labels[40:]) >= 0.85


def test_a_side_with_nothing_to_explain_fits():
    labels = np.arange(len(X)) == 0
    p = quick(depth=2).fit(np.zeros_like(X), labels).predict_proba(X)[:, 1]
    assert (p > 0).all() and (p < 0.03).all()


def test_a_machine_without_positive_rows_has_no_active_hyperplane():
    with pb.ishm_model(X, np.zeros(len(X), int)):
        result = pm.sample(
            20, chains=1, random_seed=0, quiet=True, compute_convergence_checks=False
        )
    assert result.sample_stats["active_hyperplanes"].max() == 0
    assert np.isfinite(result.posterior["beta"]).all()


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, (np.where(X > 2, np.inf, X), y), "inf"),
        ({}, (X, np.where(X[:, 0] > 1, np.nan, y)), "NaN"),
        ({}, (X, y[1:]), "200.*199|199.*200"),
        ({}, (X, np.ones(200, int)), "one class"),
        ({"inference": "nuts"}, (X, y), "inference"),
        ({"criterion": "bic"}, (X, y), "criterion"),
        ({"inference": "sgd", "criterion": "loo"}, (X, y), "needs posterior draws"),
        ({"criterion": "loo", "draws": 5}, (X, y), "chains x draws"),
        ({"refine": "yes"}, (X, y), "refine"),
        ({"tune": -1}, (X, y), "tune"),
        ({"depth": 0}, (X, y), "depth"),
        ({"draws": 2.5}, (X, y), "draws"),
        ({"prior": "flat"}, (X, y), "prior"),
    ],
)
def test_bad_input_is_refused_before_any_sampling(options, data, message, monkeypatch):
    monkeypatch.delattr(pm, "sample")
    with pytest.raises(ValueError, match=message):
        pb.PBDNClassifier(**options).fit(*data)
