"""Layers of point estimates, checked on rows that they have not seen.

A point estimate fits some of its rows' noise. The next layer reads that noise as signal and
sharpens it, and the training likelihood rewards this. So pilot stacks grow beside the real one,
each without a fold of the rows. The folds set each layer's confidence, and score its depth.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from pbdn_pymc.backend.threads import on_one_thread, run_jobs
from pbdn_pymc.stacking.building import Builder
from pbdn_pymc.stacking.calibration import Calibration, NewLayer, calibrate
from pbdn_pymc.stacking.layers import Layer, LayerInputs
from pbdn_pymc.stacking.optimised import SGDTrainer
from pbdn_pymc.stacking.search import HELD_OUT
from pbdn_pymc.stacking.stack import Stack
from pbdn_pymc.stacking.trainer import Task
from pbdn_pymc.tables import holdout

FOLDS = 5
"""The number of folds. The last is never held out, so that every class is trained on."""

ENOUGH_CELLS, ENOUGH_ROWS = 200_000, (200, 2000)
"""Folds are held out until they hold 200,000 cells of X, counted as 200 to 2,000 rows."""

LONG_TABLE, SPARED_SHARE, SPARED_ROWS = 20_000, 0.1, 10_000
"""A table of 20,000 rows or more gets no pilots. A tenth of it is held out, up to 10,000 rows."""

TIGHT_INPUTS, TIGHTEST = 8, 0.1
"""The tight prior multiplies b by 8 / inputs, kept between 0.1 and 1."""


class Validated:
    """Adds layers as `sides` would, but calibrated, and with a held-out score.

    The trainer of `sides` must be an `SGDTrainer` or a `MAPTrainer`. Pilots always use the former.
    """

    def __init__(self, sides: Builder) -> None:
        assert isinstance(sides.trainer, SGDTrainer)
        self._sides, self._rows, self._trainer = sides, sides.rows, sides.trainer
        self._is_long = len(sides.rows.y) >= LONG_TABLE
        self._pilots: dict[int, list[tuple[Layer, ...]]] = {}

    def deepen(self, stacks: dict[int, Stack]) -> dict[int, Stack]:
        """Add a layer to each of the stacks, which are keyed by their position in the fit."""
        return {n: on_one_thread(self._deepened, n, stack) for n, stack in stacks.items()}

    def _deepened(self, position: int, stack: Stack) -> Stack:
        if not (folds := self._folds(position)):
            return self._sides.deepen({position: stack})[position]
        self._sides.advance(f"Building layer {len(stack.layers) + 1}")
        inputs = self._sides.inputs(stack.layers)
        if self._is_long:
            trainer = replace(self._trainer, b_share=_b_shares(inputs)[0])
            (fit,) = self._fit(trainer, [inputs], folds, position)
            best = calibrate([fit], folds, self._rows)
        else:
            pilots = self._pilots.setdefault(position, [()] * len(folds))
            while len(pilots[0]) <= len(stack.layers):  # after a warm start they have to catch up
                b_share, best = self._deepen_pilots(pilots, folds, position)
            trainer = replace(self._trainer, b_share=b_share)
            (fit,) = self._fit(trainer, [inputs], [np.zeros_like(folds[0])], position)
        layer, head = fit.sharpened(best.sharpness)[-1], replace(fit.head, trust=best.trust)
        grown = self._sides.stacked(stack, layer, head)
        scores = grown.scores[-1] | {HELD_OUT: best.log_likelihood}
        return replace(grown, scores=(*grown.scores[:-1], scores))

    def _deepen_pilots(
        self, pilots: list[tuple[Layer, ...]], folds: list[np.ndarray], position: int
    ) -> tuple[float, Calibration]:
        """Add a layer to each pilot in place, at the share of b that predicts the folds best."""
        inputs, tried = [self._sides.inputs(below) for below in pilots], []
        for b_share in _b_shares(inputs[0]):
            trainer = replace(SGDTrainer(**vars(self._trainer)), b_share=b_share)
            fits = self._fit(trainer, inputs, folds, position)
            tried.append((b_share, calibrate(fits, folds, self._rows), fits))
        b_share, best, fits = max(tried, key=lambda each: each[1].log_likelihood)
        pilots[:] = [fit.sharpened(best.sharpness) for fit in fits]
        return b_share, best

    def _folds(self, position: int) -> list[np.ndarray]:
        """Return a mask for each fold that is held out. A tiny table may have none."""
        groups, y, rng = self._rows.groups, self._rows.y, self._sides.rng(position)
        if self._is_long:
            found = [holdout.held_out(groups, min(SPARED_SHARE, SPARED_ROWS / len(y)), rng, y)]
        else:
            enough, found = np.clip(ENOUGH_CELLS // self._rows.matrix.shape[1], *ENOUGH_ROWS), []
            for fold in islice(holdout.folds(groups, FOLDS, rng, y), FOLDS - 1):
                if np.sum(found) < enough:
                    found.append(fold)
        return [fold for fold in found if fold.any()]

    def _fit(
        self,
        trainer: SGDTrainer,
        inputs: Sequence[LayerInputs],
        folds: Sequence[np.ndarray],
        position: int,
    ) -> list[NewLayer]:
        """Fit a layer to each of the inputs, without the rows of its fold."""
        rows, classes = self._rows, range(self._rows.y.max() + 1)
        jobs = [
            (
                trainer.run,
                Task(each, rows.y == side, rows.weights * ~fold, rows.groups),
                self._sides.rng(position, len(each.below), side, run),
            )
            for run, (each, fold) in enumerate(zip(inputs, folds, strict=True))
            for side in classes
        ]
        ran = iter(run_jobs(jobs, self._sides.n_jobs))
        return [NewLayer.of([next(ran) for _ in classes], each, rows) for each in inputs]


def _b_shares(inputs: LayerInputs) -> list[float]:
    """Return the shares of the evidence's b to try for a layer, the likeliest first.

    The whole of b suits features that all matter a little, such as pixels. A tight share picks out
    a few of many. Upper layers always get it, since their inputs repeat one another.
    """
    tight = float(np.clip(TIGHT_INPUTS / inputs.shape[1], TIGHTEST, 1.0))
    return [tight] if inputs.below else [1.0, tight] if tight < 0.5 else [1.0]
