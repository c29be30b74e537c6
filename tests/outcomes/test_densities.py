"""The densities that no library restates, against calculations made another way."""

import numpy as np
import pytest
from scipy import special, stats

from pbdn_pymc.outcomes.gamma import Gamma
from pbdn_pymc.outcomes.ordered import Ordered
from pbdn_pymc.outcomes.registry import family_for
from pbdn_pymc.outcomes.survival import Survival
from pbdn_pymc.outcomes.tweedie import Tweedie
from pbdn_pymc.results.scores import concordance
from pbdn_pymc.tables.training import Training


def one_draw(**own):
    return {name: np.array([[value]]) for name, value in own.items()}


@pytest.mark.parametrize("shape", [0.05, 0.3, 2.0, 30.0])
@pytest.mark.parametrize("dispersion", [0.01, 1.0, 100.0])
def test_the_tweedie_density_is_its_whole_series(shape, dispersion):
    grid = np.meshgrid([0.02, 1.0, 20.0], [0.1, 1.0, 6.0], [1e-4, 0.1, 1.0, 3.0, 50.0])
    rate, exposure, ratio = (each.ravel() for each in grid)
    power, mean, counts = (shape + 2) / (shape + 1), rate * exposure, np.arange(1, 6000)[:, None]
    claims = exposure * rate ** (2 - power) / (dispersion * (2 - power))
    kept = claims * np.maximum(ratio, 1) < 4000  # the sum below reaches these peaks
    sizes = stats.gamma.logpdf(ratio * mean, counts * shape, scale=mean / claims / shape)
    whole = special.logsumexp(stats.poisson.logpmf(counts, claims) + sizes, axis=0)

    given = np.log(rate)[None, None], one_draw(dispersion=dispersion, claim_shape=shape)
    paid, unpaid = (
        Tweedie().log_density(*given, y, {"exposure": exposure})[0]
        for y in (ratio * mean, 0 * mean)
    )
    np.testing.assert_allclose(paid[kept], whole[kept], atol=1e-3)
    np.testing.assert_allclose(unpaid, -claims)


def test_a_gamma_total_adds_up_over_its_exposure():
    y, exposure = np.array([1e-3, 5.0, 900.0]), np.array([1.0, 2.0, 8.0])
    given = np.zeros((1, 1, 3)), one_draw(shape=3.0), y, {"exposure": exposure}
    found = Gamma(spread=6.0, usual_exposure=2.0).log_density(*given)[0]
    np.testing.assert_allclose(found, stats.gamma.logpdf(y, 1.5 * exposure, scale=4.0))


def test_ordered_classes_take_the_stretches_of_their_ranks():
    given = np.array([[[0.4]], [[0.0]]]), one_draw(width_1=1.0, width_2=2.0)
    by_rank = np.diff([0, *special.expit(np.array([-1.0, 0, 2]) - 0.4), 1])
    found = Ordered(ranks=(2, 0, 3, 1)).mean(*given).ravel()
    np.testing.assert_allclose(found, by_rank[[2, 0, 3, 1]])


def test_survival_by_hand():
    starts, rates = np.array([0.0, 1, 3]), np.array([0.1, 0.2, 0.4])
    family, own = (
        Survival(1, starts, rates, np.eye(3), np.ones((3, 1)), 5.0),
        {"baseline": rates[None]},
    )
    f = np.full((1, 1, 5), np.log(2))  # so the hazards are 0.2, 0.4 and 0.8
    time = np.array([0.5, 1.0, 4.0, 4.0, 4.0])
    extras = {"event": np.array([1.0, 1, 1, 0, 1]), "entry": np.array([0.0, 0, 0, 0, 2])}
    expected = np.log([0.2, 0.2, 0.8, 1, 0.8]) - [0.1, 0.2, 1.8, 1.8, 1.2]
    np.testing.assert_allclose(family.log_density(f, own, time, extras)[0], expected)
    np.testing.assert_allclose(family.survival(f, own, time)[2], np.exp(-1.8))
    np.testing.assert_allclose(family.survival(f, own, time, np.full(5, 2.0))[2], np.exp(-1.2))
    np.testing.assert_allclose(family.time_until(f, own, 1.8), 4.0)
    area = -np.expm1(-0.2) / 0.2 - np.exp(-0.2) * np.expm1(-0.4) / 0.4
    np.testing.assert_allclose(family.restricted_mean(f, own, 2.0), area)


def test_a_tied_time_has_a_probability_by_hand():
    starts, rates = np.array([0.0, 0, 2, 2]), np.array([0.3, 0.1, 0.5, 0.1])  # masses at 0 and 2
    family = Survival(1, starts, rates, np.ones((4, 1)), np.ones((1, 1)), 5.0)
    f, own, time = np.zeros((1, 1, 4)), {"baseline": rates[None]}, np.array([0.0, 2, 2, 3])
    found = np.exp(family.log_density(f, own, time, {"event": np.array([1.0, 1, 0, 1])})[0])
    alive = np.exp([-0.3, -0.5, -1.0, -1.1])  # after 0, before 2, after 2, and at 3
    np.testing.assert_allclose(found, [1 - alive[0], alive[1] - alive[2], alive[2], 0.1 * alive[3]])
    np.testing.assert_allclose(family.survival(f, own, time)[:, 0, 0], alive[[0, 2, 2, 3]])
    np.testing.assert_array_equal(
        family.time_until(f, own, np.array([0.1, 0.29, 0.6, 0.9])), [[0, 0, 2, 2]]
    )


def test_concordance_counts_pairs_with_ties_entry_and_weights():
    rng = np.random.default_rng(0)
    risk, entry, length, event, weights = rng.integers([0, 0, 1, 0, 1], [5, 4, 6, 2, 4], (60, 5)).T
    time = entry + length
    right, counts = zip(
        *(
            ((risk[i] > risk[j]) + (risk[i] == risk[j]) / 2, weights[i] * weights[j])
            for i in np.flatnonzero(event)
            for j in np.flatnonzero(entry < time[i])
            if time[j] > time[i] or (time[j] == time[i] and not event[j])
        ),
        strict=True,
    )
    found = concordance(risk, time, {"event": event, "entry": entry}, weights)
    assert found == pytest.approx(np.average(right, weights=counts))


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("negative_binomial", lambda x, rng: rng.poisson(np.exp(x))),
        ("negative_binomial", lambda x, rng: rng.poisson(np.exp(x / 2 + 8))),
        ("gamma", lambda x, rng: rng.gamma(2, np.exp(x))),
        ("tweedie", lambda x, rng: rng.gamma(rng.poisson(np.exp(x)))),
        ("tweedie", lambda x, rng: rng.gamma(2 * rng.poisson(np.exp(x)), 500).round()),
    ],
)
def test_the_likelihood_that_auto_chooses_with_an_exposure(name, outcome):
    rng, ones = np.random.default_rng(0), np.ones(600)
    X, extras = rng.normal(size=(600, 2)), {"exposure": ones}
    y = outcome(X[:, 0], rng).astype(float)
    assert family_for(Training(X, y, ones, np.arange(600), extras)).name == name
