"""Intervals from posterior draws."""

import numpy as np
import pytest

from pbdn_pymc.numerics.draws import quantiles_of, tails


def test_an_interval_of_few_draws_is_not_too_narrow():
    draws = np.random.default_rng(0).normal(size=(20_000, 41))
    low, high = quantiles_of(draws[:, 1:], tails(0.9)).T
    assert ((low < draws[:, 0]) & (draws[:, 0] < high)).mean() == pytest.approx(0.9, abs=0.008)
