"""The step methods inside `pm.sample`: their options, their state and their draws."""

import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytest
from ishm.small_ishm import EVERYTHING, X, sample, small, y
from pymc.step_methods.state import equal_dataclass_values

import pbdn_pymc as pb
from pbdn_pymc.ishm import chain as ishm_chain
from pbdn_pymc.ishm.chain import sample_chain
from pbdn_pymc.ishm.sweeps import FirstEventSweep


def slope(posterior, prefix=""):
    weighted = posterior[f"{prefix}r"].values[..., None] * posterior[f"{prefix}beta"].values
    return weighted.sum(axis=2).mean(axis=(0, 1))[1:]


@pytest.fixture(scope="module")
def reference():
    return sample(model=small()).posterior


def test_the_spelled_out_sweep_is_the_automatic_one(reference):
    with small():
        result = sample(step=pb.Gibbs(pb.PolyaGammaStep(), pb.CRTStep()))
    np.testing.assert_array_equal(result.posterior["beta"], reference["beta"])


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.slow
def test_two_cores_give_the_draws_of_one(reference, start):
    posterior = sample(model=small(), cores=2, mp_ctx=start).posterior
    for name in EVERYTHING:
        np.testing.assert_array_equal(posterior[name], reference[name])
    assert not np.allclose(posterior["beta"][0], posterior["beta"][1])


