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

VECTOR_REACH = 3.0
"""The vector's mass is its curvature over the square of this, so it keeps up with the outputs."""

NO_VECTOR = np.zeros(0)


class State(NamedTuple):
    """A network's point, and what its prior is given the rest of the model."""

    raw: np.ndarray  # (weights,): each weight over its prior standard deviation
    log_scales: np.ndarray  # (scales,)
    shape: np.ndarray  # (scales,): of their gamma priors
    rate: np.ndarray  # (scales,)
    log_variance: np.ndarray  # (weights,): the part of each prior variance that is not a scale
    pinned: np.ndarray  # (weights,): true where `raw` is fixed, so that the scale is the weight
    unit: np.ndarray | float = 1.0  # the size of a `raw` of 1 in the model's own variable
    vector: np.ndarray = NO_VECTOR  # after a move, where the likelihood's vector stands


class Likelihood(NamedTuple):
    """The rest of the log-density, as a function of outputs (rows, outputs) and of a vector.

    The vector holds those variables of the likelihood that move in the network's trajectory.
    """

    value: Callable[[np.ndarray, np.ndarray], float]
    gradient: Callable[[np.ndarray, np.ndarray], np.ndarray]  # flat: the outputs, then the vector
    vector: np.ndarray = NO_VECTOR  # where it stands

    def slopes(self, outputs: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient in the outputs, and that in the vector."""
        flat = self.gradient(outputs, vector)
        return flat[: outputs.size].reshape(outputs.shape), flat[outputs.size :]

    def slope(self, outputs: np.ndarray) -> np.ndarray:
        """Return the gradient in the outputs, with the vector where it stands."""
        return self.slopes(outputs, self.vector)[0]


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
    hessian: np.ndarray | None = None  # (size, size): minus that of the log-density in the vector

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
        if tuning.curvature is None or tuning.hessian is None:
            tuning.curvature, tuning.hessian = self._measure(likelihood), self._hessian(likelihood)
        vector, reach = likelihood.vector, _inverse_root(tuning.hessian) * VECTOR_REACH
        state = state._replace(vector=vector)
        metric = self._metric_for(tuning.curvature)
        network = self.circuit
        particle = self._particle
        geometry, energy = self._start(state, metric, rng.standard_normal(len(state.log_scales)))
        normal = rng.standard_normal(len(particle.position)) * (geometry.spread > 0)
        particle.momentum[:] = metric.momentum(geometry, normal)
        momentum = rng.standard_normal(len(vector))  # in coordinates where its mass is 1
        kinetic = (normal @ normal + momentum @ momentum) / 2
        before = energy - likelihood.value(particle.outputs, vector) + kinetic
        step = tuning.step * math.exp(STEP_JITTER * rng.uniform(-1, 1))
        for leap in range(leapfrogs + 1):
            time = step if 0 < leap < leapfrogs else step / 2
            by_outputs, by_vector = likelihood.slopes(particle.outputs, vector)
            kinetic = trajectory.kick(network, geometry, particle, by_outputs, time)
            if len(vector):
                momentum += time * (by_vector @ reach)
                kinetic += momentum @ momentum / 2
            if not kinetic < 1e3 * len(normal):
                return state, Attempt(0.0, accepted=False, diverged=True)
            if leap < leapfrogs:
                energy = trajectory.drift(network, geometry, particle, step)
                vector = vector + step * (reach @ momentum) if len(vector) else vector
        after = energy - likelihood.value(particle.outputs, vector) + kinetic
        acceptance = math.exp(min(float(before - after), 0.0)) if math.isfinite(after) else 0.0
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
        return state._replace(raw=raw, log_scales=log_scales, vector=vector), attempt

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

    def _hessian(self, likelihood: Likelihood) -> np.ndarray:
        """Return minus the log-density's Hessian in the vector, by finite differences."""
        vector, nudge = likelihood.vector, 1e-4
        slopes = [
            likelihood.slopes(self.outputs, vector + nudge * each)[1]
            for each in np.eye(len(vector) + 1, len(vector))  # the last is no nudge at all
        ]
        hessian = np.nan_to_num((slopes[-1] - np.array(slopes))[:-1] / nudge, posinf=0, neginf=0)
        return (hessian + hessian.T) / 2

    def learn(self, tuning: Tuning, likelihood: Likelihood, excess_acceptance: float) -> None:
        """Adapt the step size and the curvature after a move. This is for warm-up only."""
        tuning.age += 1
        tuning.step = min(tuning.step * math.exp(tuning.gain * excess_acceptance), tuning.ceiling)
        recent = min(4 / tuning.age, 1)
        tuning.smoothed_step *= (tuning.step / tuning.smoothed_step) ** recent
        if tuning.age % CURVATURE_EVERY == 1:
            assert tuning.curvature is not None and tuning.hessian is not None  # `run` set them
            share = max(12 / (tuning.age + 11), 0.05)
            tuning.curvature = (1 - share) * tuning.curvature + share * self._measure(likelihood)
            tuning.hessian = (1 - share) * tuning.hessian + share * self._hessian(likelihood)


def _inverse_root(hessian: np.ndarray) -> np.ndarray:
    """Return R such that R R' is the inverse of the Hessian, made no flatter than the prior's 1."""
    values, vectors = np.linalg.eigh(hessian)
    return vectors / np.sqrt(np.maximum(np.abs(values), 1.0))
