"""One exact Hamiltonian move of all the weights and scales of a softplus network.

The right metric depends on the scales, and the scales must move with the weights to mix well.
So each move first draws an *anchor*, a noisy copy of the log-scales, and holds it fixed. The
metric and the step size are functions of the anchor. The trajectory then samples the weights and
scales given the anchor, whose density adds a soft tether to the energy. Both halves are Gibbs
updates of one joint distribution, so the move is exact once warm-up has ended.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pbdn_pymc.deep.architecture import Wiring
from pbdn_pymc.deep.kernels import trajectory
from pbdn_pymc.deep.kernels.passes import make_tiles
from pbdn_pymc.deep.metric import ANCHOR_SPREAD, Metric

FIRST_STEP = 0.08
STEP_JITTER = 0.5
"""Each step size is drawn within this distance of the tuned one, in logarithms."""

DIVERGENT_ENERGY = 1000.0
"""A trajectory has diverged if its energy rises by this much, as in PyMC's own samplers."""

DIVERGENT_SHARE, SETTLED_AGE = 0.01, 20
"""`back_off` aims at this share of divergences. It overlooks those of the first trajectories."""

CURVATURE_EVERY = 4
ACTIVE_NATS = 1.0
"""A unit is active if its direct effect on the outputs is worth this much log-likelihood."""


class State(NamedTuple):
    """A network's point, and what its prior is given the rest of the model."""

    raw: np.ndarray  # (weights,): each weight over its prior standard deviation
    log_scales: np.ndarray  # (scales,)
    shape: np.ndarray  # (scales,): of their gamma priors
    rate: np.ndarray  # (scales,)
    log_variance: np.ndarray  # (weights,): the part of each prior variance that is not a scale
    pinned: np.ndarray  # (weights,): true where `raw` is fixed, so that the scale is the weight
    unit: np.ndarray | float = 1.0  # the size of a `raw` of 1 in the model's own variable


class Likelihood(NamedTuple):
    """The rest of the log-density, and its gradient, as functions of outputs (rows, outputs)."""

    value: Callable[[np.ndarray], float]
    slope: Callable[[np.ndarray], np.ndarray]


class Attempt(NamedTuple):
    """How one trajectory went."""

    acceptance: float  # the probability
    accepted: bool
    diverged: bool


@dataclass
class Tuning:
    """What a chain learns during warm-up."""

    step: float = FIRST_STEP
    smoothed_step: float = FIRST_STEP  # a running average, which caps the step after warm-up
    ceiling: float = 1.0  # of the step
    age: int = 0
    curvature: np.ndarray | None = None  # (rows, outputs)

    @property
    def gain(self) -> float:
        """How fast the step size adapts."""
        return max(2 / math.sqrt(self.age + 3), 0.05)

    def back_off(self, diverged: bool) -> None:
        """Lower the step's ceiling after a divergence, and else raise it a little."""
        if self.age >= SETTLED_AGE:
            level = self.step if diverged else self.ceiling
            self.ceiling = min(level * math.exp(self.gain * (DIVERGENT_SHARE - diverged)), 1.0)


