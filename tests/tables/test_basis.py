"""What the joint network reads."""

import numpy as np
import pytest

from pbdn_pymc.tables.basis import basis_of
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.quantiles import knots_of

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.lognormal(size=200), RNG.random(200) < 0.1, np.full(200, 7.0)])


def test_inputs_tame_a_tail_keep_a_flag_small_and_ignore_a_constant():
    basis = basis_of(X, TableEncoder.for_array(3), fine=False)
    read = basis.apply(X + [0, 0, 5])
    assert read[:, 0].std() == pytest.approx(1, abs=1 / 32) and read[:, 0].max() < 5
    assert np.ptp(read[:, 1]) == pytest.approx(1.5)
    assert (read[:, 2] == 0).all()
    assert set(basis.ramp_feature) == {0}
    np.testing.assert_allclose(read.mean(axis=0), 0, atol=1 / 16)


@pytest.mark.parametrize("tied", [0.0, 3.0, 50.0], ids=["lowest", "middle", "highest"])
def test_a_tied_value_takes_one_interval_and_leaves_the_other_knots_to_the_rest(tied):
    others = np.random.default_rng(1).lognormal(1, 1, 150).clip(max=49)
    knots = knots_of(np.append(np.full(850, tied), others), 6)
    assert len(knots) >= 6 and tied in knots
    assert np.histogram(others, knots)[0].max() <= 150 / 5 + 5


def test_knots_without_ties_are_quantiles():
    values = np.random.default_rng(2).random(2000)
    np.testing.assert_allclose(
        knots_of(values, 4), np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), atol=0.003
    )
