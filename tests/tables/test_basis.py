"""What the joint network reads."""

import numpy as np
import pytest

from pbdn_pymc.tables.basis import basis_of
from pbdn_pymc.tables.encoding import TableEncoder

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.lognormal(size=200), RNG.random(200) < 0.1, np.full(200, 7.0)])


def test_inputs_tame_a_tail_keep_a_flag_small_and_ignore_a_constant():
    basis = basis_of(X, TableEncoder.for_array(3), fine=False)
    read = basis.apply(X + [0, 0, 5])
    assert read[:, 0].std() == pytest.approx(1) and read[:, 0].max() < 5
    assert np.ptp(read[:, 1]) == pytest.approx(1.5)
    assert (read[:, 2] == 0).all()
    assert set(basis.ramp_feature) == {0}
    np.testing.assert_allclose(read.mean(axis=0), 0, atol=1e-12)
