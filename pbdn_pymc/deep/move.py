"""One exact Hamiltonian move of all the weights and scales of a softplus network.

The right metric depends on the scales, and the scales must move with the weights to mix well.
So each move first draws an *anchor*, a noisy copy of the log-scales, and holds it fixed. The
metric and the step size are functions of the anchor. The trajectory then samples the weights and
scales given the anchor, whose density adds a soft tether to the energy. Both halves are Gibbs
updates of one joint distribution, so the move is exact once warm-up has ended.

The model's other continuous variables, laid end to end in one *vector*, move in the same
trajectory. So they follow the network along any ridge that they share with it.

Now and then a trajectory meets units too sharp for its step size, and diverges. It can then be
tried again with shorter steps, by delayed rejection (Modi, Barnett and Carpenter 2023).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pbdn_pymc.backend.pymc_internals import DIVERGENT_ENERGY
from pbdn_pymc.deep.architecture import Wiring
from pbdn_pymc.deep.kernels import trajectory
from pbdn_pymc.deep.kernels.passes import make_tiles
from pbdn_pymc.deep.mass import Gradient, Mass
from pbdn_pymc.deep.metric import ANCHOR_SPREAD, Metric

FIRST_STEP = 0.08
STEP_JITTER = 0.5
"""Each step size is drawn within this distance of the tuned one, in logarithms."""

RETRY_FINENESS = 3
"""A trajectory that diverges is tried again with this many times as many steps, each shorter."""

CURVATURE_EVERY = 4
ACTIVE_NATS = 1.0
"""A unit is active if its direct effect on the outputs is worth this much log-likelihood."""

LIGHTNESS, LONGEST_STEP = 3.0, 0.6
"""The vector's step, in its conditional standard deviations, is LIGHTNESS times the network's, so
that it keeps up with the outputs. It is at most LONGEST_STEP / size ** (1 / 4), which keeps the
vector's part of the energy error small (Beskos et al. 2013)."""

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


