"""The metric knows every direction in which the inputs vary."""

import numpy as np
import pytest

from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.kernels.passes import make_tiles
from pbdn_pymc.deep.metric import Metric


def test_two_columns_that_differ_in_a_few_rows_of_a_long_table_are_told_apart():
    X = np.random.default_rng(0).normal(size=(30_000, 1)).repeat(2, axis=1)
    X[[1, 7919, 20_011], 1] += 5.0
    architecture = Architecture(2, (2,), 1)
    metric = Metric(architecture.wiring, make_tiles(X, architecture.n_nodes), np.ones((len(X), 1)))
    along = np.array([0, -1, 1]) @ metric.root
    assert along @ along == pytest.approx(np.mean((X[:, 1] - X[:, 0]) ** 2), rel=0.01)
