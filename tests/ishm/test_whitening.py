import numpy as np
from numpy.testing import assert_allclose

from pbdn_pymc.ishm.whitening import random_directions


def test_starts_reach_a_direction_that_hardly_varies_and_none_that_is_constant():
    rng = np.random.default_rng(0)
    common, faint = rng.normal(size=(2, 500))
    X = np.column_stack([common, common + 0.15 * faint, np.zeros(500)])
    directions = random_directions(X - X.mean(axis=0), 400, rng)
    margins = X @ directions.T
    assert_allclose(margins.std(axis=0), 1)
    assert_allclose(directions[:, 2], 0)
    assert 0.4 < np.mean(np.corrcoef(faint, margins.T)[0, 1:] ** 2) < 0.6
