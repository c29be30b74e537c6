"""Starting a chain from a fitted network, by Adam on batches of rows.

A chain that starts at random spends its warm-up climbing, and may settle for calling the unfitted
rows noise. Some rows are held out of the descent, so that it goes on for as long as it finds
signal, and stops before it fits noise. None of this affects what the chain converges to.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.backend.threads import stop_if_asked
from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.kernels.descent import Descender, descend, outputs_at
from pbdn_pymc.deep.kernels.passes import make_tiles
from pbdn_pymc.deep.move import NetworkMove
from pbdn_pymc.deep.sites import DeepSite
from pbdn_pymc.tables.holdout import held_out

FIRST_C0 = 2.0

BATCH_ROWS, MOST_BATCHES = 128, 20
"""Where a batch's slope costs as much as all the rows', they make at most so many batches."""

HELD_SHARE, MOST_HELD = 0.15, 5000
PRECISION = 0.2
"""The descent has a fixed normal prior. Learning the scales at the same time collapses them."""

LASSO, GROUP, MANY_FEATURES = 0.06, 0.3, 100
"""Weights from the inputs also have a lasso penalty, of this times the root of the rows, which is
how the slope of a useless weight grows. This share of it acts on an input's weights together.
Without it, every useless column gets weights, and a chain is very slow to take them away. It is
weaker on fewer features than these, and fades where the rows outnumber the weights."""


SHARPNESS = 2.0
"""First-layer weights start this much larger than a chain's, so that bends are soon found."""

RATE, SLOWING = 0.025, 0.95
"""Adam's first step size, and its factor after each round without a gain."""

FULL_RATE_ROWS = 10_000
"""A longer table is fitted more closely: its steps and its least gain are smaller."""

ROUND_STEPS, ROUND_PASSES, MOST_ROUNDS = (25, 1000), 2, 300
"""A round takes so many passes over the rows, within these numbers of steps."""

LEAST_GAIN, PATIENCE = 0.003, 6
"""The descent ends after so many rounds that gain fewer nats for each held-out row, and one
more for every four rounds that it has taken."""

SMALLEST_SQUARE = 1e-4
"""This is added to each squared weight, so that no scale starts at zero."""


