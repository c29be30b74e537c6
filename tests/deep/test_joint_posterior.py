"""A fitted joint network predicts from the same density that PyMC declares."""

import numpy as np
import pytest
from pbdn_pymc.network.joint import JointPosterior
from pbdn_pymc.network.joint_heads import JointHead, central
from pbdn_pymc.tables.joint_inputs import joint_inputs

from pbdn_pymc.deep import draws as joint
from pbdn_pymc.deep.declaration import starting_point
from pbdn_pymc.deep.joint import joint_model

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.lognormal(size=200), RNG.random(200) < 0.1, np.full(200, 7.0)])
HEADS = [
    JointHead("normal", 2, 50.0, 9.0),
    JointHead("student_t", 2, 50.0, 9.0),
    JointHead("poisson", spread=30.0),
    JointHead("negative_binomial", spread=30.0),
    JointHead("bernoulli"),
    JointHead("categorical", 4),
]
CENSORED = [
    JointHead(name, 2, 0.0, 9.0, floor=0.0, censored=True) for name in ("normal", "student_t")
]


def made_up(head, draws=100):
    rng, inputs = np.random.default_rng(1), joint_inputs(X)
    architecture = JointPosterior((3, 2), inputs, head, None, {}, {}).architecture
    log_scale = -0.5 * architecture.wiring.power + np.tile(
        starting_point(architecture, rng)["log_scale"], (1, draws, 1)
    )
    raw = 0.3 * rng.normal(size=(1, draws, architecture.n_weights))
    own = {each.free: rng.normal(-1, 0.1, (1, draws)) for each in head.parameters.values()}
    weights = raw * architecture.spreads(log_scale)
    return JointPosterior((3, 2), inputs, head, weights, own | {"log_scale": log_scale}, {})


@pytest.mark.parametrize("head", HEADS + CENSORED, ids=lambda head: head.likelihood)
def test_the_log_likelihood_is_that_of_the_declared_model(head):
    posterior, rng = made_up(head), np.random.default_rng(2)
    exposure = rng.uniform(0.5, 2, 200) if head.spread == 30 else None
    y = posterior.outcome_draws(X, rng, exposure)[0]
    weights = rng.integers(1, 4, 200).astype(float)
    model = joint_model(posterior, X, y, weights, exposure, ["a", "b", "c"])
    declared = model.compile_logp([model["y"], model["weights"]], mode="FAST_COMPILE")
    ours = posterior.log_likelihood(X, y, exposure)[-1] @ weights
    assert declared(model.initial_point()) == pytest.approx(ours, rel=1e-9)


@pytest.mark.parametrize("head", HEADS[:4], ids=lambda head: head.likelihood)
def test_an_interval_holds_its_share_of_new_outcomes(head):
    posterior = made_up(head)
    y = posterior.outcome_draws(X, np.random.default_rng(3))
    low, high = posterior.outcome_interval(X, 0.8).T
    assert ((low < y) & (y < high)).mean() < 0.82
    assert ((low <= y) & (y <= high)).mean() > 0.78


@pytest.mark.parametrize("head", CENSORED, ids=lambda head: head.likelihood)
def test_a_censored_prediction_is_the_mean_of_new_outcomes(head):
    posterior, rng = made_up(head), np.random.default_rng(4)
    y = np.concatenate([posterior.outcome_draws(X, rng) for _ in range(20)])
    assert 0.2 < np.mean(y == 0) < 0.8
    assert posterior.mean(X).mean() == pytest.approx(y.mean(), rel=0.02)


def test_an_interval_of_few_draws_is_not_too_narrow():
    draws = np.random.default_rng(0).normal(size=(20_000, 41))
    low, high = central(draws[:, 1:], 0.9).T
    assert ((low < draws[:, 0]) & (draws[:, 0] < high)).mean() == pytest.approx(0.9, abs=0.008)


@pytest.mark.parametrize("head", HEADS[::2], ids=lambda head: head.likelihood)
def test_bulk_prediction_agrees_with_the_mean_of_the_draws(head, monkeypatch):
    posterior = made_up(head)
    exact = posterior.response_draws(X).mean(axis=0)
    monkeypatch.setattr(joint, "BULK", 0)
    np.testing.assert_allclose(posterior.mean(X), exact, rtol=1e-5)


def test_inputs_tame_a_tail_keep_a_flag_small_and_ignore_a_constant():
    inputs = joint_inputs(X)
    read = inputs.apply(X + [0, 0, 5])
    assert read[:, 0].std() == pytest.approx(1) and read[:, 0].max() < 5
    assert np.ptp(read[:, 1]) == pytest.approx(1.5)
    assert (read[:, 2] == 0).all()
    assert set(inputs.ramp_feature) == {0}
    np.testing.assert_allclose(read.mean(axis=0), 0, atol=1e-12)
