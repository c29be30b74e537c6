"""The step methods inside `pm.sample`: what they claim, refuse and repeat."""

import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.step_methods.state import equal_dataclass_values

import pbdn_pymc as pb
from pbdn_pymc.diagnosis.submodels import find_submodel
from pbdn_pymc.sampling import ishm_chain
from pbdn_pymc.sampling.conjugacy import find_sites
from pbdn_pymc.sampling.held_rate import HeldRate
from pbdn_pymc.sampling.ishm_chain import sample_chain
from pbdn_pymc.sampling.sweeps import FirstEventSweep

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
    pb.BernoulliPoisson("y", 2 * rate / pm.HalfNormal("scale"), observed=y)


def offset(rate, model):
    pm.Poisson("y", pm.math.exp(pm.Normal("shift") + pm.math.log(rate) - X[:, 1]), observed=y)


def spread(rate, model):
    pm.NegativeBinomial("y", mu=rate, alpha=pm.HalfNormal("alpha", shape=2)[y], observed=y)


def other_parameters(rate, model):
    pm.NegativeBinomial("y", n=3, p=1 / (1 + rate), observed=y)


def shifted(rate, model):
    pm.Poisson("y", rate + 0.1, observed=y)


def squared(rate, model):
    pm.Poisson("y", rate * rate, observed=y)


def inverted(rate, model):
    pm.Poisson("y", 2 / rate, observed=y)


def powered(rate, model):
    pm.Poisson("y", pm.math.exp(2 * pm.math.log(rate)), observed=y)


def exponentiated(rate, model):
    pm.Poisson("y", pm.math.exp(rate), observed=y)


def summed(rate, model):
    pm.Poisson("y", rate.cumsum(), observed=y)


def randomly_indexed(rate, model):
    pm.Poisson("y", rate[pm.DiscreteUniform("row", 0, 9, shape=len(y))], observed=y)


def rate_in_dispersion(rate, model):
    pm.NegativeBinomial("y", mu=rate, alpha=rate, observed=y)


def weights_in_factor(rate, model):
    pm.Poisson("y", rate / model["r"].sum(), observed=y)


def another_link(rate, model):
    pm.Normal("y", rate, observed=y)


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
        (scaled, EVERYTHING),
        (offset, EVERYTHING),
        (spread, EVERYTHING),
        (other_parameters, set()),
        (shifted, set()),
        (squared, set()),
        (inverted, set()),
        (powered, set()),
        (exponentiated, set()),
        (summed, set()),
        (randomly_indexed, set()),
        (rate_in_dispersion, set()),
        (weights_in_factor, {"beta_raw", "b"}),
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


def test_a_model_unpickled_in_a_new_process_gets_gibbs():
    subprocess.run([sys.executable, "-c", UNPICKLED], input=cloudpickle.dumps(small()), check=True)


# A divergent warm-up step of NUTS can overflow float32, and PyMC then rejects it.
@pytest.mark.filterwarnings("ignore:overflow encountered in dot:RuntimeWarning")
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
    ishm_chain._template.cache_clear()
    double = sample_chain(X, y, seed=np.random.default_rng(0), **options)
    np.testing.assert_array_equal(single.beta, double.beta)


@pytest.mark.parametrize("size", [1e3, 1e6])
@pytest.mark.parametrize("alpha", [None, 20.0])
def test_large_counts_are_fitted(size, alpha):
    rng, mean = np.random.default_rng(0), size * (0.2 + np.logaddexp(0, 2 * X[:, 0]))
    with pm.Model():
        rate = pb.ishm("", X, max_hyperplanes=4)
        if alpha:
            counts = rng.negative_binomial(alpha, alpha / (alpha + mean))
            pm.NegativeBinomial("y", mu=rate, alpha=alpha, observed=counts)
        else:
            pm.Poisson("y", rate, observed=rng.poisson(mean))
        fitted = find_submodel(sample(100, tune=300)).outputs(X).mean(axis=(0, 1))[:, 0]
    assert np.abs(np.log(fitted / mean)).mean() < (0.08 if alpha else 0.015)


@pytest.mark.parametrize(
    ("rearranged", "shape"),
    [
        (lambda rate: rate[np.array([5, 5, 0, 7])], 4),
        (lambda rate: rate[X[:, 0] > 0] * 2, y.sum()),
        (lambda rate: (rate[:, None] * np.array([1.0, 0.0, 3.0])).ravel()[10:], 230),
        (lambda rate: rate.repeat(2) / 3, 160),
        (lambda rate: rate.reshape((8, 10)).T, (10, 8)),
        (lambda rate: rate, (3, 80)),
    ],
)
def test_a_rearranged_rate_has_the_declared_likelihood(rearranged, shape):
    with pm.Model() as model:
        mean = rearranged(pb.ishm("", X, max_hyperplanes=4))
        alive = mean.eval(mode="FAST_COMPILE") > 0
        pm.Poisson("y", mean, observed=np.random.default_rng(0).poisson(2.0, shape) * alive)
    point, (stats,) = pb.Gibbs(model=model, rng=0).step(model.initial_point())
    declared = model.compile_logp(model["y"], mode="FAST_COMPILE")(point)
    assert stats["observed_logp"] == pytest.approx(declared)


@pytest.mark.parametrize(
    ("factor", "counts", "message"),
    [
        (1.0 - y, y, "above 0 where y has events. It is 0.0 at observation 0"),
        (np.where(y, 1.0, np.nan), y, "must be finite"),
        (np.where(y, 1.0, -1.0), y, "at least 0"),
        (1.0, -y, "must hold counts"),
    ],
)
def test_impossible_data_is_named(factor, counts, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        pm.Poisson("y", pb.ishm("", X) * factor, observed=counts)
        sample()


def test_the_ridge_move_frees_an_intercept():
    """Given r, the data pin the intercept to about 0.02. Its posterior is nearly its prior."""
    with pm.Model() as model:
        rate = pb.ishm("", X, max_hyperplanes=4) * pm.math.exp(pm.Normal("intercept", 0, 0.5))
        pm.Poisson("y", rate, observed=np.random.default_rng(0).poisson(30, len(X)))
    step, point, trace = pb.Gibbs(model=model, rng=0), model.initial_point(), []
    for _ in range(400):
        point, _ = step.step(point)
        trace.append(point["intercept"])
    assert 0.35 < np.std(trace) < 0.65 and np.corrcoef(trace[1:], trace[:-1])[0, 1] < 0.7


def test_a_sampler_that_holds_the_ishm_fixed_gets_the_kernels_rate():
    with pm.Model() as model:
        rate = pb.ishm("", X, max_hyperplanes=4) * pm.math.exp(shift := pm.Normal("shift"))
        pm.Poisson("y", rate, observed=y)
    point = model.initial_point() | {"shift": np.array(0.3)}
    function = model.logp_dlogp_function([shift], ravel_inputs=True, initial_point=point)
    function.set_extra_values(point)
    operators = [type(node.op) for node in function._pytensor_function.maker.fgraph.apply_nodes]
    assert operators.count(HeldRate) == 1
    declared = model.compile_fn([model.logp(), model.dlogp([shift])], mode="FAST_COMPILE")(point)
    np.testing.assert_allclose(np.hstack(function([np.array([0.3])])), np.hstack(declared))