def starting_point(architecture: Architecture, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return typical scales, and random weights whose outputs are near zero."""
    raw = 0.5 * rng.standard_normal(architecture.n_weights)
    raw[architecture.blocks[-2].start :] *= 0.1
    # A chain shrinks the output weights sooner than it grows them, so c0 starts low.
    typical = [FIRST_C0 if s.name == "c0" else s.shape / s.rate for s in architecture.scales]
    return {"log_scale": np.log(typical), "raw": raw}


class WarmStart:
    """The descent of one network, which updates a point in place.

    Parameters
    ----------
    site : DeepSite
    move : NetworkMove
        It holds the rows, and its `outputs` follow the descent.
    batch_slope : callable
        Takes some rows and their outputs, and returns the log-likelihood's slope.
    is_by_row : bool
        Whether that costs time in proportion to the batch.
    groups : ndarray of shape (rows,), or None
        The rows of a group are held out together.
    rng : numpy.random.Generator
    """

    def __init__(
        self,
        site: DeepSite,
        move: NetworkMove,
        batch_slope: Callable[[np.ndarray, np.ndarray], np.ndarray],
        is_by_row: bool,
        groups: np.ndarray | None,
        rng: np.random.Generator,
    ) -> None:
        self.architecture, self.keys, self.circuit = site.architecture, site.keys, move.circuit
        self.outputs, self.batch_slope, self.rng = move.outputs, batch_slope, rng
        n_rows = len(move.outputs)
        self.everything, share = np.arange(n_rows), min(HELD_SHARE, MOST_HELD / n_rows)
        held = held_out(self.everything if groups is None else groups, share, rng)
        self.held, self.rows = self.everything[held], self.everything[~held]
        self.size = min(max(BATCH_ROWS, 0 if is_by_row else n_rows // MOST_BATCHES), len(self.rows))

    def run(
        self,
        point: Point,
        waiting: Sequence[int],
        refresh: Callable[[], None],
        density: Callable[[], float],
    ) -> None:
        """Fit the network, first with the `waiting` outputs at 0 and then with them if they help.

        Shrunk outputs are fitted from the start, and are set to 0 in the end unless they help.
        `refresh` updates the likelihood's own variables, and `density` evaluates it.
        """
        architecture, first = self.architecture, dict(point)
        self._refresh, self._density = refresh, density
        means, smooth = self._without(waiting), self._without(())
        for block in architecture.blocks[1::2]:
            block.of(smooth)[:, 1 + architecture.n_features : block.input_nodes.stop] = 0.0
        descender, free = self._descended(self._fresh(means), RATE), self._without(())
        best, reached = self.outputs[self.held], dict(point)

        def improves() -> bool:
            """Keep the outputs and the point if they beat the best so far, and else go back."""
            if better := self._gain_over(best) > 0:
                best[:] = self.outputs[self.held]
                reached.update(point)
            point.update(reached)
            return better

        if architecture.distances:
            # A fine basis fits a smooth curve roughly, and keeps the units from doing better.
            point |= first
            rival = self._descended(self._fresh(means * smooth), RATE)
            descender, free = (rival, smooth) if improves() else (descender, free)
        weights = descender.average.astype(float)
        if waiting:
            descender.free[:] = free
            self._descended(descender, RATE / 4)
            weights = descender.average.astype(float) if improves() else weights
        if architecture.shrunk:
            fewer = weights * self._without(range(-architecture.shrunk, 0))
            outputs_at(descender, fewer.astype(np.float32), self.everything, self.outputs)
            refresh()
            weights = fewer if improves() else weights
        log_scale = likeliest_scales(architecture, weights)
        values = log_scale, weights / architecture.spreads(log_scale)
        point |= {
            key: each.astype(point[key].dtype) for key, each in zip(self.keys, values, strict=True)
        }

    def _without(self, outputs: Sequence[int]) -> np.ndarray:
        """Return 0 for each weight of these outputs, and 1 for the others."""
        mask = np.ones(self.architecture.n_weights, np.float32)
        for block in self.architecture.blocks[-2:]:
            block.of(mask)[list(outputs)] = 0.0
        return mask

    def _fresh(self, free: np.ndarray) -> Descender:
        """Return a descent from random weights, of which those that are not `free` stay at 0."""
        architecture, circuit, self._steps = self.architecture, self.circuit, 0
        start = starting_point(architecture, self.rng)
        weights = (free * start["raw"] * architecture.spreads(start["log_scale"])).astype(
            np.float32
        )
        architecture.blocks[1].of(weights)[:, : 1 + architecture.n_features] *= SHARPNESS
        batch = make_tiles(np.zeros((self.size, 0)), architecture.n_nodes)
        slopes = make_tiles(np.zeros((batch.shape[2], 0)), architecture.n_nodes)[0]
        tiles, zeros = (circuit.tiles, batch, slopes), np.zeros((4, len(weights)), np.float32)
        precision = np.full_like(weights, PRECISION)
        return Descender(
            circuit.blocks, circuit.shift, *tiles, precision, weights, free.copy(), *zeros
        )

    def _descended(self, descender: Descender, rate: float) -> Descender:
        """Take rounds of steps until the held-out rows gain no more."""
        everything, stale = self.everything, 0
        fineness = min(1.0, FULL_RATE_ROWS / len(everything))
        outputs_at(descender, descender.weights, everything, self.outputs)
        best = self.outputs[self.held]
        for done in range(MOST_ROUNDS):
            self._round(descender, rate * fineness**0.4)
            self._penalise(descender)
            outputs_at(descender, descender.average, everything, self.outputs)
            self._refresh()
            if (gain := self._gain_over(best)) > 0:
                best = self.outputs[self.held]
            stale = 0 if gain > LEAST_GAIN * fineness * len(best) else stale + 1
            rate *= SLOWING if stale else 1.0
            if stale >= PATIENCE + done // 4:
                break
        return descender

    def _penalise(self, descender: Descender) -> None:
        """Set the precisions under which a normal prior pulls as the lasso would."""
        n_rows, n_features = len(self.rows), self.architecture.n_features
        strength = LASSO * (n_rows * min(1.0, n_features / MANY_FEATURES)) ** 0.5
        strength *= min(1.0, self.architecture.n_weights / n_rows) ** 2
        for block in self.architecture.blocks[1::2]:
            squares = block.of(descender.average)[:, 1:] ** 2
            squares = GROUP * squares.mean(axis=0) + (1 - GROUP) * squares + SMALLEST_SQUARE
            block.of(descender.precision)[:, 1:] = PRECISION + strength / np.sqrt(squares)

    def _gain_over(self, other: np.ndarray) -> float:
        """Return how much likelier the held-out rows are now than under some other outputs."""
        now, ours = self._density(), self.outputs[self.held]
        self.outputs[self.held] = other
        gain = now - self._density()
        self.outputs[self.held] = ours
        return gain

    def _round(self, descender: Descender, rate: float) -> None:
        """Take a round of steps, and average the weights over them."""
        steps = int(np.clip(ROUND_PASSES * len(self.rows) // self.size, *ROUND_STEPS))
        passes = -(-steps * self.size // len(self.rows))
        order = np.concatenate([self.rng.permutation(self.rows) for _ in range(passes)])
        f = np.empty((self.size, self.architecture.outputs))
        for taken, rows in enumerate(order[: steps * self.size].reshape(steps, -1), 2):
            self._steps += 1
            outputs_at(descender, descender.weights, rows, f)
            slope = self.batch_slope(rows, f) * (len(self.rows) / self.size)
            descend(descender, slope, rate * min(1.0, self._steps / 10), self._steps, 2 / taken)
        stop_if_asked()


def likeliest_scales(architecture: Architecture, weights: np.ndarray) -> np.ndarray:
    """Return the log-scales that are likeliest given the weights, by Newton's method."""
    index, (shape, rate) = architecture.wiring.scales_of_weights(), architecture.gammas
    power, squares = architecture.wiring.power, weights**2 + SMALLEST_SQUARE
    log_scale = np.log(shape / rate)
    for kind in [*index] * 12:  # a weight has one scale of each kind, so those are independent
        ratios = squares * np.exp(-np.append(power * log_scale, 0.0)[index].sum(axis=0))
        count, total = (np.bincount(kind, each, len(power) + 1)[:-1] for each in (None, ratios))
        slope = shape - rate * np.exp(log_scale) + power * (total - count) / 2
        log_scale += (count > 0) * (slope / (rate * np.exp(log_scale) + total / 2)).clip(-1, 1)
    return log_scale
