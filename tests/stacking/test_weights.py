"""Weights and groups in the building: leave-one-out, the criteria and the sample of rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.metrics import log_loss

import pbdn_pymc as pb
from pbdn_pymc.ishm.machine import Posterior
from pbdn_pymc.stacking.sampled import leave_one_out
from pbdn_pymc.stacking.subsample import subsample
from pbdn_pymc.stacking.trainer import Task
from pbdn_pymc.tables.training import Training


def coin(heads, tails):
    """Exact draws of an iSHM that is a coin with a uniform prior, after these tosses."""
    p = np.random.default_rng(0).beta(1 + heads, 1 + tails, (1, 20_000))
    beta = np.stack([logit(p), 0 * p], axis=-1)[:, :, None]
    return Posterior(0 * p[..., None], beta, 0 * p[..., None], p, p, p)


@pytest.mark.parametrize(
    ("weight", "size"), [(1.0, 1), (0.25, 4), (3.0, 1)], ids=["rows", "groups", "counts"]
)
def test_leave_one_out_gives_laplaces_rule_without_one_observation(weight, size):
    y = np.repeat(np.arange(12) < 4, size)
    heads, tails = weight * y.sum(), weight * (~y).sum()
    task = Task(None, y, np.full(len(y), weight), np.arange(len(y)) // size)
    found = leave_one_out(coin(heads, tails), np.zeros((len(y), 1)), task, smooth=True)
    assert_allclose(found, (1 + heads - y) / (1 + heads + tails), atol=0.005)


def noisy(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, rng.random(n_rows) < expit(1.5 * X[:, 0])


def test_the_loo_criterion_is_near_the_loss_on_new_rows_and_above_the_training_loss():
    X, y = noisy(300, 0)
    model = pb.PBDNClassifier(
        criterion="loo", refine=False, depth=1, n_networks=1, random_state=0
    ).fit(X, y)
    row, (new_X, new_y) = model.selection_.iloc[0], noisy(5000, 1)
    assert 2 < row["loo"] / 2 + row["sides_log_likelihood"] < 30
    expected = log_loss(new_y, model.predict_proba(new_X))
    assert row["loo"] / 4 / len(y) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.slow
def test_class_weights_move_the_odds_as_the_same_row_weights_do(refine):
    X, y = noisy(300, 2)
    options = {
        "depth": 1,
        "refine": refine,
        "n_networks": 1,
        "draws": 25,
        "tune": 25,
        "random_state": 0,
    }
    plain = pb.PBDNClassifier(**options).fit(X, y)
    by_class = pb.PBDNClassifier(class_weight={False: 0.25, True: 1}, **options).fit(X, y)
    by_row = pb.PBDNClassifier(**options).fit(X, y, sample_weight=np.where(y, 1, 0.25))
    for model in (by_class, by_row, by_row.compact()):
        shift = logit(model.predict_proba(X)[:, 1]) - logit(plain.predict_proba(X)[:, 1])
        assert np.median(shift) == pytest.approx(np.log(4), abs=0.4)


@pytest.mark.slow
def test_copies_change_nothing_and_grouped_noisy_copies_little():
    (X, y), (new_X, new_y) = noisy(120, 3), noisy(3000, 4)
    model = pb.PBDNClassifier(draws=40, tune=40, random_state=0)
    once = model.fit(X, y).predict_proba(new_X)
    assert_array_equal(model.fit(X.repeat(3, 0), y.repeat(3)).predict_proba(new_X), once)
    near = X.repeat(5, 0) + 0.02 * np.random.default_rng(0).normal(size=(600, 4))
    model.fit(near, y.repeat(5), groups=np.arange(600) // 5)
    assert model.depth_ == 1
    assert log_loss(new_y, model.predict_proba(new_X)) < 1.05 * log_loss(new_y, once)


def test_a_sample_keeps_rare_classes_and_the_proportions_of_common_ones():
    y = np.repeat([0, 1, 2, 3], [60_000, 30_000, 400, 7])
    places = np.arange(len(y))
    rows = Training(places[:, None], y, places / 10, places)
    sample = subsample(rows, 1000, np.random.default_rng(0))
    assert np.bincount(sample.y).tolist() == [663, 331, 50, 7]
    kept = sample.matrix[:, 0]
    assert len(set(kept)) == len(kept)
    assert_array_equal([sample.y, sample.weights, sample.groups], [y[kept], kept / 10, kept])


@pytest.mark.slow
def test_the_sample_that_favours_a_rare_class_does_not_show():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.02).astype(int)
    X = rng.normal(size=(4000, 3)) + np.outer(y, [2.0, 0, 0])
    model = pb.PBDNClassifier(depth=1, random_state=0).fit(X, y)
    predicted = model.idata(X=X, y=y)["posterior_predictive"]["y"].mean().item()
    assert predicted == pytest.approx(y.mean(), abs=3 * np.sqrt(0.02 / 800))  # 800 rows are sampled
    assert np.abs(model.fit_.inputs.average - X.mean(axis=0)).max() < 1 / 32
    assert model.subtypes().loc[0, "description"].iloc[0] == "(like the average row)"
