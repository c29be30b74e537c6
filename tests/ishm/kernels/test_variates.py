"""Each variate against its exact moments, mass function or Laplace transform."""

import numpy as np
import pytest
from numba import njit
from scipy import special, stats

from pbdn_pymc.backend.rng_pointer import generator, handle_of
from pbdn_pymc.ishm.kernels import polya_gamma, variates

DRAWS = 100_000
LIMIT = 4.5  # standard errors


@njit
def repeat(variate, rng, count, a, b):
    return np.array([variate(rng, a, b) for _ in range(count)])


def exact_draws(h, z, count=DRAWS):
    out = np.empty(count)
    rng = np.random.default_rng(0)
    polya_gamma.fill_polya_gamma(rng, np.full(count, h), np.full(count, z), out)
    return out


def score(values, expected):
    return abs(values.mean() - expected) / stats.sem(values)


def polya_gamma_scores(draws, h, z):
    """Standard errors from the exact mean, variance and Laplace transform at three points."""
    mean = h * np.tanh(z / 2) / (2 * z) if z else h / 4
    variance = h * (2 * np.tanh(z / 2) - z / np.cosh(z / 2) ** 2) / (4 * z**3) if z else h / 24
    scores = [score(draws, mean), score((draws - mean) ** 2, variance)]
    for t in np.array([0.3, 1.0, 3.0]) / mean:
        root = np.sqrt(z * z / 4 + t / 2)
        transform = np.exp(h * (np.logaddexp(z / 2, -z / 2) - np.logaddexp(root, -root)))
        scores.append(score(np.exp(-t * draws), transform))
    return scores


@pytest.mark.parametrize("z", [0.0, 0.5, -3.0, 20.0, 180.0, -700.0])
@pytest.mark.parametrize("h", [0.01, 0.3, 1.0, 8.0, 50.0])
def test_polya_gamma_is_exact(h, z):
    assert max(polya_gamma_scores(exact_draws(h, z), h, z)) < LIMIT


@pytest.mark.parametrize("h", [1e-4, 1e-12, 1e-100])
def test_polya_gamma_is_exact_at_tiny_shapes(h):
    """Moments hang on draws too rare to see, but t of order 1 / h² probes the typical ones."""
    draws, z = exact_draws(h, 2.0), 2.0
    for t in np.array([0.2, 2.0, 8.0]) / h**2:
        root = np.sqrt(z * z / 4 + t / 2)
        transform = np.exp(h * (np.logaddexp(z / 2, -z / 2) - root))
        assert score(np.exp(-t * draws), transform) < LIMIT


@pytest.mark.parametrize("h", [0.0, 1e-300])
def test_polya_gamma_vanishes_with_its_shape(h):
    assert (exact_draws(h, 500.0, 1000) == 0).all()


def test_a_gamma_with_the_right_mean_and_variance_is_rejected():
    h = 0.3
    impostor = np.random.default_rng(0).gamma(1.5 * h, 1 / 6, DRAWS)
    scores = polya_gamma_scores(impostor, h, 0.0)
    assert max(scores[:2]) < LIMIT < max(scores[2:])


def test_the_envelope_bounds_the_jump_density():
    x = np.geomspace(1e-6, 50, 4000)
    ratio = np.array([polya_gamma.excess(each) for each in x]) / x
    assert ratio.min() > 0 and ratio.max() < polya_gamma.ENVELOPE
    assert (ratio[x < 0.15] >= np.pi**2 / 2).all()


@pytest.mark.parametrize("z", [0.0, 0.005, 4.0, -300.0])
@pytest.mark.parametrize("h", [8.5, 1e6])
def test_the_series_for_large_shapes_matches(h, z):
    draws = repeat(polya_gamma.polya_gamma_series, np.random.default_rng(0), DRAWS, h, z)
    assert max(polya_gamma_scores(draws, h, z)) < LIMIT


@pytest.mark.parametrize(("customers", "concentration"), [(2, 1.0), (12, 0.05), (60, 3.0)])
def test_table_counts_have_the_exact_mass_function(customers, concentration):
    mass = np.ones(1)
    for opens in concentration / (concentration + np.arange(customers)):
        mass = np.convolve(mass, [1 - opens, opens])
    draws = repeat(variates.crt, np.random.default_rng(0), DRAWS, float(customers), concentration)
    seen = np.bincount(draws.astype(int), minlength=len(mass))
    assert (np.abs(seen - DRAWS * mass) <= LIMIT * np.sqrt(DRAWS * mass) + (mass > 0)).all()


