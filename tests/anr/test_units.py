"""Adding units and taking them back."""

import copy

import numpy as np
import pytest

from pbdn_pymc.anr.descent import LayerDescent
from pbdn_pymc.anr.rows import Batch
from pbdn_pymc.anr.units import paying_units, random_layers, random_units

SHAPE, ONES = (6, 5, 2), np.ones(300)


def random_slopes(layers, rng):
    return [rng.standard_normal(array.shape, np.float32) for array in layers.arrays]


def corner(array, like):
    return array[tuple(slice(size) for size in like.shape)]


@pytest.mark.parametrize("index", range(4), ids=["filters", "last filters", "dense", "last dense"])
def test_growing_leaves_the_function_and_the_optimiser_intact(index):
    rng = np.random.default_rng(0)
    images = rng.standard_normal((20, *SHAPE), np.float32)
    adam = LayerDescent.at(random_layers(SHAPE, (3, 4, 8, 6, 2), 2, rng))
    for _ in range(3):
        adam.step(random_slopes(adam.layers, rng), 0.01)
    old = copy.deepcopy(adam)

    adam.add_units(index, *random_units((*adam.layers.weights[index].shape[:-1], 2), rng))

    assert np.subtract(adam.layers.widths, old.layers.widths).tolist() == list(2 * np.eye(4)[index])
    assert old.layers.forward(images).std(axis=0).min() > 0.01
    np.testing.assert_allclose(adam.layers.forward(images), old.layers.forward(images), atol=1e-6)
    assert adam.steps == old.steps
    for part in ("first", "second"):
        for new, was in zip(getattr(adam, part).arrays, getattr(old, part).arrays, strict=True):
            np.testing.assert_array_equal(corner(new, was), was)
            assert np.count_nonzero(new) == was.size


def test_adam_matches_the_textbook_update():
    rng = np.random.default_rng(0)
    adam = LayerDescent.at(random_layers((3,), (4, 1), 0, rng))
    value, first, second = adam.layers.weights[0].astype(float), 0, 0
    for step in range(1, 6):
        slopes = random_slopes(adam.layers, rng)
        adam.step(slopes, 0.01)
        first, second = 0.9 * first + 0.1 * slopes[0], 0.99 * second + 0.01 * slopes[0] ** 2
        value -= 0.01 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.99**step))
    np.testing.assert_allclose(adam.layers.weights[0], value, atol=1e-5)


@pytest.fixture
def redundant():
    """A network that fits its rows exactly, in which unit 4 copies unit 0 and unit 5 is unheard."""
    rng = np.random.default_rng(0)
    layers = random_layers((3,), (6, 1), 0, rng)
    layers.weights[0][:, 4], layers.biases[0][:] = layers.weights[0][:, 0], 0
    layers.weights[1][:, 0] = 1, 1, -1, 1, 0.5, 0
    X = rng.standard_normal((300, 3), np.float32)
    return layers, X, layers.forward(X)[:, 0]


def test_a_copy_and_an_unheard_unit_are_taken_back_at_no_loss(redundant):
    layers, X, y = redundant
    kept, fewer, loss = paying_units(
        layers, 0, Batch(layers.forward(X, 0, 1), y, ONES), 0.0, 1e-6, 0.0
    )
    assert kept.tolist() == [0, 1, 2, 3]
    assert fewer.widths == (4,)
    assert np.mean((fewer.forward(X)[:, 0] - y) ** 2) < 1e-9
    assert loss < 1e-9


@pytest.mark.parametrize("price", [1e-3, 0.03, 0.3, 100])
def test_taking_back_lowers_the_objective_and_leaves_a_unit(redundant, price):
    layers, X, y = redundant
    kept, fewer, loss = paying_units(
        layers, 0, Batch(layers.forward(X, 0, 1), y, ONES), 0.0, price, 0.0
    )
    assert loss == pytest.approx(np.mean((fewer.forward(X)[:, 0] - y) ** 2), abs=1e-6)
    assert price <= loss + price * len(kept) < price * 6
