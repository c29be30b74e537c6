"""`NetworkStep` reports divergences as PyMC does, and stops a chain that never moves."""

import numpy as np
import pymc as pm
import pytest
from pymc.exceptions import SamplingError
from pymc.stats.convergence import warn_divergences

import pbdn_pymc as pb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
Y = np.exp(X[:, 0] / 2) + 0.1 * RNG.normal(size=40)
QUIET = {"chains": 1, "random_seed": 0, "quiet": True, "compute_convergence_checks": False}


@pytest.fixture(scope="module")
def declared():
    with pm.Model() as model:
        f, dose = pb.pbdn("f", X, widths=[3]), pm.Data("dose", np.ones(40))
        pm.Normal("y", pm.math.sqrt(dose * pm.math.exp(f)), pm.Data("noise", 0.1), observed=Y)
        return model, pb.NetworkStep(leapfrogs=np.int8(8), trajectories=2)


@pytest.fixture
def sample(declared):
    model, step = declared

    def run(draws, tune, dose=1.0, noise=0.1):
        pm.set_data({"dose": np.where(np.arange(40) == 7, dose, 1), "noise": noise}, model=model)
        return pm.sample(draws, tune=tune, step=step, model=model, **QUIET)

    return run


@pytest.mark.parametrize(("draws", "tune", "tried"), [(3, 3, 6), (1000, 0, 100), (5, 1000, 100)])
def test_a_gradient_that_is_not_finite_stops_the_chain_and_names_the_row(
    sample, draws, tune, tried
):
    with pytest.raises(SamplingError, match=f"all {tried} moves of f::raw.* 1 of 40 .* row 7"):
        sample(draws, tune, dose=0.0)


def test_steps_that_are_always_too_long_stop_the_chain(sample):
    with pytest.raises(SamplingError, match=r"all 20 moves.*Raise tune"):
        sample(10, 0, noise=1e-9)


def test_pymc_reports_the_divergences(sample):
    (warning,) = warn_divergences(sample(4, 0, noise=1e-9))
    assert "4 divergences" in warning.message
    assert sample(50, 100).sample_stats["diverging"].mean() < 0.1


def test_beside_another_hamiltonian_step_a_draw_has_one_flag():
    with pm.Model():
        other = pm.Normal("other")
        pm.Normal("y", pb.pbdn("f", X, widths=[3]), 1.0, observed=Y)
        wild = {"step_scale": 1e4, "adapt_step_size": False}
        nuts = pm.NUTS([other], compile_kwargs={"mode": "FAST_COMPILE"}, **wild)
        flags = pm.sample(4, tune=4, step=[pb.NetworkStep(), nuts], **QUIET).sample_stats
    assert flags["diverging"].values.tolist() == [[True] * 4]
    assert set(flags.dims) == {"chain", "draw"}
