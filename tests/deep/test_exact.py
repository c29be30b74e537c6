"""`NetworkStep` against exact answers, on networks small enough to draw from the prior."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pbdn_pymc as pb
from pbdn_pymc.backend.pymc_internals import run_chain
from pbdn_pymc.deep.architecture import SHIFT, Architecture
from pbdn_pymc.deep.chain import NetworkChain
from pbdn_pymc.deep.declaration import declare_network
from pbdn_pymc.deep.density import Density
from pbdn_pymc.deep.mass import Mass
from pbdn_pymc.deep.metric import Metric
from pbdn_pymc.deep.move import Likelihood, NetworkMove, Phase, State, Tuning

X = np.column_stack([np.linspace(-1.5, 1.5, 8), np.cos(np.arange(8) * 2.0)])
GROUP = np.arange(8) // 2
LIMIT = 4.0  # standard errors


def softplus(x):
    return np.logaddexp(0, x)


class Deep:
    """Two layers and two outputs: a mean and a wobble of it, beside centred group effects.

    It reads a category of three levels by lookup. Its hidden weights are Student-t, as in a model
    that was saved in format 3.
    """

    architecture = Architecture(2, (3, 2), 2, lookups=(3,), tails=3.0)
    rows = np.column_stack([X, np.arange(8) % 3])
    family = stats.norm
    y = np.array([1.2, 0.6, -0.3, -0.9, -0.2, 0.8, -0.5, 1.5])

    def __init__(self):
        with pm.Model() as self.model:
            f = declare_network(pm.Data("X", self.rows), "ab", self.architecture, "float64")
            sigma = pm.LogNormal("sigma", 0, 0.3)
            effect = pm.Normal("effect", 0, pm.LogNormal("spread", -0.5, 0.5), shape=4)[GROUP]
            mean = f[:, 0] + f[:, 1].tanh() + effect
            pm.Normal("y", mean, sigma, observed=pm.Data("seen", self.y))
        self.step = pb.NetworkStep(
            self.model.free_RVs, model=self.model, leapfrogs=8, trajectories=1
        )

    def prior(self, rng, count):
        shape, rate = self.architecture.gammas
        raw, tailed = (
            rng.normal(size=(count, self.architecture.n_weights)),
            self.architecture.n_tailed,
        )
        raw[:, :tailed] = rng.standard_t(self.architecture.tails, (count, tailed))
        log_spread = rng.normal(-0.5, 0.5, count)
        return {
            "spread_log__": log_spread,
            "effect": np.exp(log_spread)[:, None] * rng.normal(size=(count, 4)),
            "log_scale": np.log(rng.gamma(shape, 1 / rate, (count, len(shape)))),
            "raw": raw,
            "sigma_log__": rng.normal(0, 0.3, count),
        }

    def outcomes(self, draws):
        weights = draws["raw"] * self.architecture.spreads(draws["log_scale"])
        f = self.architecture.forward(weights, self.rows, softplus, np.concatenate)
        mean = f[..., 0, :] + np.tanh(f[..., 1, :]) + draws["effect"][..., GROUP]
        return {"loc": mean, "scale": np.exp(draws["sigma_log__"])[..., None]}

    def statistics(self, draws):
        mean, raw = self.outcomes(draws)["loc"], draws["raw"]
        squares = [np.log1p(b.of(raw) ** 2).mean(axis=(1, 2)) for b in self.architecture.blocks[1:]]
        total = draws["log_scale"].sum(axis=1)
        own = [draws["log_scale"], draws["sigma_log__"], np.tanh(mean / 2), *squares, total]
        units = draws["effect"] / np.exp(draws["spread_log__"])[:, None]
        return np.column_stack([*own, draws["spread_log__"], units, (units**2).sum(axis=1)])


class Shallow:
    """An iSHM whose rate is the mean of a gamma, which Gibbs cannot update.

    Its c0 is a hierarchical scale that the network's own prior reads.
    """

    family = stats.gamma
    y = np.array([2.0, 1.1, 0.4, 0.3, 0.6, 1.5, 0.7, 2.5])

    def __init__(self):
        prior = pb.Prior(gamma0=3.0, c0=(6.0, 3.0), b=(3.0, 2.0), alpha_shape=2.0)
        with pm.Model() as self.model:
            mean = 0.1 + pb.ishm("", X, max_hyperplanes=3, prior=prior)
            pm.Gamma("y", 2.0, 2.0 / mean, observed=pm.Data("seen", self.y))
        self.step = pb.NetworkStep(model=self.model, leapfrogs=8, trajectories=1)

    def prior(self, rng, count):
        c0 = rng.gamma(6.0, 1 / 3, count)
        return {
            "c0_log__": np.log(c0),
            "log_r": np.log(rng.gamma(1.0, 1 / c0[:, None], (count, 3))),
            "b_log__": np.log(rng.gamma(3.0, 0.5, (count, 3))),
            "beta_raw": rng.normal(size=(count, 3, 3)) / np.sqrt(rng.gamma(2, size=(count, 3, 3))),
        }

    def outcomes(self, draws):
        beta = draws["beta_raw"] * np.exp(draws["b_log__"] / 2)[..., None]
        hidden = softplus(beta[..., :1] + beta[..., 1:] @ X.T)
        mean = 0.1 + (np.exp(draws["log_r"])[..., None] * hidden).sum(axis=-2)
        return {"a": 2.0, "scale": mean / 2}

    def statistics(self, draws):
        sizes = np.log1p(draws["beta_raw"] ** 2).mean(axis=1)
        totals = [draws[name].sum(axis=1) for name in ("log_r", "b_log__")]
        totals += [draws["c0_log__"], draws["c0_log__"] + special.logsumexp(draws["log_r"], axis=1)]
        return np.column_stack([*totals, sizes, np.log(self.outcomes(draws)["scale"])])


@pytest.fixture(scope="module", params=[Deep, Shallow])
def case(request):
    return request.param()


@pytest.fixture
def wrong(monkeypatch):
    """Give every scale a prior whose shape is a little too large."""
    right = Metric.at

    def shifted(self, anchor, *rest):
        return right(self, anchor, *rest)._replace(shape=rest[2] + 0.6)

    return lambda: monkeypatch.setattr(Metric, "at", shifted)


def geweke_score(case, chains, length=4):
    """Redraw the outcomes and the parameters in turn. From the prior, nothing may drift."""
    rng, step = np.random.default_rng(0), case.step
    case.model["seen"].set_value(case.y)
    run_chain(case.model, step, case.model.initial_point(), draws=1, tune=40, seed=1)
    starts, ends = case.prior(rng, chains), []
    for index in range(chains):
        point = {name: np.array(values[index]) for name, values in starts.items()}
        for _ in range(length):
            case.model["seen"].set_value(case.family.rvs(**case.outcomes(point), random_state=rng))
            point, _ = step.step(point)
        ends.append(point)
    ends = {name: np.array([point[name] for point in ends]) for name in starts}
    for name in starts:  # standing still would keep the prior too
        assert np.mean(ends[name] != starts[name]) > 0.6, name
    drift = case.statistics(ends) - case.statistics(starts)
    return np.abs(drift.mean(axis=0) / stats.sem(drift)).max()


def importance_score(case, draws):
    rng = np.random.default_rng(0)
    prior = case.prior(rng, 100_000)
    weights = special.softmax(case.family.logpdf(case.y, **case.outcomes(prior)).sum(axis=1))
    values = case.statistics(prior)
    exact = weights @ values
    exact_error = np.sqrt(weights**2 @ (values - exact) ** 2)
    case.model["seen"].set_value(case.y)
    chain = run_chain(
        case.model, case.step, case.model.initial_point(), draws=draws, tune=80, seed=2
    )
    batches = case.statistics(chain.values).reshape(20, draws // 20, -1).mean(axis=1)
    return np.abs((batches.mean(axis=0) - exact) / np.hypot(stats.sem(batches), exact_error)).max()


@pytest.mark.slow
def test_the_step_keeps_the_joint_prior(case):
    assert geweke_score(case, 400) < LIMIT


@pytest.mark.slow
def test_the_step_agrees_with_importance_sampling(case):
    assert importance_score(case, 2000) < LIMIT


@pytest.mark.slow
def test_both_tests_reject_a_wrong_step(case, wrong):
    wrong()
    assert geweke_score(case, 200) > LIMIT
    assert importance_score(case, 1000) > LIMIT


@pytest.mark.slow
def test_the_trajectory_alone_moves_the_other_variables_exactly(monkeypatch):
    """NUTS would hide a fault of the trajectory, so it is switched off."""
    monkeypatch.setattr(NetworkChain, "_nuts", lambda *_: False)
    case, right = Deep(), Density.of
    assert geweke_score(case, 400) < LIMIT and importance_score(case, 2000) < LIMIT

    def overlooking_the_vector(*given):
        likelihood = right(*given)
        return likelihood._replace(value=lambda f, _: likelihood.value(f, likelihood.vector))

    monkeypatch.setattr(Density, "of", overlooking_the_vector)
    assert geweke_score(case, 400) > LIMIT and importance_score(case, 2000) > LIMIT


def retried_drift(count=500):
    """Move draws from the prior once, beside a standard normal. Return its drift's score."""
    rng, architecture, drifts = np.random.default_rng(0), Architecture(2, (1,), 1), []
    move, size = NetworkMove(architecture.wiring, SHIFT, X), architecture.n_weights
    (shape, rate), zeros = architecture.gammas, np.zeros(size)
    for start in rng.normal(size=(count, 1)):
        state = State(
            rng.normal(size=size), np.log(rng.gamma(shape, 1 / rate)), shape, rate, zeros, zeros > 0
        )
        likelihood = Likelihood(
            lambda f, v: -(v @ v) / 2, lambda f, v: np.append(0 * f, -v), start, np.ones(1)
        )
        tuning = Tuning(step=0.1, curvature=np.zeros((8, 1)))
        end = move.run(state, likelihood, tuning, Mass.unit([1]), 4, rng, retries=True)[1].vector
        drifts.append((end - start).item())
    assert np.mean(np.abs(drifts) > 0.3) > 0.1  # only a retry moves so far
    return abs(np.mean(drifts) / stats.sem(drifts))


