"""The convolution and its gradients, against SciPy's correlation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, special

import pbdn_pymc as pb
from pbdn_pymc.anr.gradient import compiled_gradient
from pbdn_pymc.anr.rows import shifted
from pbdn_pymc.anr.units import random_layers


def reference_layer(image, filters, biases):
    height, width, channels = image.shape
    result = np.empty(((height + 1) // 2, (width + 1) // 2, len(biases)))
    for unit, bias in enumerate(biases):
        plane = bias + sum(
            signal.correlate2d(image[..., c], filters[..., c, unit], mode="same")
            for c in range(channels)
        )
        for y, x in np.ndindex(result.shape[:2]):
            result[y, x, unit] = max(0, plane[2 * y : 2 * y + 2, 2 * x : 2 * x + 2].max())
    return result


def reference_logits(images, layers):
    for filters, biases in zip(layers.weights[:2], layers.biases[:2], strict=True):
        images = np.array([reference_layer(image, filters, biases) for image in images])
    return np.tensordot(images, layers.weights[2], 3) + layers.biases[2]


def problem(shape):
    rng = np.random.default_rng(0)
    images = rng.normal(size=(4, *shape)).astype(np.float32)
    return images, rng.integers(3, size=4, dtype=np.int32), random_layers(shape, (5, 4, 3), 2, rng)


@pytest.mark.parametrize("shape", [(8, 8, 1), (7, 5, 2), (3, 6, 5)])
def test_forward_pass_matches_the_reference(shape):
    images, _, layers = problem(shape)
    np.testing.assert_allclose(layers.forward(images), reference_logits(images, layers), atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 8, 1), (7, 5, 2)])
@pytest.mark.slow
def test_compiled_gradient_matches_differences_of_the_reference(shape):
    images, codes, layers = problem(shape)
    n_rows, scale, step, weights = 40, 0.5, 1e-6, np.array([0.2, 1, 0.5, 2.3], np.float32)
    numbers = (np.array(number, np.float32) for number in (n_rows, 0.5, scale))
    slopes = compiled_gradient(2, 0, True)(images, codes, weights, *numbers, *layers.arrays)

    def objective(index, change):
        arrays = [array.astype(float) for array in layers.arrays]
        arrays[index] += change
        logits = reference_logits(images, replace(layers, weights=arrays[:3], biases=arrays[3:]))
        loss = -special.log_softmax(logits, axis=1)[np.arange(4), codes] @ weights / 4
        return loss + sum((array**2).sum() for array in arrays) / (2 * scale**2 * n_rows)

    for index, slope in enumerate(slopes):
        direction = np.random.default_rng(index).normal(size=slope.shape)
        rise = objective(index, step * direction) - objective(index, -step * direction)
        assert slope.dtype == np.float32
        assert (slope * direction).sum() == pytest.approx(rise / (2 * step), rel=1e-3, abs=1e-5)


@pytest.mark.slow
def test_filters_grow_to_tell_strokes_apart():
    rng = np.random.default_rng(0)
    images, y = rng.normal(0, 0.2, size=(500, 8, 8)), rng.integers(4, size=500)
    strokes = [([1, 1, 1], [0, 1, 2]), ([0, 1, 2], [1, 1, 1]), ([0, 1, 2],) * 2]
    strokes.append(([0, 1, 2], [2, 1, 0]))
    for image, label in zip(images, y, strict=True):
        image[tuple(np.array(strokes[label]) + rng.integers(6, size=(2, 1)))] += 1
    X = images.reshape(500, -1)
    model = pb.ANRClassifier(
        (), filters=(2, 2), image_shape=(8, 8, 1), gamma=2e-3, weight_scale=1, epochs=150
    )
    model.set_params(random_state=0).fit(X[:400], y[:400])

    assert min(model.widths_) > 2
    assert model.score(X[400:], y[400:]) > 0.85
    declared = model.pymc_model(X, y)
    logp = declared.compile_logp(declared["y"], sum=False, mode="FAST_COMPILE")
    point = declared.initial_point()
    expected = model.predict_proba(X)[np.arange(500), y]
    np.testing.assert_allclose(np.exp(logp(point)[0]), expected, atol=1e-4)


def test_shifts_move_all_channels_together_and_reach_every_offset():
    images = np.zeros((200, 7, 6, 2), np.float32)
    images[:, 3, 2] = 1, 2
    moved = shifted(images, 1, np.random.default_rng(0))
    rows, down, across = np.nonzero(moved[..., 0])

    assert rows.tolist() == list(range(200))
    assert set(zip(down - 2, across - 1, strict=True)) == set(np.ndindex(3, 3))
    np.testing.assert_array_equal(moved[..., 1], 2 * moved[..., 0])
