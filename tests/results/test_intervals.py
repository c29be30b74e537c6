import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import pbdn_pymc as pb
from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.stacking.ensemble import Ensemble
from pbdn_pymc.stacking.heads import NoisyOr, pool
from pbdn_pymc.stacking.layers import Layer
from pbdn_pymc.stacking.stack import Stack

UNREFINED = {"refine": False, "n_networks": 1, "draws": 50, "tune": 25}


def interval_of(*own):
    """Return the 90% intervals of logistic sides that give these probabilities everywhere."""
    layer = Layer(Scaling(np.zeros(1), np.ones(1)), np.array([[logit(p), 0.0] for p in own]))
    stack = Stack((layer,), (NoisyOr(np.ones(len(own)), np.ones(len(own), int)),), ((),), depth=1)
    return Ensemble([stack]).mean_interval(np.zeros((1, 1)), 0.9)[0]


def test_three_sides_are_reconciled_by_one_factor_on_their_odds():
    own = np.array([[0.98, 0.05, 0.05], [0.1, 0.2, 0.3], [1e-9, 1e-7, 1e-8], [0.9, 0.99, 0.6]])
    pooled = pool(own, 0.5)
    assert_allclose(pooled.sum(axis=1), 1)
    assert_allclose(np.ptp(logit(pooled) - logit(own), axis=1), 0, atol=1e-9)


def test_sides_that_agree_leave_no_width():
    assert_allclose(interval_of(0.2, 0.3, 0.5), [[0.2, 0.2], [0.3, 0.3], [0.5, 0.5]])


def test_an_interval_spans_a_classs_own_side_and_what_the_others_leave():
    assert_allclose(interval_of(0.2, 0.6), [[0.2, 0.4], [0.6, 0.8]])
    assert_allclose(interval_of(0.1, 0.5, 0.6), [[0.0, 0.1], [0.3, 0.5], [0.4, 0.6]])


def test_intervals_are_nested_round_the_prediction(moons):
    model, X, _ = moons
    wide, narrow, p = (
        model.predict_interval(X),
        model.predict_interval(X, 0.5),
        model.predict_proba(X),
    )
    assert (wide[..., 0] < narrow[..., 0]).all() and (narrow[..., 1] < wide[..., 1]).all()
    # A mean can lie outside an equal-tailed interval, but only as far as a 5% tail can pull it.
    assert (0.95 * wide[..., 0] <= p).all() and (0.95 * (1 - wide[..., 1]) <= 1 - p).all()
    uncertain = np.abs(p - 0.5) < 0.45
    assert uncertain.any() and ((wide[..., 0] <= p) & (p <= wide[..., 1]))[uncertain].all()


@pytest.mark.slow
def test_unrefined_intervals_cover_a_logistic_truth_at_their_level_or_a_little_more():
    levels, covered = (0.5, 0.9), []
    for seed in range(48):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 4))
        p = expit(X @ rng.normal(size=4))
        model = pb.PBDNClassifier(depth=1, random_state=seed, **UNREFINED)
        model.fit(X[:200], rng.random(200) < p[:200])
        ends = [model.predict_interval(X[200:], level)[:, 1].T for level in levels]
        covered.append([np.mean((low <= p[200:]) & (p[200:] <= high)) for low, high in ends])
    # One fit's coverage has an sd over seeds of 0.15 and 0.055. Mixing two sides' draws widens
    # the intervals, so that on average they cover 0.59 and 0.95.
    found, error = np.mean(covered, axis=0), np.array([0.15, 0.055]) / np.sqrt(len(covered))
    assert (found > levels - error).all()
    assert (found < [0.59, 0.95] + 4 * error).all()
