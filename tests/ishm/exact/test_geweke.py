"""Geweke's joint test.

Redrawing the outcomes from the model and the parameters by a sampler, in turn, keeps the joint
prior if the sampler is right. Chains start from exact draws, so their means are independent.
"""

import numpy as np
import pymc as pm
import pytest
from ishm.exact import tiny, wrong
from ishm.exact.cases import CASES
from scipy import stats

import pbdn_pymc as pb
from pbdn_pymc.ishm.binding import Binding
from pbdn_pymc.ishm.kernels import design
from pbdn_pymc.ishm.kernels.first_event import first_event_sweep

POSITIVE = ("b", "gamma0", "c0")


def as_point(draw):
    logs = {f"{name}_log__": np.array(np.log(draw[name])) for name in POSITIVE}
    same = {name: draw[name] for name in draw if name not in (*POSITIVE, "beta")}
    return logs | same | {"beta_raw": draw["beta"] / np.sqrt(draw["b"])[:, None]}


def as_draw(point):
    draw = {name: np.exp(point[f"{name}_log__"]) for name in POSITIVE}
    same = {name: point[name] for name in ("log_r", "centre", "effect") if name in point}
    return draw | same | {"beta": point["beta_raw"] * np.sqrt(draw["b"])[:, None]}


def worst_score(case, advance, chains=160, length=32, still=()):
    """Return the largest gap from the joint prior, in standard errors."""
    rng = np.random.default_rng(0)
    direct = case.prior_draws(rng, 40_000)
    expected = case.statistics(direct, case.simulate(direct, rng))
    starts, visited = case.prior_draws(rng, chains), []
    for index in range(chains):
        draw = {name: values[index] for name, values in starts.items()}
        for _ in range(length):
            draw, y = advance(draw, rng)
            visited.append(draw | {"y": y})
    trace = {name: np.array([each[name] for each in visited]) for name in visited[0]}
    for name in starts.keys() - still:  # standing still would keep the prior too
        assert np.mean(trace[name][1:] != trace[name][:-1]) > 0.25, name
    means = case.statistics(trace, trace["y"]).reshape(chains, length, -1).mean(axis=1)
    error = np.hypot(stats.sem(means), stats.sem(expected))
    return np.abs((means.mean(axis=0) - expected.mean(axis=0)) / error).max()


def whole_sweep(case, **options):
    """Swap the outcomes under a running step, which keeps what it learned in its warm-up."""
    model = case.model()
    step = pb.Gibbs(model=model, sweeps=1, rng=1, **options)
    step.step(model.initial_point())
    (sweep,), (binding,) = step.running, step._bindings

    def advance(draw, rng):
        if options.get("augmentation") == "counts":
            odds = np.exp((draw["beta"][:, :1] + draw["beta"][:, 1:] @ tiny.X.T).clip(max=25))
            shapes = case.scaled(np.exp(draw["log_r"])[:, None] * np.ones(8), None, None)
            counts = rng.poisson(rng.gamma(shapes, odds))
            y = counts.any(axis=0)
            sweep.counts = np.ascontiguousarray(counts[:, y], dtype=float)
        else:
            y = case.simulate(draw, rng)
        binding.set_outcomes(y)
        binding.set_factor(*(a.reshape(y.shape) for a in (binding._factor, binding._dispersion)))
        sweep.written = None
        return as_draw(step.step(as_point(draw))[0]), y

    rng = np.random.default_rng(2)
    while getattr(sweep, "leapfrogs", 0) and (sweep.done < 30 or not sweep.tuning.age.all()):
        advance({name: values[0] for name, values in case.prior_draws(rng, 1).items()}, rng)
    step.stop_tuning()
    return advance


def score_of(name, **options):
    return worst_score(CASES[name], whole_sweep(CASES[name], **options))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.weights is None])
@pytest.mark.slow
def test_the_sweep_keeps_the_joint_prior(name):
    assert score_of(name) < tiny.LIMIT


@pytest.mark.parametrize("name", ["large_counts", "heavy_weights"])
def test_it_does_without_the_hamiltonian_move(name):
    assert score_of(name, leapfrogs=0) < tiny.LIMIT


@pytest.mark.parametrize("name", ["poisson", "negative_binomial"])
def test_the_moves_for_counts_keep_the_joint_prior_on_their_own(name, monkeypatch):
    advance, call = whole_sweep(CASES[name]), Binding.call

    def without_the_sweep(on, kernel, *arguments):
        return 0 if kernel is first_event_sweep else call(on, kernel, *arguments)

    monkeypatch.setattr(Binding, "call", without_the_sweep)
    assert worst_score(CASES[name], advance, still=POSITIVE) < tiny.LIMIT


def test_the_counts_sweep_keeps_the_joint_prior():
    assert score_of("exposure", augmentation="counts") < tiny.LIMIT


def test_the_sweep_for_wide_data_keeps_the_joint_prior(monkeypatch):
    for limit in ("WHOLE_BLOCK", "WIDE_BLOCK", "SPARSE_BLOCK"):
        monkeypatch.setattr(design, limit, 2)
    assert score_of("plain") < tiny.LIMIT


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("exposure", wrong.no_exposure_on_events),
        ("negative_binomial", wrong.no_dispersion),
        ("survival", wrong.single_events),
        ("groups", wrong.backward_ridge),
    ],
)
@pytest.mark.slow
def test_a_wrong_sweep_is_rejected(name, mistake, monkeypatch):
    advance = whole_sweep(CASES[name])
    mistake(monkeypatch)
    assert worst_score(CASES[name], advance) > tiny.LIMIT


@pytest.mark.parametrize("kind", [pb.PolyaGammaStep, pb.CRTStep])
@pytest.mark.slow
def test_a_step_beside_another_sampler_keeps_the_joint_prior(kind):
    case = CASES["plain"]
    with case.model() as model:
        ours = kind(rng=1)
        rest = [each for each in model.value_vars if each not in ours.vars]
        other = pm.HamiltonianMC(rest, step_scale=0.4, path_length=0.8, rng=2)
    other.stop_tuning()

    def advance(draw, rng):
        y = case.simulate(draw, rng)
        model["labels"].set_value(y.astype(model["labels"].dtype))
        ours.setup_chain(ours.rng, 0, 0)
        return as_draw(ours.step(other.step(as_point(draw))[0])[0]), y

    assert worst_score(case, advance, chains=160, length=12) < tiny.LIMIT
