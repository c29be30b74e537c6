"""The small network grows where it falls short of its teacher, and only there."""

import numpy as np
import pytest
from scipy.special import expit

from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.outcomes.classes import Bernoulli
from pbdn_pymc.outcomes.normal import Normal
from pbdn_pymc.stacking.growth import Limits
from pbdn_pymc.stacking.heads import NoisyOr
from pbdn_pymc.stacking.layers import Layer
from pbdn_pymc.stacking.linear_heads import headed, mimicking
from pbdn_pymc.stacking.projection import project
from pbdn_pymc.stacking.resizing import deepened, with_units
from pbdn_pymc.stacking.stack import Network
from pbdn_pymc.tables.training import Training

X, NEW = np.random.default_rng(0).normal(size=(2, 400, 3))
FREE, FIXED, CLASSES = Limits(True, 40), Limits(False, 0), Bernoulli()


def narrow(seed=0, sizes=(1, 1)):
    beta = np.random.default_rng(seed).normal(size=(sum(sizes), 4))
    head = NoisyOr(np.full(sum(sizes), 0.5), np.array(sizes))
    return Network((Layer(Scaling.of(X), beta),), (head,))


def ball(X):
    p = expit(2 * (X**2).sum(axis=1) - 5)
    return np.column_stack([1 - p, p])


def projected(teacher, limits, family=CLASSES, noise=None, seed=0):
    rows = Training(X, np.arange(len(X)) % 2, np.ones(len(X)), np.arange(len(X)), {})
    return project(narrow(seed), family, teacher, noise, rows, limits, np.random.default_rng(seed))


def missed(network, teacher):
    return np.abs(network.mean(NEW) - teacher(NEW)).mean()


def widths(network):
    return [layer.width for layer in network.layers]


@pytest.mark.parametrize("kind", ["classes", "quantity", "outputs"])
def test_deepening_reordering_and_repeating_units_change_no_prediction(kind):
    network = narrow(sizes=(2, 1))
    if kind == "quantity":
        network = headed(network, Normal.of(X[:, 0], {}), X, X[:, :1])
    elif kind == "outputs":
        network = mimicking(network.layers, X, X[:, :2], {})
    deeper = deepened(network, X)
    top = Layer(deeper.layers[1].scaling, deeper.layers[1].beta + 0.3)  # so it reads the first
    mixed = Network((deeper.layers[0], top), deeper.heads)
    repeated = with_units(mixed, [np.array([1, 0, 0, 2, 2, 2]), np.array([0, 1, 1, 2])])
    np.testing.assert_allclose(deeper.mean(NEW), network.mean(NEW), atol=1e-10)
    np.testing.assert_allclose(repeated.mean(NEW), mixed.mean(NEW), atol=1e-10)
    assert widths(repeated) == [6, 4]


def test_a_network_that_is_too_narrow_grows_until_it_follows():
    grown, kept = projected(ball, FREE), projected(ball, FIXED)
    assert widths(kept) == [2]
    assert widths(grown)[-1] > 2
    assert missed(grown, ball) < missed(kept, ball) / 4


def test_a_network_that_suffices_stays_as_small():
    assert widths(projected(narrow(seed=0).mean, FREE)) == [2]


def test_growth_keeps_to_a_given_depth_and_width():
    (width,) = widths(projected(ball, Limits(False, 8)))
    assert 2 < width <= 8


def test_a_quantity_grows_only_if_the_gap_matters_beside_the_noise():
    def bowl(X):
        return (X**2).sum(axis=1, keepdims=True) - 3

    family = Normal.of(bowl(X)[:, 0], {})
    noisy = projected(bowl, FREE, family, 1000.0)
    # From about one start in five, the first round of growth gains nothing and is dropped.
    quiet = [missed(projected(bowl, FREE, family, 0.1, seed), bowl) for seed in range(3)]
    assert widths(noisy) == [2]
    assert np.median(quiet) < missed(noisy, bowl) / 3