class Likelihood(NamedTuple):
    """The rest of the log-density, as a function of outputs (rows, outputs) and the vector."""

    value: Callable[[np.ndarray, np.ndarray], float]
    gradient: Callable[[np.ndarray, np.ndarray], np.ndarray]  # flat: the outputs, then the vector
    vector: np.ndarray = NO_VECTOR  # where it stands
    rides: np.ndarray = NO_VECTOR  # 0 for the entries that a trajectory must hold, and else 1

    def slopes(self, outputs: np.ndarray, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient in the outputs, and that in the vector."""
        flat = self.gradient(outputs, vector)
        return flat[: outputs.size].reshape(outputs.shape), flat[outputs.size :]

    def given(self, outputs: np.ndarray) -> tuple[Callable[[np.ndarray], float], Gradient]:
        """Return the log-density and its gradient as functions of the vector alone."""
        return partial(self.value, outputs), lambda vector: self.slopes(outputs, vector)[1]

    def slope(self, outputs: np.ndarray) -> np.ndarray:
        """Return the gradient in the outputs, with the vector where it stands."""
        return self.slopes(outputs, self.vector)[0]


class Phase(NamedTuple):
    """A point of a trajectory."""

    position: np.ndarray
    vector: np.ndarray
    momentum: np.ndarray
    vector_momentum: np.ndarray  # in coordinates where its mass is 1

    def reversed(self) -> "Phase":
        return Phase(self.position, self.vector, -self.momentum, -self.vector_momentum)


class Attempt(NamedTuple):
    """How one trajectory went."""

    acceptance: float  # the probability
    accepted: bool
    diverged: bool
    vector: np.ndarray  # where it now stands


@dataclass
class Tuning:
    """What a chain learns during warm-up."""

    step: float = FIRST_STEP
    smoothed_step: float = FIRST_STEP  # a running average, which caps the step after warm-up
    age: int = 0
    curvature: np.ndarray | None = None  # (rows, outputs)

    @property
    def gain(self) -> float:
        """How fast the step size adapts."""
        return max(2 / math.sqrt(self.age + 3), 0.05)

    @property
    def share(self) -> float:
        """The weight of a new measurement of curvature, or 0 if none is due."""
        return max(12 / (self.age + 11), 0.05) if self.age % CURVATURE_EVERY == 1 else 0.0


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

    def _start(self, state: State, metric: Metric, noise: np.ndarray) -> trajectory.Geometry:
        """Anchor the scales, and set the particle's position to that of the state."""
        floored = np.log(np.exp(state.log_scales) + metric.floor)
        anchor = floored + ANCHOR_SPREAD * noise
        variance = np.exp(state.log_variance + metric.log_variances(anchor))
        geometry = metric.at(anchor, variance, state.pinned, state.shape, state.rate)
        change = metric.log_variances(floored - anchor)
        stretch, particle = np.exp(geometry.freedom * change / 2), self._particle
        z = state.raw * np.sqrt(variance) * np.exp(change / 2) / stretch
        self._place(geometry, np.append(z, state.log_scales))
        particle.position[: self.size] += (
            particle.by_weight[trajectory.TAKEN, : self.size] / stretch
        )
        return geometry

    def evaluate(self, state: State) -> None:
        """Set `outputs` to those of a state."""
        flat = Metric(self.wiring, self.circuit.tiles, 0 * self.outputs)
        geometry = self._start(state, flat, np.zeros(len(state.log_scales)))
        self._place(geometry, self._particle.position)
        self.outputs = self._particle.outputs.copy()

    def run(
        self,
        state: State,
        likelihood: Likelihood,
        tuning: Tuning,
        mass: Mass,
        leapfrogs: int,
        rng: np.random.Generator,
        retries: bool = False,
    ) -> tuple[State, Attempt]:
        """Follow one trajectory. Return the next state, and how the trajectory went."""
        if tuning.curvature is None:
            tuning.curvature = self._measure(likelihood)
        metric, particle = self._metric_for(tuning.curvature), self._particle
        geometry = self._start(state, metric, rng.standard_normal(len(state.log_scales)))
        normal = rng.standard_normal(len(particle.position)) * (geometry.spread > 0)
        vector, longest = likelihood.vector, LONGEST_STEP / max(len(likelihood.vector), 1) ** 0.25
        momenta = metric.momentum(geometry, normal), rng.standard_normal(len(vector))
        start = Phase(particle.position.copy(), vector, *momenta)
        reach = likelihood.rides * min(LIGHTNESS, longest / tuning.step)
        follow = partial(self._follow, geometry, likelihood, mass, reach)
        step = tuning.step * math.exp(STEP_JITTER * rng.uniform(-1, 1))

        end, rise = follow(start, step, leapfrogs)
        if is_retry := retries and rise >= DIVERGENT_ENERGY:
            end, rise = follow(start, step / RETRY_FINENESS, leapfrogs * RETRY_FINENESS)
        acceptance, diverged = math.exp(-max(rise, 0.0)), rise >= DIVERGENT_ENERGY
        if not rng.random() < acceptance:
            return state, Attempt(acceptance, False, diverged, vector)
        if is_retry:
            # The way back must need its retry too, or the move would not be reversible.
            if follow(end.reversed(), step, leapfrogs)[1] < DIVERGENT_ENERGY:
                return state, Attempt(0.0, False, False, vector)
            self._place(geometry, end.position)
        return self._kept(state, metric), Attempt(acceptance, True, False, end.vector)

    def _place(self, geometry: trajectory.Geometry, position: np.ndarray) -> float:
        """Put the particle at a position, and return its energy apart from the likelihood's."""
        self._particle.position[:] = position
        self._particle.by_weight[trajectory.VELOCITY] = 0.0
        return trajectory.drift(self.circuit, geometry, self._particle, 0.0)

    def _follow(
        self,
        geometry: trajectory.Geometry,
        likelihood: Likelihood,
        mass: Mass,
        reach: np.ndarray,
        start: Phase,
        step: float,
        leapfrogs: int,
    ) -> tuple[Phase, float]:
        """Take leapfrog steps. Return where they end, and how much the total energy rose."""
        network, particle, vector = self.circuit, self._particle, start.vector
        potential = self._place(geometry, start.position)
        particle.momentum[:], momentum = start.momentum, start.vector_momentum.copy()
        kinetic = trajectory.kinetic_energy(network, geometry, particle) + momentum @ momentum / 2
        before = potential - likelihood.value(particle.outputs, vector) + kinetic
        for leap in range(leapfrogs + 1):
            time = step if 0 < leap < leapfrogs else step / 2
            by_outputs, by_vector = likelihood.slopes(particle.outputs, vector)
            kinetic = trajectory.kick(network, geometry, particle, by_outputs, time)
            if len(vector):
                momentum += time * mass.whiten(reach * by_vector)
                kinetic += momentum @ momentum / 2
            if not kinetic < DIVERGENT_ENERGY * len(start.position):
                return start, math.inf
            if leap < leapfrogs:
                potential = trajectory.drift(network, geometry, particle, step)
                vector = vector + step * reach * mass.shift(momentum) if len(vector) else vector
        rise = potential - likelihood.value(particle.outputs, vector) + kinetic - before
        end = Phase(particle.position.copy(), vector, particle.momentum.copy(), momentum)
        return end, math.inf if math.isnan(rise) else float(rise)

    def _kept(self, state: State, metric: Metric) -> State:
        """Return the state where the particle is, and note its outputs and its active units."""
        particle, block, tiles = self._particle, self.wiring.blocks[-2], self.circuit.tiles
        self.outputs = particle.outputs.copy()
        rows = tiles[:: -(-len(tiles) // 4), block.input_nodes, : len(self.outputs)]
        effects = metric.totals @ block.of(particle.weights) ** 2 * rows.var(axis=(0, 2))
        self.active = int(np.count_nonzero(effects / 2 > ACTIVE_NATS))
        log_scales = particle.position[self.size :].copy()
        floored = metric.log_variances(np.log(np.exp(log_scales) + metric.floor))
        weights = particle.by_weight[trajectory.WEIGHT, : self.size]
        raw = weights / np.exp((state.log_variance + floored) / 2)
        return state._replace(raw=np.where(state.pinned, state.raw, raw), log_scales=log_scales)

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
        tuning.step = min(tuning.step * math.exp(tuning.gain * excess_acceptance), 1.0)
        recent = min(4 / tuning.age, 1)
        tuning.smoothed_step *= (tuning.step / tuning.smoothed_step) ** recent
        if tuning.share and tuning.curvature is not None:
            tuning.curvature = tuning.curvature + tuning.share * (
                self._measure(likelihood) - tuning.curvature
            )