class NetworkMove:
    """The move for one network on inputs X (rows, features), with its working memory."""

    def __init__(self, wiring: Wiring, shift: float, X: np.ndarray) -> None:
        nodes, last = len(wiring.unit_scale), wiring.blocks[-1]
        self.wiring, self.size = wiring, last.start + last.units * last.inputs
        self.circuit = trajectory.Circuit(
            np.array(wiring.blocks),
            shift,
            make_tiles(X, nodes),
            wiring.unit_scale,
            wiring.input_scales,
            wiring.power,
        )
        self._particle = trajectory.make_particle(self.circuit, len(X))
        self._metric: Metric | None = None
        self._curvature: np.ndarray | None = None
        self.outputs = self._particle.outputs.copy()
        self.active = 0

    def _metric_for(self, curvature: np.ndarray) -> Metric:
        if self._metric is None or curvature is not self._curvature:
            self._metric = Metric(self.wiring, self.circuit.tiles, curvature)
            self._curvature = curvature
        return self._metric

    def _start(
        self, state: State, metric: Metric, noise: np.ndarray
    ) -> tuple[trajectory.Geometry, float]:
        """Anchor the scales, put the particle at the state, and return its prior energy."""
        floored = np.log(np.exp(state.log_scales) + metric.floor)
        anchor = floored + ANCHOR_SPREAD * noise
        variance = np.exp(state.log_variance + metric.log_variances(anchor))
        geometry = metric.at(anchor, variance, state.pinned, state.shape, state.rate)
        change = metric.log_variances(floored - anchor)
        stretch, particle = np.exp(geometry.freedom * change / 2), self._particle
        z = particle.position[: self.size]
        z[:] = state.raw * np.sqrt(variance) * np.exp(change / 2) / stretch
        particle.position[self.size :] = state.log_scales
        particle.by_weight[trajectory.VELOCITY] = 0.0
        trajectory.drift(self.circuit, geometry, particle, 0.0)
        z += particle.by_weight[trajectory.TAKEN, : self.size] / stretch
        return geometry, trajectory.drift(self.circuit, geometry, particle, 0.0)

    def evaluate(self, state: State) -> None:
        """Set `outputs` to those of a state."""
        flat = Metric(self.wiring, self.circuit.tiles, 0 * self.outputs)
        self._start(state, flat, np.zeros(len(state.log_scales)))
        self.outputs = self._particle.outputs.copy()

    def run(
        self,
        state: State,
        likelihood: Likelihood,
        tuning: Tuning,
        leapfrogs: int,
        rng: np.random.Generator,
    ) -> tuple[State, Attempt]:
        """Follow one trajectory. Return the next state, and how the trajectory went."""
        if tuning.curvature is None:
            tuning.curvature = self._measure(likelihood)
        metric = self._metric_for(tuning.curvature)
        network = self.circuit
        particle = self._particle
        geometry, energy = self._start(state, metric, rng.standard_normal(len(state.log_scales)))
        normal = rng.standard_normal(len(particle.position)) * (geometry.spread > 0)
        particle.momentum[:] = metric.momentum(geometry, normal)
        before = energy - likelihood.value(particle.outputs) + normal @ normal / 2
        step = tuning.step * math.exp(STEP_JITTER * rng.uniform(-1, 1))
        for leap in range(leapfrogs + 1):
            time = step if 0 < leap < leapfrogs else step / 2
            kinetic = trajectory.kick(
                network, geometry, particle, likelihood.slope(particle.outputs), time
            )
            if not kinetic < 1e3 * len(normal):
                return state, Attempt(0.0, accepted=False, diverged=True)
            if leap < leapfrogs:
                energy = trajectory.drift(network, geometry, particle, step)
        after = energy - likelihood.value(particle.outputs) + kinetic
        acceptance = math.exp(min(before - after, 0.0)) if math.isfinite(after) else 0.0
        diverged = not after - before < DIVERGENT_ENERGY
        attempt = Attempt(acceptance, rng.random() < acceptance, diverged)
        if not attempt.accepted:
            return state, attempt
        self._keep(metric)
        log_scales = particle.position[self.size :].copy()
        floored = metric.log_variances(np.log(np.exp(log_scales) + metric.floor))
        weights = particle.by_weight[trajectory.WEIGHT, : self.size]
        raw = np.where(
            state.pinned, state.raw, weights / np.exp((state.log_variance + floored) / 2)
        )
        return state._replace(raw=raw, log_scales=log_scales), attempt

    def _keep(self, metric: Metric) -> None:
        """Note the outputs and the active units where the particle is."""
        self.outputs = self._particle.outputs.copy()
        block, tiles = self.wiring.blocks[-2], self.circuit.tiles
        rows = tiles[:: -(-len(tiles) // 4), block.input_nodes, : len(self.outputs)]
        effects = metric.totals @ block.of(self._particle.weights) ** 2 * rows.var(axis=(0, 2))
        self.active = int(np.count_nonzero(effects / 2 > ACTIVE_NATS))

    def _measure(self, likelihood: Likelihood) -> np.ndarray:
        """Return the size of the likelihood's curvature in each output, by finite differences.

        The rows move by fixed random signs, because a centred output hides a common shift.
        """
        nudge = np.random.default_rng(0).choice([-0.01, 0.01], len(self.outputs))
        slope, curvature = likelihood.slope(self.outputs).copy(), np.empty_like(self.outputs)
        for c in range(self.outputs.shape[1]):
            moved = self.outputs.copy()
            moved[:, c] += nudge
            curvature[:, c] = np.abs(likelihood.slope(moved) - slope)[:, c] / 0.01
        return np.nan_to_num(curvature, posinf=0.0)

    def learn(self, tuning: Tuning, likelihood: Likelihood, excess_acceptance: float) -> None:
        """Adapt the step size and the curvature after a move. This is for warm-up only."""
        tuning.age += 1
        tuning.step = min(tuning.step * math.exp(tuning.gain * excess_acceptance), tuning.ceiling)
        recent = min(4 / tuning.age, 1)
        tuning.smoothed_step *= (tuning.step / tuning.smoothed_step) ** recent
        if tuning.age % CURVATURE_EVERY == 1 and tuning.curvature is not None:
            share = max(12 / (tuning.age + 11), 0.05)
            tuning.curvature = (1 - share) * tuning.curvature + share * self._measure(likelihood)