def test_a_retry_is_exact_only_if_the_way_back_needs_one_too(monkeypatch):
    right = NetworkMove._follow

    def short_and_diverging_above_zero(*given):
        *others, start, step, leapfrogs = given
        end, rise = right(*others, start, step / 10 if leapfrogs == 4 else step, leapfrogs)
        return end, np.inf if leapfrogs == 4 and max(start.vector, end.vector) > 0 else rise

    monkeypatch.setattr(NetworkMove, "_follow", short_and_diverging_above_zero)
    assert retried_drift() < LIMIT
    monkeypatch.setattr(Phase, "reversed", lambda end: end._replace(vector=np.ones(1)))
    assert retried_drift() > LIMIT


def test_float32_does_not_shift_the_energy_of_100_000_rows():
    """Only differences of energy decide acceptance, so their error bounds the bias."""
    rng, architecture = np.random.default_rng(0), Architecture(5, (32, 16), 1)
    rows = rng.normal(size=(100_000, 5))
    move, size = NetworkMove(architecture.wiring, SHIFT, rows), architecture.n_weights
    log_scale = np.log(np.divide(*architecture.gammas))
    state = State(
        0.5 * rng.normal(size=size),
        log_scale,
        *architecture.gammas,
        np.zeros(size),
        np.zeros(size, bool),
    )

    def exact(state):
        weights = state.raw * architecture.spreads(state.log_scales)
        return architecture.forward(weights, rows, softplus, np.concatenate).T

    y = exact(state) + 0.3 * rng.normal(size=(len(rows), 1))
    likelihood = Likelihood(
        lambda f, _: -((y - f) ** 2).sum() / 0.18, lambda f, _: (y - f).ravel() / 0.09
    )
    move.evaluate(state)
    tuning, errors, fits = Tuning(step=0.003), [], []
    for _ in range(5):
        state, _ = move.run(state, likelihood, tuning, Mass.unit([]), 5, rng)
        fits.append(likelihood.value(exact(state), None))
        errors.append(likelihood.value(move.outputs, None) - fits[-1])
    assert np.ptp(fits) > 0.1
    assert np.ptp(errors) < 0.005
