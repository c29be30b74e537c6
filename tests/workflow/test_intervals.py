import numpy as np
from numpy.testing import assert_allclose

from pbdn_pymc.network.layers import Layer, Side
from pbdn_pymc.network.machine import Machine
from pbdn_pymc.network.prediction import intervals
from pbdn_pymc.network.rows import Scaling
from pbdn_pymc.network.stack import Stack


def interval_of(*own):
    """Return the 90% intervals of logistic sides that give these probabilities everywhere."""
    sides = [Side(Machine(np.ones(1), np.array([[np.log(p / (1 - p)), 0.0]]))) for p in own]
    stack = Stack((Layer(Scaling(np.zeros(1), np.ones(1)), tuple(sides)),), depth=1)
    return intervals([stack], np.zeros((1, 1)), 0.9)[0]


def test_sides_that_agree_leave_no_width():
    assert_allclose(interval_of(0.2, 0.3, 0.5), [[0.2, 0.2], [0.3, 0.3], [0.5, 0.5]])


def test_an_interval_spans_a_classs_own_side_and_what_the_others_leave():
    assert_allclose(interval_of(0.2, 0.6), [[0.2, 0.4], [0.6, 0.8]])
    assert_allclose(interval_of(0.1, 0.5, 0.6), [[0.0, 0.1], [0.3, 0.5], [0.4, 0.6]])
