"""Fitting all the weights of a network to given predictions."""

from dataclasses import replace

import numpy as np
import pytest

from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.stacking.head_losses import CrossEntropy, Deviance
from pbdn_pymc.stacking.heads import Linear, NoisyOr
from pbdn_pymc.stacking.layers import Layer
from pbdn_pymc.stacking.refitting import Objective, project_machine, refit
from pbdn_pymc.stacking.stack import Network

X = np.random.default_rng(0).normal(size=(400, 2)) * [10, 0.1] + [500, 0]
WEIGHTS = np.random.default_rng(1).uniform(0.5, 1.5, 400)
HEADS = {
    "two classes": NoisyOr(np.linspace(0.2, 0.5, 4), np.array([1, 3]), 0.3),
    "three classes": NoisyOr(np.linspace(0.2, 0.5, 4), np.array([1, 2, 1])),
    "quantity": Linear(np.linspace(-1e6, 2e6, 4), 1e6),
    "log link": Linear(np.linspace(-0.4, 0.3, 4), 1.0, log_link=True, knee=1.2),
}


def network(head, noise=0.0):
    """Three layers of four units, so that one skip reads the features and one a hidden level."""
    rng, other = np.random.default_rng(2), np.random.default_rng(3)
    layers = []
    for features, units in [(2, 0), (2, 4), (0, 8)]:
        mean = np.append([500, 0][:features], np.ones(units))
        scaling = Scaling(mean, np.append([10, 0.1][:features], np.full(units, 2.0)))
        shape = (4, 1 + features + units)
        layers.append(Layer(scaling, rng.normal(size=shape) + noise * other.normal(size=shape)))
    return Network(tuple(layers), tuple(replace(head) for _ in layers))


@pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)
def test_the_gradient_is_the_slope_of_the_loss(head):
    start, target, weights = network(head, 0.3), network(head).mean(X), WEIGHTS[:, None]
    loss = (
        CrossEntropy(head, target, weights, sides=0.3, pooled=1.0, claims=weights * [1, 2, 3, 4])
        if isinstance(head, NoisyOr)
        else Deviance(head, target, weights / target.var(), np.ones(4))
    )
    objective = Objective(start.layers, [loss] * 3, X)
    arrays = [layer.beta for layer in start.layers] + [loss.vector()] * 3
    for index, gradient in enumerate(objective(arrays)[1]):
        step = (
            1e-6
            * np.abs(arrays[index]).max()
            * np.random.default_rng(4).normal(size=gradient.shape)
        )
        up, down = (
            objective([*arrays[:index], arrays[index] + each, *arrays[index + 1 :]])[0]
            for each in (step, -step)
        )
        assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=1e-3)


@pytest.mark.parametrize("head", HEADS.values(), ids=HEADS)
def test_a_disturbed_network_returns_to_the_predictions_of_the_original(head):
    start, target = network(head, 0.3), network(head).mean(X)
    before, after = (
        np.abs(each.mean(X) - target).mean() for each in (start, refit(start, X, target, WEIGHTS))
    )
    assert after < before / 5


def test_a_machine_drops_the_hyperplanes_that_the_target_does_not_need():
    rows = np.random.default_rng(0).normal(size=(400, 2))
    truth = Machine(np.ones(2), np.array([[-2.0, 3.0, 0.0], [-2.0, 0.0, 3.0]]))
    start = Machine(np.full(4, 0.5), np.tile(truth.beta, (2, 1)) + 0.3 * rows[:6].reshape(4, 3))
    target = probability(truth.rate(rows))
    found = project_machine(start, rows, target, WEIGHTS)
    assert len(found.r) == 2
    assert np.abs(probability(found.rate(rows)) - target).mean() < 0.01
