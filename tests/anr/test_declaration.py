"""The PyMC declaration, against formulas written out here."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pbdn_pymc as pb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 3))
NUMBERS, CODES = RNG.normal(size=12), RNG.integers(3, size=12)
GAMMA, UNITS = 0.7, 4


def point_and_outputs(n_outputs):
    rng = np.random.default_rng(1)
    shapes = {"weights_0": (3, UNITS), "weights_1": (UNITS, n_outputs)}
    shapes |= {"bias_0": (UNITS,), "bias_1": (n_outputs,)}
    point = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    hidden = np.maximum(X @ point["weights_0"] + point["bias_0"], 0)
    return point, hidden @ point["weights_1"] + point["bias_1"]


@pytest.mark.parametrize("n_classes", [None, 3])
def test_map_objective_tends_to_loss_plus_gamma_times_units(n_classes):
    point, outputs = point_and_outputs(n_classes or 1)
    if n_classes:
        y, loss = CODES, -special.log_softmax(outputs, axis=1)[np.arange(12), CODES].sum()
    else:
        y, loss = NUMBERS, ((outputs[:, 0] - NUMBERS) ** 2).sum()
    model = pb.anr_model(X, y, (UNITS,), n_classes=n_classes, gamma=GAMMA, variance=1.0)
    logp = model.compile_logp(mode="FAST_COMPILE")

    gaps = []
    for variance in (1e-3, 1e-5, 1e-7, 1e-9):
        pm.set_data({"variance": variance}, model=model)
        gaps.append(abs(-2 * variance * logp(point) - (loss + GAMMA * UNITS)))

    assert (np.diff(np.log10(gaps)) < -1).all()
    assert gaps[-1] < 1e-6


def test_density_is_poisson_widths_normal_weights_and_normal_noise():
    point, outputs = point_and_outputs(1)
    model = pb.anr_model(X, NUMBERS, (UNITS,), gamma=GAMMA, variance=0.25, weight_scale=2.0)
    expected = (
        stats.poisson.logpmf(UNITS, np.exp(-GAMMA / 0.5))
        + sum(stats.norm.logpdf(value, scale=2).sum() for value in point.values())
        + stats.norm.logpdf(NUMBERS, outputs[:, 0], 0.5).sum()
    )
    assert model.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"widths": ()}, "one or more positive integers"),
        ({"widths": (2.5,)}, "one or more positive integers"),
        ({"variance": 0}, "variance must be a positive"),
        ({"gamma": -1}, "gamma must be a positive"),
        ({"n_classes": 1}, "n_classes must be"),
        ({"n_classes": 2, "y": CODES}, "class codes from 0 to 1"),
        ({"filters": (2,)}, "height, width, channels"),
        ({"y": NUMBERS[1:]}, "each of the 12 rows"),
        ({"X": X * np.nan}, "X contains NaN"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        pb.anr_model(**{"X": X, "y": NUMBERS} | changes)
