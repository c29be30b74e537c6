"""Moves along the ridges between the user's variables and a deep network's direct weights.

Raising every cutpoint and the network's intercept together leaves the likelihood as it was, and so
does trading a linear term for the direct weights. Samplers that hold one side fixed cross such a
ridge only slowly. Here a slice sampler follows it. The outputs are linear in the direct weights,
so the network is not computed again.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm

from pbdn_pymc.backend.graphs import sources
from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.deep.density import Density
from pbdn_pymc.deep.move import NetworkMove
from pbdn_pymc.deep.sites import DeepSite
from pbdn_pymc.deep.slicing import slice_sample

MOST_ELEMENTS = 64
"""Each element of a variable up to this size is tried as a direction of its own."""

LEAST_EXPLAINED = 0.4
"""A direction is kept if the direct weights cancel this share of the curvature along it."""

NUDGE = 1e-3
"""The step of the finite differences."""


class Line(NamedTuple):
    """A ridge, as warm-up found it."""

    direction: Point  # in some of the user's variables
    weights: np.ndarray  # (outputs, 1 + features): the change that makes up for it
    point: Point  # where those variables stood
    outputs: list[np.ndarray]  # and where the networks did


def directions_in(model: pm.Model, names: Sequence[str], point: Point) -> list[Point]:
    """Return shifts of these variables: by element, whole, and whole with a parent of the prior."""
    rvs = {model.rvs_to_values[rv].name: rv for rv in model.free_RVs}
    found: list[Point] = []
    for name in names:
        value, read = point[name], sources(rvs[name].owner.inputs)
        if 1 < value.size <= MOST_ELEMENTS:
            found += [{name: each.reshape(value.shape)} for each in np.eye(value.size)]
        for parent in [name, *(other for other in names if rvs[other] in read)]:
            found.append({each: np.ones(point[each].shape) for each in (name, parent)})
    return found


def _shifted(point: Point, direction: Point, by: float) -> Point:
    return point | {n: np.asarray(point[n] + by * d, point[n].dtype) for n, d in direction.items()}


class Ridge:
    """Finds and follows the ridges of the network at `index` among `moves`."""

    def __init__(
        self, site: DeepSite, index: int, moves: Sequence[NetworkMove], density: Density
    ) -> None:
        self.site, self.index, self.moves, self.density = site, index, moves, density
        self.block, self.move = site.architecture.blocks[-1], moves[index]

    @cached_property
    def design(self) -> np.ndarray:
        """The inputs of the direct weights (rows, 1 + features), without the lookups."""
        tiles = self.move.circuit.tiles[:, self.block.input_nodes]
        return np.hstack(list(tiles)).T[: len(self.move.outputs)].astype(float)

    def _pull(self, point: Point, outputs: list[np.ndarray], change: np.ndarray) -> np.ndarray:
        """Return the likelihood's slope in the direct weights, after a change in them."""
        f = outputs[self.index] + self.design @ change.T
        return self.density.of(self.index, point, outputs).slope(f).T @ self.design

    def find(self, point: Point, directions: Sequence[Point]) -> list[Line]:
        """Fit the direct weights to each direction by a Newton step, and keep those that fit."""
        outputs, lines = [move.outputs.copy() for move in self.moves], []
        still = np.zeros((self.block.units, self.design.shape[1]))
        pull, identity = self._pull(point, outputs, still), np.eye(still.size)
        nudged = [self._pull(point, outputs, NUDGE * e.reshape(still.shape)) for e in identity]
        # The small addition settles the changes that the likelihood cannot see.
        curvature = (pull - np.array(nudged)).reshape(identity.shape) / NUDGE + 0.1 * identity
        if not np.isfinite(curvature).all():
            return []
        inverse = np.linalg.pinv(curvature.T)
        for direction in directions:
            push = (self._pull(_shifted(point, direction, NUDGE), outputs, still) - pull) / NUDGE
            weights = (inverse @ push.ravel()).reshape(still.shape)
            near = [_shifted(point, direction, by) for by in (-10 * NUDGE, 0.0, 10 * NUDGE)]
            bend = -np.diff([self.density.value(each, outputs) for each in near], 2).item()
            if np.vdot(weights, push) > LEAST_EXPLAINED * abs(bend) / (10 * NUDGE) ** 2:
                lines.append(Line(direction, weights, {n: point[n] for n in direction}, outputs))
        return lines

    def _gain(self, line: Line, point: Point) -> float:
        """Return the multiple of the line's weights that suits the other variables as they are now.

        It is measured where the line passes its point of warm-up, with the outputs of that time.
        So it is the same from every point on the line, which makes the move exact.
        """
        along = sum(np.vdot(d, line.point[n] - point[n]) for n, d in line.direction.items())
        length = sum(np.vdot(d, d) for d in line.direction.values())
        here, pushed, nudged = (
            np.vdot(line.weights, self._pull(at, line.outputs, change * line.weights))
            for by, change in ((0.0, 0.0), (NUDGE, 0.0), (0.0, NUDGE))
            for at in [_shifted(point, line.direction, along / length + by)]
        )
        return float(np.nan_to_num((pushed - here) / (here - nudged), posinf=0.0, neginf=0.0))

    def follow(self, line: Line, point: Point, rng: np.random.Generator) -> None:
        """Move the point and the network's outputs along a line, in place."""
        scales, key = self.site.keys
        weights, raw = self._gain(line, point) * line.weights, point[key].astype(float)
        spreads = self.block.of(self.site.architecture.spreads(point[scales].astype(float)))
        direct, f = self.block.of(raw)[:, : weights.shape[1]], self.move.outputs
        of_raw, of_f = weights / spreads[:, : weights.shape[1]], self.design @ weights.T
        outputs = [move.outputs for move in self.moves]

        def density(by: float) -> float:
            outputs[self.index] = f + by * of_f
            prior = -((direct + by * of_raw) ** 2).sum() / 2
            return prior + self.density.value(_shifted(point, line.direction, by), outputs)

        by = slice_sample(density, 0.0, rng)
        direct += by * of_raw
        self.move.outputs = f + by * of_f
        point |= _shifted(point, line.direction, by) | {key: raw.astype(point[key].dtype)}
