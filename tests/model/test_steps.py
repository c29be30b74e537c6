"""The step methods inside `pm.sample`: what they claim, refuse and repeat."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytest

import pbdn_pymc as pb
from pbdn_pymc.sampling.conjugacy import find_sites

X = np.random.default_rng(0).normal(size=(80, 2))
y = (X[:, 0] > 0).astype(int)
EVERYTHING = {"beta_raw", "b", "log_r", "gamma0", "c0"}


def sample(draws=20, **options):
    defaults = {"tune": 40, "chains": 2, "cores": 1, "random_seed": 0, "quiet": True}
    return pm.sample(draws, compute_convergence_checks=False, **defaults | options)


def small(**options):
    return pb.ishm_model(X, y, max_hyperplanes=4, **options)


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


def plain(rate, model):
    pb.BernoulliPoisson("y", pm.Deterministic("rate", rate), observed=y)


def scaled(rate, model):
    pb.BernoulliPoisson("y", 2 * rate, observed=y)


def another_link(rate, model):
    pm.Poisson("y", rate, observed=y)


def twice(rate, model):
    for name in ("y", "again"):
        pb.BernoulliPoisson(name, rate, observed=y)


def potential_on_beta(rate, model):
    pb.BernoulliPoisson("y", rate, observed=y)
    pm.Potential("penalty", -(model["beta"] ** 2).sum())


def child_of_gamma0(rate, model):
    pb.BernoulliPoisson("y", rate, observed=y)
    pm.Normal("reading", model["gamma0"], observed=1.0)


@pytest.mark.parametrize(
    ("finish", "conjugate"),
    [
        (plain, EVERYTHING),
        (scaled, set()),
        (another_link, set()),
        (twice, set()),
        (potential_on_beta, {"log_r", "gamma0", "c0"}),
        (child_of_gamma0, EVERYTHING - {"gamma0"}),
    ],
)
def test_only_conjugate_variables_are_claimed(finish, conjugate):
    with pm.Model() as model:
        finish(pb.ishm("", X), model)
    claimed = [site.roles_among(set(model.free_RVs)) for site in find_sites(model)]
    assert set().union(*claimed) == conjugate
    if conjugate != EVERYTHING:
        with pytest.raises(ValueError, match=f"cannot update .*{min(EVERYTHING - conjugate)}"):
            pb.Gibbs(model=model)


def test_random_inputs_are_not_conjugate():
    with pm.Model():
        pb.BernoulliPoisson("y", pb.ishm("risk", X + pm.Normal("shift")), observed=y)
        with pytest.raises(ValueError, match="risk::log_r"):
            pb.Gibbs()


def test_mini_batches_stop_a_bare_sample():
    with pm.Model():
        rows, labels = pm.Minibatch(X, y.astype("int32"), batch_size=10)
        pb.BernoulliPoisson("y", pb.ishm("risk", rows), observed=labels, total_size=len(y))
        with pytest.raises(ValueError, match="risk::.*mini-batches"):
            sample()


def test_the_counts_sweep_shares_no_variable():
    with small() as model, pytest.raises(ValueError, match="must update log_r itself"):
        pb.Gibbs(augmentation="counts", vars=[model["beta_raw"], model["b"]])


@pytest.mark.parametrize(
    "options", [{"augmentation": "x"}, {"sweeps": 0}, {"leapfrogs": -1}, {"prune_every": 5}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pb.Gibbs(model=small(), **options)


INTERRUPTED_OFTEN = """
import signal
import pbdn_pymc as pb

model = pb.ishm_model(*pb.two_spirals(8, 0), max_hyperplanes=2)
step, point = pb.Gibbs(model=model, rng=0), model.initial_point()
step.step(point)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for index in range(2000):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4 + index * 1e-7, 0.5)
        while True:
            step.step(point)
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_an_interrupt_at_any_moment_does_not_crash_the_interpreter():
    assert subprocess.run([sys.executable, "-c", INTERRUPTED_OFTEN]).returncode == 0


SAMPLE_AND_PRINT = """
import numpy as np
import pymc as pm
import pbdn_pymc as pb

X, y = pb.two_spirals(300, 0)
with pb.ishm_model(np.hstack([X / 5, np.sin(X), np.cos(X)]), y):
    idata = pm.sample(9, tune=9, chains=1, random_seed=0, quiet=True, compute_convergence_checks=0)
print(idata.posterior["beta"].values.tolist())
"""


def test_freshly_compiled_kernels_give_the_draws_of_cached_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-c", SAMPLE_AND_PRINT]
    assert subprocess.check_output(command) == subprocess.check_output(command)
