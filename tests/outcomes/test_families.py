"""Every registered family's NumPy methods, against its declaration in PyMC."""

from contextlib import suppress
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.registry import FAMILIES

# Each row has one of these outputs. They reach beyond a log link's knee, and down to its floor.
OUTPUTS = np.array([-80.0, -30, -8, -2, -0.5, 0, 0.3, 1, 3, 8, 30])
ROWS, SAMPLE = len(OUTPUTS), 5000
LEVELS = np.array([0.05, 0.5, 0.9])
LIMIT = 5.0  # standard errors
TO_THE_FLOOR = -8.0  # added to the free variables, this takes each parameter near its limit
FAR = -25.0  # below this log-density, PyMC's formulas lose digits to terms like 1 - p
STABLE = pytensor.compile.get_mode("FAST_COMPILE").including("canonicalize", "stabilize")


def learned(kind, rng):
    """Return the family of the widest outcomes that it accepts, and those outcomes."""
    extras = {name: rng.uniform(0.5, 2, ROWS) for name in kind.extras}
    if "event" in extras:  # a draw is an event, and it comes after the entry
        extras = {"event": np.ones(ROWS), "entry": extras["entry"] / 2}
        many = {name: np.tile(values, 5) for name, values in extras.items()}
        times = rng.uniform(1, 7, 5 * ROWS)
        times[::5] = 3.0  # a point mass
        return kind.of(times, many), np.arange(ROWS) % 7 + 1, extras
    if kind.name == "flexible":  # test_flexible.py has whole numbers, and the other segments
        y = rng.lognormal(size=10 * ROWS).clip(0.4)
        return kind.of(y, extras), y[:ROWS], extras
    if kind.name == "ordered":
        return kind(ranks=(3, 0, 4, 1, 2)), np.arange(ROWS) % 5, extras
    for y in (np.arange(ROWS) % 7, np.arange(ROWS) % 7 + 1, np.arange(ROWS) % 2):
        with suppress(ValueError):
            kind.check(y, extras)
            return kind.of(y, extras), y, extras
    raise AssertionError(f"{kind.name} accepts none of the outcomes that were offered.")


class Declared:
    """A family's PyMC distribution at the outputs `f` (outputs, rows)."""

    def __init__(self, family, f, extras):
        own = {
            name: pt.tensor(name, shape=np.shape(each.start))
            for name, each in family.parameters.items()
        }
        variable = family.distribution(pt.as_tensor(f), own, extras)
        y = variable.type(name="y")
        compiled = partial(pytensor.function, mode=STABLE, on_unused_input="ignore")
        self.log_density = compiled([y, *own.values()], pm.logp(variable, y))
        self.family, self.f = family, f

    def draw(self, own, extras):
        """Return outcomes (SAMPLE, rows)."""
        extras = {name: np.tile(values, SAMPLE) for name, values in extras.items()}
        variable = self.family.distribution(pt.as_tensor(np.tile(self.f, SAMPLE)), own, extras)
        return pm.draw(variable, random_seed=0, mode="FAST_COMPILE").reshape(SAMPLE, ROWS)


def as_draws(f, own, count):
    """Return the outputs and the own variables as `count` equal posterior draws."""
    return f[:, None].repeat(count, 1), {name: np.tile(v, (count, 1)) for name, v in own.items()}


def assert_same_density(ours, theirs):
    assert np.isfinite(ours).all()
    near, kept = ours > FAR, ~np.isneginf(theirs)
    np.testing.assert_allclose(ours[near], theirs[near], rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(ours[kept], theirs[kept], rtol=1e-4, atol=1e-6)


def assert_same_distribution(ours, theirs):
    distance = stats.ks_2samp(ours, theirs, method="asymp").statistic
    assert distance.max() < 2.7 * np.sqrt(2 / SAMPLE)  # exceeded once in a million rows


def assert_quantiles(found, sample):
    error = LIMIT * np.sqrt(LEVELS * (1 - LEVELS) / SAMPLE)
    assert ((sample[..., None] < found).mean(axis=0) < LEVELS + error).all()
    assert ((sample[..., None] <= found).mean(axis=0) > LEVELS - error).all()


def assert_mean(found, sample):
    """The last term allows for outcomes so rare that the sample may hold none."""
    assert found.shape == sample.shape[1:]
    assert (abs(found - sample.mean(axis=0)) < LIMIT * stats.sem(sample) + 20 / SAMPLE).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_the_numpy_side_is_the_declared_distribution(name):
    rng = np.random.default_rng(0)
    family, seen, extras = learned(FAMILIES[name], rng)
    f = np.array([OUTPUTS, *(rng.permutation(OUTPUTS) for _ in range(family.outputs - 1))])
    declared = Declared(family, f, extras)
    is_class, is_time = family.quantity == "probability", family.quantity == "risk"

    for shift in (0.0, TO_THE_FLOOR):
        own = family.values({each.free: each.start + shift for each in family.parameters.values()})
        sample, one = declared.draw(own, extras), as_draws(f, own, 1)

        # Outcomes that are likely in their row, then ones that are far from it.
        for y in (*sample[:3], sample[0, ::-1], seen, np.full(ROWS, seen.min())):
            y = y.astype(sample.dtype)
            ours = family.log_density(*one, y, extras)[0]
            assert_same_density(ours, declared.log_density(y, *own.values()))

        assert_same_distribution(family.draw(*as_draws(f, own, SAMPLE), extras, rng), sample)
        if not (is_class or is_time) or type(family).quantiles is not Family.quantiles:
            assert_quantiles(family.quantiles(*as_draws(f, own, 200), extras, LEVELS), sample)

        mean = family.mean(*one)[:, 0]
        if is_class:
            assert_mean(mean, sample[:, None] == np.arange(len(mean))[:, None])
        elif is_time:
            lost = np.maximum(family.horizon - declared.draw(own, {}), 0)
            assert_mean(mean, lost[:, None] / (family.horizon - family.starts[0]))
        elif not shift:  # at the floor a tail may be too heavy for a sample to show its mean
            assert_mean(mean, declared.draw(own, {})[:, None])


@pytest.mark.parametrize(
    "name", [n for n, kind in FAMILIES.items() if kind.quantity == "prediction"]
)
def test_the_variance_is_that_of_the_draws(name):
    rng = np.random.default_rng(0)
    family, _, extras = learned(FAMILIES[name], rng)
    f = rng.uniform(-1, 1, (family.outputs, ROWS))
    own = family.values({each.free: each.start + 0.2 for each in family.parameters.values()})
    sample = family.draw(*as_draws(f, own, 10 * SAMPLE), extras, rng)
    assert_mean(family.variance(*as_draws(f, own, 1), extras)[0], (sample - sample.mean(0)) ** 2)


def test_the_declared_survival_reads_censoring():
    rng = np.random.default_rng(0)
    family, time, extras = learned(FAMILIES["survival"], rng)
    f, extras["event"] = rng.normal(size=(family.outputs, ROWS)), np.arange(ROWS) % 2.0
    own = family.values({"raw_baseline": rng.normal(size=family.starts.size)})
    ours = family.log_density(*as_draws(f, own, 1), time, extras)[0]
    assert_same_density(ours, Declared(family, f, extras).log_density(time, *own.values()))
