"""Geweke's joint test.

Redrawing the labels from the model and the parameters by a sampler, in turn, keeps the joint
prior if the sampler is right. Chains start from exact draws, so their means are independent.
"""

import numpy as np
import pymc as pm
import pytest
from exact import tiny, wrong
from scipy import stats

import pbdn_pymc as pb
from pbdn_pymc.kernels import design
from pbdn_pymc.kernels.chain import refresh
from pbdn_pymc.sampling.sweeps import FirstEventSweep


def model_of():
    with pm.Model() as model:
        rate = pb.ishm("", tiny.X, max_hyperplanes=tiny.K, prior=tiny.PRIOR)
        pb.BernoulliPoisson("y", rate, observed=pm.Data("labels", tiny.Y))
    return model


def as_point(draw):
    logs = {f"{name}_log__": np.array(np.log(draw[name])) for name in ("b", "gamma0", "c0")}
    return logs | {"log_r": draw["log_r"], "beta_raw": draw["beta"] / np.sqrt(draw["b"])[:, None]}


def as_draw(point):
    draw = {name: np.exp(point[f"{name}_log__"]) for name in ("b", "gamma0", "c0")}
    return draw | {"log_r": point["log_r"], "beta": point["beta_raw"] * np.sqrt(draw["b"])[:, None]}


def worst_score(advance, chains, length):
    """Return the largest gap from the joint prior, in standard errors."""
    rng = np.random.default_rng(0)
    direct = tiny.prior_draws(rng, 100_000)
    expected = tiny.statistics(direct, rng.random((100_000, 8)) < tiny.probabilities(direct))
    starts, visited = tiny.prior_draws(rng, chains), []
    for index in range(chains):
        draw = {name: values[index] for name, values in starts.items()}
        for _ in range(length):
            psi = draw["beta"][:, :1] + draw["beta"][:, 1:] @ tiny.X.T
            odds = np.exp(psi.clip(max=25))
            counts = rng.poisson(rng.gamma(np.exp(draw["log_r"])[:, None], odds))
            draw = as_draw(advance(as_point(draw), counts))
            visited.append(draw | {"y": counts.any(axis=0)})
    trace = {name: np.array([each[name] for each in visited]) for name in visited[0]}
    for name in starts:  # standing still would keep the prior too
        assert np.mean(trace[name][1:] != trace[name][:-1]) > 0.4, name
    means = tiny.statistics(trace, trace["y"]).reshape(chains, length, -1).mean(axis=1)
    error = np.hypot(stats.sem(means), stats.sem(expected))
    return np.abs((means.mean(axis=0) - expected.mean(axis=0)) / error).max()


def whole_sweep(**options):
    """Swap the labels under a running step, which keeps what it learned in its warm-up."""
    model = model_of()
    step, point = pb.Gibbs(model=model, sweeps=1, rng=1, **options), model.initial_point()
    step.step(point)
    (sweep,) = step._running
    if getattr(sweep, "leapfrogs", 0):
        while not sweep.tuning.age.all():
            point, _ = step.step(point)
    step.stop_tuning()

    def advance(point, counts):
        y = counts.any(axis=0)
        sweep.binding.design = design.make_design(tiny.X, y)
        sweep.counts = np.ascontiguousarray(counts[:, y], dtype=float)
        refresh(sweep.binding.design, sweep.binding.chain)
        return step.step(point)[0]

    return advance


@pytest.mark.parametrize("options", [{}, {"leapfrogs": 0}, {"augmentation": "counts"}], ids=str)
def test_a_sweep_keeps_the_joint_prior(options):
    assert worst_score(whole_sweep(**options), 500, 20) < tiny.LIMIT


def test_the_sweep_for_wide_data_keeps_the_joint_prior(monkeypatch):
    monkeypatch.setattr(design, "WHOLE_BLOCK", 2)
    monkeypatch.setattr(design, "WIDE_BLOCK", 2)
    monkeypatch.setattr(design, "SPARSE_BLOCK", 2)
    assert worst_score(whole_sweep(), 500, 20) < tiny.LIMIT


def test_a_wrong_sweep_is_rejected(monkeypatch):
    monkeypatch.setattr(FirstEventSweep, "run", wrong.stale_exposure)
    assert worst_score(whole_sweep(leapfrogs=0), 500, 20) > tiny.LIMIT


@pytest.mark.parametrize("kind", [pb.PolyaGammaStep, pb.CRTStep])
def test_a_step_beside_another_sampler_keeps_the_joint_prior(kind):
    with model_of() as model:
        ours = kind(rng=1)
        rest = [each for each in model.value_vars if each not in ours.vars]
        other = pm.HamiltonianMC(rest, step_scale=0.4, path_length=0.8, rng=2)
    other.stop_tuning()

    def advance(point, counts):
        model["labels"].set_value(counts.any(axis=0).astype(model["labels"].dtype))
        ours.setup_chain(ours.rng, 0, 0)
        return ours.step(other.step(point)[0])[0]

    assert worst_score(advance, 250, 16) < tiny.LIMIT