@pytest.mark.parametrize("p", [0.0, 1e-9, 0.02, 0.5, 0.93, 1.0])
@pytest.mark.parametrize("trials", [1, 30, 1000, 10**12])
def test_binomial_draws_have_the_exact_distribution(trials, p):
    draws = repeat(variates.binomial, np.random.default_rng(0), 20_000, float(trials), p)
    assert is_drawn_from(draws, stats.binom(trials, p))


@pytest.mark.parametrize("mean", [0.0, 0.3, 9.0, 11.0, 400.0, 1e12])
def test_poisson_draws_have_the_exact_distribution(mean):
    draws = repeat(poisson_of, np.random.default_rng(0), 20_000, mean, 0.0)
    assert is_drawn_from(draws, stats.poisson(mean))
    assert not is_drawn_from(draws, stats.poisson(mean + 0.1 * np.sqrt(mean + 0.1)))


@njit
def poisson_of(rng, mean, unused):
    return variates.poisson(rng, mean)


def is_drawn_from(draws, law):
    """A uniform point within each draw's step of the distribution function is uniform."""
    low, high = law.cdf(draws - 1), law.cdf(draws)
    return stats.kstest(np.random.default_rng(1).uniform(low, high), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("rate", [1e-3, 2.0, 500.0])
@pytest.mark.parametrize("count", [3.0, 1e4, 1e9])
def test_a_sum_of_first_event_times_has_the_exact_moments(rate, count):
    draws = repeat(variates.first_event_times, np.random.default_rng(0), 4000, rate, count)
    mean, variance = stats.truncexpon(rate, scale=1 / rate).stats()
    standard = (draws - count * mean) / np.sqrt(count * variance)
    assert score(standard, 0) < LIMIT and score(standard**2, 1) < LIMIT


def test_table_counts_at_the_extremes():
    rng = np.random.default_rng(0)
    many = repeat(variates.crt, rng, 20_000, 1e15, 0.5)
    assert score(many, 0.5 * (special.digamma(1e15) - special.digamma(0.5))) < LIMIT
    assert variates.crt(rng, 0.0, 1.0) == 0
    assert variates.crt(rng, 1e6, 1e-300) == 1
    assert variates.crt(rng, 50.0, 1e15) == 50


@pytest.mark.parametrize("shape", [1e-100, 1e-4, 0.5, 40.0])
def test_log_gamma_has_the_exact_moments(shape):
    draws = repeat(variates.log_gamma, np.random.default_rng(0), DRAWS, shape, 3.0)
    standard = (draws - special.digamma(shape) + np.log(3.0)) / special.polygamma(1, shape) ** 0.5
    assert score(standard, 0) < LIMIT and score(standard**2, 1) < LIMIT


@pytest.mark.parametrize("rate", [1e-130, 1e-8, 0.7, 30.0, 1e12])
def test_the_first_event_time_inverts_its_distribution(rate):
    u = np.linspace(0.001, 0.999, 50)
    times = np.array([variates.first_event_time(rate, each) for each in u])
    np.testing.assert_allclose(np.expm1(-rate * times) / np.expm1(-rate), u, rtol=1e-12)


def test_a_stream_gives_independent_uniforms_and_normals():
    stream = np.uint64(variates.new_stream(np.random.default_rng(0)))
    u = np.array([variates.uniform_at(stream, i) for i in range(40_000)])
    assert stats.kstest(u, "uniform").pvalue > 1e-3
    assert score((u[1:] - 0.5) * (u[:-1] - 0.5), 0) < LIMIT
    squares = [variates.squared_normal(*pair) for pair in u.reshape(-1, 2)]
    assert stats.kstest(squares, stats.chi2(1).cdf).pvalue > 1e-3


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.Philox])
def test_a_handle_advances_its_generator(bits):
    draw = njit(lambda handle: generator(handle).standard_normal())
    ours, reference = np.random.Generator(bits(0)), np.random.Generator(bits(0))
    assert [draw(handle_of(ours)), ours.standard_normal()] == list(reference.standard_normal(2))
