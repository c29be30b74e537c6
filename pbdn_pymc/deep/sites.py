"""Finding the networks in a model that `NetworkStep` can update, and reading them from a point.

A network is a `pbdn` or an iSHM. The step needs fixed inputs, and the rest of the model must read
the network only through its output.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pbdn_pymc.backend.graphs import is_fixed, made_by, plain
from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.backend.variables import LogScaleRV
from pbdn_pymc.deep.architecture import SHIFT, Architecture, Block, Wiring
from pbdn_pymc.deep.distributions import Outputs, RawWeightRV
from pbdn_pymc.deep.move import NetworkMove, State
from pbdn_pymc.ishm.distributions import HyperGammaRV, LogWeightRV, RawCoefficientRV
from pbdn_pymc.ishm.operators import Rate, parts_of

WEIGHT_RVS = (RawWeightRV, LogWeightRV, RawCoefficientRV)


@dataclass(frozen=True)
class DeepSite:
    """A `pbdn`. Its Student-t weights are normal given a variance each, which `read` draws."""

    keys: tuple[str, ...]  # the names of log_scale and raw in a point
    architecture: Architecture

    def move(self, X: np.ndarray, point: Point) -> NetworkMove:
        if X.shape[1] != self.architecture.n_inputs:
            raise ValueError(
                f"The network has {self.architecture.n_inputs} features, but X has {X.shape[1]}."
            )
        return NetworkMove(self.architecture.wiring, SHIFT, X)

    def read(self, point: Point, given: list[np.ndarray], rng: np.random.Generator) -> State:
        log_scales, raw = (point[key].astype(float) for key in self.keys)
        shape, rate = self.architecture.gammas
        variance, count = np.ones(len(raw)), self.architecture.n_tailed
        if tails := self.architecture.tails:
            variance[:count] = (tails + raw[:count] ** 2) / rng.chisquare(tails + 1, count)
        unit, pinned = np.sqrt(variance), np.zeros(len(raw), bool)
        return State(raw / unit, log_scales, shape, rate, np.log(variance), pinned, unit)

    def values(self, state: State) -> list[np.ndarray]:
        return [state.log_scales, state.raw * state.unit]


@dataclass(frozen=True)
class ShallowSite:
    """An iSHM, as a network of one layer whose output weights are their own scales.

    Its Student-t coefficients are normal given a precision each, which `read` draws afresh.
    """

    keys: tuple[str, ...]  # the names of log_r, beta_raw, and b unless it is fixed

    def move(self, X: np.ndarray, point: Point) -> NetworkMove:
        size, fixed = point[self.keys[1]].shape
        if X.shape[1] != fixed - 1:
            raise ValueError(f"The iSHM has {fixed - 1} features, but X has {X.shape[1]}.")
        end, count = size * fixed, size * (len(self.keys) - 1)
        blocks = (
            Block(0, fixed, size, fixed, 0),
            Block(0, fixed, size, 0, fixed),
            Block(end, fixed + size, 1, fixed, size),
            Block(end + size, fixed + size, 1, 0, 0),
        )
        unit_scale = np.full(fixed + size + 1, count, np.uintp)
        unit_scale[fixed : fixed + count - size] = range(size, count)
        input_scales = np.full((2, fixed + size), count, np.uintp)
        input_scales[0, fixed:] = range(size)
        is_r = np.arange(count) < size
        return NetworkMove(Wiring(blocks, unit_scale, input_scales, 1.0 + is_r, is_r), 0.0, X)

    def read(self, point: Point, given: list[np.ndarray], rng: np.random.Generator) -> State:
        log_r, raw, *log_b = (point[key].astype(float) for key in self.keys)
        gamma0, c0, truncation, alpha_shape, *of_b = given
        alpha = rng.gamma(alpha_shape + 0.5, 1 / (1 + raw**2 / 2))
        variance = (1.0 if log_b else of_b[0][:, None]) / alpha
        gammas = [(gamma0 / truncation, c0), *([of_b] if log_b else [])]
        shape, rate = np.repeat([[each.item() for each in g] for g in gammas], len(raw), 0).T.copy()
        return State(
            np.append(raw * np.sqrt(alpha), np.ones(len(raw))),
            np.concatenate([log_r, *log_b]),
            shape,
            rate,
            np.append(np.log(variance), np.zeros(len(raw))),
            np.arange(raw.size + len(raw)) >= raw.size,
            unit=np.append(alpha**-0.5, np.ones(len(raw))),
        )

    def values(self, state: State) -> list[np.ndarray]:
        size = np.count_nonzero(state.pinned)
        raw = (state.raw * state.unit)[:-size].reshape(size, -1)
        return [state.log_scales[:size], raw, state.log_scales[size:]][: len(self.keys)]


type NetworkSite = DeepSite | ShallowSite


class Found(NamedTuple):
    """A network in a model's graph."""

    site: NetworkSite
    output: Variable
    variables: tuple[Variable, ...]
    given: tuple[Variable, ...] = ()  # an iSHM's gamma0, c0, K, alpha_shape, then b or its prior


def _keys(model: pm.Model, kinds: Mapping[Variable, type]) -> tuple[str, ...] | None:
    """Return the variables' names in a point, if all are free and as we declared them."""
    for variable, kind in kinds.items():
        if variable not in model.free_RVs or not made_by(variable, kind):
            return None
        if (model.rvs_to_transforms[variable] is None) == (kind is HyperGammaRV):
            return None
    return tuple(model.rvs_to_values[variable].name for variable in kinds)


def _found(model: pm.Model, output: Variable) -> Found | None:
    if made_by(output, Outputs):
        _, log_scale, raw = map(plain, output.owner.inputs)
        if not (keys := _keys(model, {log_scale: LogScaleRV, raw: RawWeightRV})):
            return None
        return Found(DeepSite(keys, output.owner.op.architecture), output, (log_scale, raw))
    if (parts := parts_of(output)) is None:
        return None
    log_r, raw, b = parts["log_r"], parts["beta_raw"], parts["b"]
    kinds = {log_r: LogWeightRV, raw: RawCoefficientRV} | ({} if is_fixed(b) else {b: HyperGammaRV})
    if not (keys := _keys(model, kinds)):
        return None
    of_b = b.owner.inputs[2:] if b in kinds else [b]
    given = (*log_r.owner.inputs[2:], *raw.owner.inputs[2:], *of_b)
    return Found(ShallowSite(keys), output, tuple(kinds), given)


def find_networks(model: pm.Model) -> list[Found]:
    """Return the networks that `NetworkStep` can update, in the order of the model's variables."""
    if any(made_by(y, MinibatchRandomVariable) for y in model.observed_RVs):
        return []
    terms = [*(each for rv in model.basic_RVs for each in rv.owner.inputs), *model.potentials]
    outputs = [each for each in ancestors(terms) if made_by(each, (Outputs, Rate))]
    networks = [
        found
        for output in outputs
        if is_fixed(output.owner.inputs[0])
        and (found := _found(model, output))
        and not set(found.variables) & set(ancestors(terms, [output, *model.basic_RVs]))
    ]
    return sorted(networks, key=lambda found: model.free_RVs.index(found.variables[0]))
