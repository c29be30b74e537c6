"""Starting a chain from a fitted network, by Adam on batches of rows.

A chain that starts at random spends its warm-up climbing, and may settle for calling the unfitted
rows noise. Some rows are held out of the descent, so that it goes on for as long as it finds
signal, and stops before it fits noise. None of this affects what the chain converges to.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.kernels.descent import Descender, descend, outputs_at
from pbdn_pymc.deep.kernels.passes import make_tiles
from pbdn_pymc.deep.move import NetworkMove
from pbdn_pymc.deep.sites import DeepSite

FIRST_C0 = 2.0

BATCH_ROWS, MOST_BATCHES = 128, 20
"""Where a batch's slope costs as much as all the rows', they make at most so many batches."""

HELD_SHARE, MOST_HELD = 0.15, 5000
PRECISION = 0.5
"""The descent has a fixed normal prior. Learning the scales at the same time collapses them."""

RATE, SLOWING = 0.025, 0.9
"""Adam's first step size, and its factor after each round without a gain."""

ROUND_STEPS, ROUND_PASSES, MOST_ROUNDS = (25, 1000), 2, 100
"""A round takes so many passes over the rows, within these numbers of steps."""

LEAST_GAIN, PATIENCE = 0.003, 5
"""The descent ends after so many rounds that gain fewer nats for each held-out row."""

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
    rng : numpy.random.Generator
    """

    def __init__(
        self,
        site: DeepSite,
        move: NetworkMove,
        batch_slope: Callable[[np.ndarray, np.ndarray], np.ndarray],
        is_by_row: bool,
        rng: np.random.Generator,
    ) -> None:
        self.architecture = architecture = site.architecture
        self.keys, self.outputs, self.batch_slope, self.rng = (
            site.keys,
            move.outputs,
            batch_slope,
            rng,
        )
        n_rows, start, circuit = len(move.outputs), starting_point(architecture, rng), move.circuit
        held = min(int(HELD_SHARE * n_rows), MOST_HELD)
        self.held, self.rows = np.split(rng.permutation(n_rows), [held])
        self.size = min(max(BATCH_ROWS, 0 if is_by_row else n_rows // MOST_BATCHES), len(self.rows))
        self.log_scale, self.steps = start["log_scale"], 0
        weights = (start["raw"] * architecture.spreads(self.log_scale)).astype(np.float32)
        batch = make_tiles(np.zeros((self.size, 0)), architecture.n_nodes)
        slopes = make_tiles(np.zeros((batch.shape[2], 0)), architecture.n_nodes)[0]
        tiles, zeros = (circuit.tiles, batch, slopes), np.zeros((4, len(weights)), np.float32)
        self.descender = Descender(
            circuit.blocks, circuit.shift, *tiles, PRECISION, weights, *zeros
        )

    def run(
        self,
        point: Point,
        waiting: Sequence[int],
        refresh: Callable[[], None],
        density: Callable[[], float],
    ) -> None:
        """Fit the network, first with the `waiting` outputs at 0 and then with them too.

        `refresh` updates the likelihood's own variables, and `density` evaluates it.
        """
        moving = np.ones(self.architecture.outputs)
        moving[list(waiting)] = 0.0
        for block in self.architecture.blocks[-2:]:
            block.of(self.descender.weights)[list(waiting)] = 0.0
        self._descend(moving, RATE, refresh, density)
        if waiting:
            self._descend(np.ones(len(moving)), RATE / 2, refresh, density)
        weights = self.descender.average.astype(float)
        log_scale = likeliest_scales(self.architecture, weights, self.log_scale)
        values = log_scale, weights / self.architecture.spreads(log_scale)
        point |= {
            key: each.astype(point[key].dtype) for key, each in zip(self.keys, values, strict=True)
        }

    def _descend(
        self,
        moving: np.ndarray,
        rate: float,
        refresh: Callable[[], None],
        density: Callable[[], float],
    ) -> None:
        outputs, everything, stale = self.outputs, np.arange(len(self.outputs)), 0
        outputs_at(self.descender, self.descender.weights, everything, outputs)
        best = outputs[self.held]
        for done in range(MOST_ROUNDS):
            self._round(moving, rate)
            outputs_at(self.descender, self.descender.average, everything, outputs)
            refresh()
            # Putting back the best outputs of the held-out rows shows what those rows have gained.
            now, new = density(), outputs[self.held]
            outputs[self.held] = best
            gain = now - density()
            outputs[self.held], best = new, new if gain > 0 else best
            stale = 0 if gain > LEAST_GAIN * len(new) else stale + 1
            rate *= SLOWING if stale else 1.0
            if stale >= PATIENCE + done // 8:
                return

    def _round(self, moving: np.ndarray, rate: float) -> None:
        """Take a round of steps, and average the weights over them."""
        steps = int(np.clip(ROUND_PASSES * len(self.rows) // self.size, *ROUND_STEPS))
        passes = -(-steps * self.size // len(self.rows))
        order = np.concatenate([self.rng.permutation(self.rows) for _ in range(passes)])
        f, factors = np.empty((self.size, len(moving))), moving * len(self.rows) / self.size
        for taken, rows in enumerate(order[: steps * self.size].reshape(steps, -1), 2):
            self.steps += 1
            outputs_at(self.descender, self.descender.weights, rows, f)
            slope = self.batch_slope(rows, f) * factors
            descend(self.descender, slope, rate * min(1.0, self.steps / 10), self.steps, 2 / taken)


def likeliest_scales(
    architecture: Architecture, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Return the log-scales that are likeliest given the weights, by Newton's method."""
    index, (shape, rate) = architecture.wiring.scales_of_weights(), architecture.gammas
    power, squares, log_scale = (
        architecture.wiring.power,
        weights**2 + SMALLEST_SQUARE,
        start.copy(),
    )
    for kind in [*index] * 8:  # a weight has one scale of each kind, so those are independent
        ratios = squares * np.exp(-np.append(power * log_scale, 0.0)[index].sum(axis=0))
        count, total = (np.bincount(kind, each, len(start) + 1)[:-1] for each in (None, ratios))
        slope = shape - rate * np.exp(log_scale) + power * (total - count) / 2
        log_scale += (count > 0) * (slope / (rate * np.exp(log_scale) + total / 2)).clip(-1, 1)
    return log_scale