def test_the_progress_bar_shows_active_hyperplanes(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    sample(model=small(), quiet=False)
    assert "Active" in capsys.readouterr().out


def test_a_step_reads_new_data_for_each_run():
    with small():
        step = pb.Gibbs()
        before = sample(step=step).posterior
        pm.set_data({"X": -X})
        after = sample(step=step).posterior
    assert slope(before)[0] > 1 and slope(after)[0] < -1


def test_two_machines_share_a_model():
    with pm.Model():
        for name, labels in (("one", y), ("two", (X[:, 1] < 0).astype(int))):
            pb.BernoulliPoisson(f"y_{name}", pb.ishm(name, X, max_hyperplanes=4), observed=labels)
        result = sample()
    one, two = slope(result.posterior, "one::"), slope(result.posterior, "two::")
    assert one[0] > 3 * abs(one[1]) and -two[1] > 3 * abs(two[0])
    assert result.sample_stats["active_hyperplanes"].min() >= 2


def test_fixed_hyperparameters_leave_the_trace():
    result = sample(model=small(prior=pb.Prior(gamma0=1.0, c0=1.0, b=4.0)))
    assert set(result.posterior.data_vars) == {"log_r", "r", "beta_raw", "beta"}
    assert slope(result.posterior)[0] > 1


def test_an_intervention_holds_its_variable():
    model = pm.do(small(), {"c0": 1000.0})
    assert sample(model=model).posterior["r"].sum("hyperplane").mean() < 0.1


def test_the_papers_pruning_masks_idle_slots():
    with pb.ishm_model(X, y, prior=pb.Prior.paper()):
        r = sample(step=pb.Gibbs(augmentation="counts", prune_every=20), tune=200).posterior["r"]
    kept = (r > 0).sum("hyperplane").values
    assert kept.min() >= 1 and kept.max() < 10 and (np.diff(kept) <= 0).all()


@pytest.mark.parametrize(
    "options", [{"augmentation": "x"}, {"sweeps": 0}, {"leapfrogs": -1}, {"prune_every": 5}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pb.Gibbs(model=small(), **options)


INTERRUPTED_OFTEN = """
import signal
import pbdn_pymc as pb

model = pb.ishm_model([[-1.0], [0.0], [0.5], [1.0]], [0, 1, 0, 1], max_hyperplanes=2)
step, point = pb.Gibbs(model=model, rng=0), model.initial_point()
step.step(point)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for index in range(1000):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4 + index * 2e-7, 0.5)
        while True:
            step.step(point)
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
"""


@pytest.mark.slow
def test_an_interrupt_at_any_moment_does_not_crash_the_interpreter():
    assert subprocess.run([sys.executable, "-c", INTERRUPTED_OFTEN]).returncode == 0


def test_a_reused_step_tunes_again():
    with small():
        step = pb.Gibbs()
        first = sample(step=step).posterior["beta"]
    step.setup_chain(np.random.default_rng(0), 40, 20)  # all that a forked chain is told
    assert step.tune
    np.testing.assert_array_equal(sample(step=step, model=step.model).posterior["beta"], first)


@pytest.mark.parametrize("augmentation", ["first_event", "counts"])
def test_the_sampling_state_resumes_a_chain_exactly(augmentation):
    model = small()
    old, new = (pb.Gibbs(model=model, augmentation=augmentation, rng=seed) for seed in (0, 1))
    point = model.initial_point()
    for _ in range(30):
        point, _ = old.step(point)
    old.stop_tuning()
    new.sampling_state = pickle.loads(pickle.dumps(old.sampling_state))
    assert equal_dataclass_values(new.sampling_state, old.sampling_state)
    np.testing.assert_equal(new.step(new.step(point)[0]), old.step(old.step(point)[0]))


@pytest.mark.parametrize("name", ["log_r", "b"])
def test_initial_values_are_where_the_chain_starts(name, monkeypatch):
    monkeypatch.setattr(FirstEventSweep, "run", lambda *_: 0)
    start = np.array([0.5, 1.5, 2.5, 3.5])
    posterior = sample(model=small(), initvals={name: start}).posterior
    np.testing.assert_allclose(posterior[name][:, -1], [start, start])
    assert not np.allclose(*posterior["beta"][:, 0])  # the chains still start apart


def test_target_accept_reaches_the_hamiltonian_move_if_there_is_no_nuts(monkeypatch):
    seen, run = set(), FirstEventSweep.run

    def spy(sweep, *arguments):
        seen.add(sweep.tuning.target_accept)
        return run(sweep, *arguments)

    monkeypatch.setattr(FirstEventSweep, "run", spy)
    sample(model=small(), target_accept=0.99, nuts_sampler="pymc")
    assert seen == {0.99}


def test_target_accept_reaches_the_nuts_that_takes_the_rest(monkeypatch):
    class Built(Exception):
        pass

    def spy(step, vars, target_accept, **options):
        raise Built(sorted(each.name for each in vars), target_accept)

    monkeypatch.setattr(pm.NUTS, "__init__", spy)
    with small() as model, pytest.raises(Built) as built:
        pm.Potential("penalty", -model["r"].sum())
        sample(target_accept=0.99)
    assert built.value.args == (["c0_log__", "gamma0_log__", "log_r"], 0.99)


def test_naming_an_external_sampler_opts_out_of_gibbs(monkeypatch):
    monkeypatch.setattr(pm.sampling.mcmc, "_sample_external_nuts", lambda sampler, **_: sampler)
    assert sample(model=small(), nuts_sampler="nutpie") == "nutpie"


UNPICKLED = """
import pickle, sys
import pymc as pm

model = pickle.load(sys.stdin.buffer)
idata = pm.sample(9, tune=9, chains=1, model=model, quiet=True, compute_convergence_checks=False)
assert list(idata.sample_stats) == ["active_hyperplanes"]
"""


@pytest.mark.slow
def test_a_model_unpickled_in_a_new_process_gets_gibbs():
    subprocess.run([sys.executable, "-c", UNPICKLED], input=cloudpickle.dumps(small()), check=True)


# A divergent warm-up step of NUTS can overflow float32, and PyMC then rejects it.
@pytest.mark.filterwarnings("ignore:overflow encountered in dot:RuntimeWarning")
@pytest.mark.slow
def test_single_precision():
    options = {"prior": pb.Prior(), "max_hyperplanes": 7, "draws": 5, "tune": 5}
    with pytensor.config.change_flags(floatX="float32"):
        with pm.Model():
            factor = pm.math.exp(pm.Normal("shift"))
            pb.BernoulliPoisson("y", pb.ishm("", X, max_hyperplanes=4) * factor, observed=y)
            result = sample()
        single = sample_chain(X, y, seed=np.random.default_rng(0), **options)
    assert result.posterior["beta"].dtype == np.float32 and slope(result.posterior)[0] > 0.5
    assert np.isfinite(result.posterior["log_r"]).all()
    ishm_chain._idle_templates.cache_clear()
    double = sample_chain(X, y, seed=np.random.default_rng(0), **options)
    np.testing.assert_array_equal(single.beta, double.beta)
