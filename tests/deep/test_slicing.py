"""The slice step against exact answers, on any scale."""

import numpy as np
import pytest
from scipy import stats

from pbdn_pymc.deep import slicing
from pbdn_pymc.deep.slicing import slice_sample

LIMIT = 4.0  # standard errors


@pytest.mark.parametrize(("mean", "sd"), [(500, 3), (0, 1e-15), (-1e30, 1e25), (0, 1e6)])
def test_a_normal_is_found_and_sampled_on_any_scale(mean, sd):
    rng, draws = np.random.default_rng(0), [0.0]
    for _ in range(1600):
        draws.append(slice_sample(lambda x: -(((x - mean) / sd) ** 2) / 2, draws[-1], rng))
    assert stats.kstest(draws[100::5], stats.norm(mean, sd).cdf).pvalue > 0.001


def two_islands_score():
    """Take a step from exact draws of a flat density on a narrow island and a wide one."""
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 10, 20_000)
    starts += 1.5 * (starts > 1)

    def density(x):
        return 0.0 if 0 < x < 1 or 2.5 < x < 11.5 else -np.inf

    ends = np.array([slice_sample(density, x, rng) for x in starts])
    crossed = (ends < 1).astype(int) - (starts < 1)
    assert np.count_nonzero(crossed) > 100
    return abs(crossed.mean() / stats.sem(crossed))


def test_the_step_keeps_the_shares_of_two_islands():
    assert two_islands_score() < LIMIT


def test_doubling_without_the_check_of_reversibility_is_rejected(monkeypatch):
    monkeypatch.setattr(slicing, "_leads_back", lambda *_: True)
    assert two_islands_score() > LIMIT


@pytest.mark.parametrize("value", [np.nan, -np.inf, 0.0])
def test_a_density_with_no_scale_still_ends(value):
    assert np.isfinite(slice_sample(lambda x: value, 0.0, np.random.default_rng(0)))
