import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.results.subtypes.small_layer import bounds
from pbdn_pymc.stacking.layers import forward

thresholds = st.floats(1e-6, 1 - 1e-6)
log_weights = st.lists(st.floats(-30, 8), min_size=1, max_size=6)
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def violations(machine, X, threshold):
    return (machine.margins(X) > bounds(machine.r, threshold)).sum(axis=1)


@quick
@given(log_weights, thresholds, st.floats(0.01, 100), st.integers(0, 2**32))
def test_a_row_that_breaks_an_inequality_is_above_the_threshold(log_r, threshold, scale, seed):
    rng = np.random.default_rng(seed)
    machine = Machine(np.exp(log_r), scale * rng.normal(size=(len(log_r), 4)))
    X = rng.normal(size=(200, 3))
    p, inside = probability(machine.rate(X)), violations(machine, X, threshold) == 0
    assert (p[~inside] > threshold).all()
    assert (p[inside] <= (1 + 1e-9) * (1 - (1 - threshold) ** len(log_r))).all()


@quick
@given(st.floats(-30, 8), thresholds)
def test_one_hyperplane_reaches_the_threshold_exactly_at_its_bound(log_r, threshold):
    machine = Machine(np.exp([log_r]), np.array([[0.0, 1.0]]))
    assert_allclose(probability(machine.rate(bounds(machine.r, threshold)[:, None])), threshold)


def test_the_converse_fails():
    machine, X = Machine(np.ones(2), np.array([[-0.1, 0.0], [-0.1, 0.0]])), np.zeros((1, 1))
    assert violations(machine, X, 0.5) == 0 and probability(machine.rate(X)) > 0.5


@pytest.mark.parametrize("layer", [0, 1])
def test_the_table_of_inequalities_gives_the_counts_in_the_users_units(moons, layer):
    model, X, _ = moons
    table, counts = model.polytope(0.3, layer), model.violations(X, 0.3, layer)
    levels = forward(model.network_.layers[:layer], X.to_numpy())
    inputs = pd.DataFrame(np.hstack(levels), columns=table.columns[:-1])
    assert list(inputs.columns[:2]) == ["income", "dose"]
    for label in model.classes_:
        side = table.loc[label]
        broken = (inputs @ side[inputs.columns].T > side["bound"]).sum(axis=1)
        assert_array_equal(broken, counts[label])
        assert 0 < np.count_nonzero(broken) < len(X)
        assert model.side_probabilities(X, layer)[label][counts[label] > 0].min() > 0.3


@pytest.mark.parametrize("threshold", [0, 1, np.nan, "half"])
def test_a_threshold_must_be_a_probability(moons, threshold):
    model, X, _ = moons
    with pytest.raises(ValueError, match="threshold must be"):
        model.polytope(threshold)
    with pytest.raises(ValueError, match="threshold must be"):
        model.violations(X, threshold)
