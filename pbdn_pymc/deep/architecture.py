"""The shape of a deep network and the prior of its weights, as plain arrays.

The PyMC declaration, the sampler and a fitted model all read them from here. Nodes are numbered
in this order: the constant 1, the features, their ramps and distances, the codes of the
categories that are read by lookup, each layer's units, and the outputs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

SHIFT = 0.7
"""A hidden unit is its softplus less this, so that it is near zero at the origin."""

MASS = 8.0
"""The mass of the gamma process. More mass spreads the output over more units."""

VARIATION_RATE = 1.0
"""The rate of the scale that can shrink some outputs, such as the variation of an effect."""


class Block(NamedTuple):
    """One matrix (units, inputs) in the flat weights, and the nodes that it connects.

    The last `levels` inputs are indicators that have no node. Instead, each of the `codes` nodes
    that follow the others holds the position of one indicator that is 1.
    """

    start: int
    first_unit: int
    units: int
    first_input: int
    inputs: int
    levels: int = 0
    codes: int = 0

    def of(self, weights: Any) -> Any:
        """Return this matrix from flat weights (..., weights), which may be symbolic."""
        flat = weights[..., self.start : self.start + self.units * self.inputs]
        return flat.reshape((*tuple(weights.shape)[:-1], self.units, self.inputs))

    @property
    def unit_nodes(self) -> slice:
        return slice(self.first_unit, self.first_unit + self.units)

    @property
    def input_nodes(self) -> slice:
        return slice(self.first_input, self.first_input + self.inputs - self.levels)


class Wiring(NamedTuple):
    """Which scales set the prior variance of which weights.

    A weight's variance is the product of its unit's scale, its input's scale and its group's
    scale, each to its `power`. An index equal to the number of scales stands for no scale.
    """

    blocks: tuple[Block, ...]
    unit_scale: np.ndarray  # (nodes,)
    input_scales: np.ndarray  # (2, inputs of all blocks): the input's own, then its group's
    power: np.ndarray  # (scales,)
    fades: np.ndarray  # (scales,): true for the gamma process, whose scales can all but vanish

    def scales_of_weights(self) -> np.ndarray:
        """Return the three scales of each weight, of shape (3, weights)."""
        ends = np.cumsum([block.inputs for block in self.blocks])
        inputs = np.split(self.input_scales, ends[:-1], axis=1)
        parts = [
            [np.repeat(self.unit_scale[b.unit_nodes], b.inputs), *np.tile(each, b.units)]
            for b, each in zip(self.blocks, inputs, strict=True)
        ]
        return np.hstack(parts).astype(np.intp)


class Scale(NamedTuple):
    """A Gamma(shape, rate) variable. A power of -1 makes it a precision."""

    name: str
    shape: float
    rate: float
    power: float


@dataclass(frozen=True)
class Architecture:
    """A network in which each layer, and the output, reads the features and all layers below.

    Attributes
    ----------
    n_features : int
    widths : tuple of int
    outputs : int
    ramps, distances : tuple of int
        The feature of each ramp, and of each distance from the training data.
    lookups : tuple of int
        The number of levels of each category that is read by lookup.
    tails : float or None
        The hidden units' weights are normal. Only a model that was saved in format 3 has these
        degrees of freedom, which make them Student-t.
    shrunk : int
        So many of the last outputs share one more scale, which can shrink them all to nothing.
    """

    n_features: int
    widths: tuple[int, ...]
    outputs: int
    ramps: tuple[int, ...] = ()
    distances: tuple[int, ...] = ()
    lookups: tuple[int, ...] = ()
    tails: float | None = None
    shrunk: int = 0

    @classmethod
    def from_document(cls, part: dict[str, Any]) -> Self:
        """Undo `dataclasses.asdict`. A tuple may have become a list."""
        tuples: Any = {name: tuple(v) for name, v in part.items() if isinstance(v, list)}
        return cls(**part | tuples)

    @property
    def n_inputs(self) -> int:
        return self.n_features + len(self.ramps) + len(self.distances) + len(self.lookups)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """For each layer and then the output: the block from hidden units, then from [1, x]."""
        fixed, start, below, blocks = 1 + self.n_inputs, 0, 0, []
        levels, codes = sum(self.lookups), len(self.lookups)
        for layer, width in enumerate((*self.widths, self.outputs)):
            reads_all = layer in (0, len(self.widths))
            read = (fixed - codes + levels, levels, codes) if reads_all else (1 + self.n_features,)
            for inputs in ((fixed, below), (0, *read)):
                blocks.append(Block(start, fixed + below, width, *inputs))
                start += width * inputs[1]
            below += width
        return tuple(blocks)

    @property
    def n_weights(self) -> int:
        return sum(block.units * block.inputs for block in self.blocks)

    @property
    def n_tailed(self) -> int:
        """The number of weights with Student-t tails. They come first."""
        return self.blocks[-2].start if self.tails else 0

    @property
    def n_nodes(self) -> int:
        return self.blocks[-1].unit_nodes.stop

    @property
    def unit_names(self) -> list[str]:
        """Each hidden unit as "<layer>.<place>"."""
        return [f"{layer}.{k}" for layer, width in enumerate(self.widths) for k in range(width)]

    def forward(self, weights: Any, X: Any, softplus: Callable, join: Callable) -> Any:
        """Return the outputs (..., outputs, rows) of weights (..., weights) on X (rows, inputs).

        `softplus` and `join`, which concatenates, come from NumPy or from PyTensor.
        """
        hidden: list[Any] = []
        for from_hidden, from_features in zip(self.blocks[::2], self.blocks[1::2], strict=True):
            matrix = from_features.of(weights)
            lines = from_features.input_nodes.stop
            margins = matrix[..., 1:lines] @ X[:, : lines - 1].T + matrix[..., :1]
            for code in range(from_features.codes):
                margins += matrix[..., lines + X[:, lines - 1 + code].astype("int64")]
            if hidden:
                margins += from_hidden.of(weights) @ join(hidden, axis=-2)
            if len(hidden) < len(self.widths):
                hidden.append(softplus(margins) - SHIFT)
        return margins

    def _priors(self) -> Iterator[tuple[list[Scale], Scale | None]]:
        """Yield the scales of each run of the blocks' inputs, with the scale that the run shares.

        docs/deep-network.md lists the numbers. Saved models hold the scales in this order.
        """
        units, count, c0 = self.unit_names, self.n_features, Scale("c0", 1.5, 0.02, -1)
        for layer, block in enumerate(self.blocks[::2]):
            top = layer == len(self.widths)
            where, below = "output" if top else f"layer {layer}", units[: block.inputs]
            if top:
                masses = [Scale(f"g[{unit}]", MASS / len(units), 1.0, 1) for unit in units]
                yield masses, c0
            elif below:
                own = [Scale(f"{where} from {unit}", 1.0, 1.0, -1) for unit in below]
                yield own, Scale(f"{where} from units", 0.5, len(below) / 2, 1)
            yield [Scale(f"{where} intercept", 2.0, 1.0 if top else 4.0, -1)], None
            features = [Scale(f"{where} from feature {v}", 1.0, 1.0, -1) for v in range(count)]
            of_features = Scale(f"{where} from features", 0.5, count / (0.5 if top else 8.0), 1)
            yield features, of_features
            if self.ramps and (top or layer == 0):
                ramps = {v: Scale(f"{where} from ramps of {v}", 1.0, 1.0, -1) for v in self.ramps}
                of_ramps = Scale(
                    f"{where} from ramps", 0.5, len(self.ramps) / (0.2 if top else 1), 1
                )
                yield [ramps[v] for v in self.ramps], of_ramps
                # No row informs a distance's weights, so they borrow scales that rows do inform.
                # At the output that is c0, which is small where the function is far from linear.
                far = Scale("output from distances", 2.0, 2.0, 1)
                yield [far if top else ramps[v] for v in self.distances], c0 if top else of_ramps
            for place, levels in enumerate(self.lookups if top or layer == 0 else ()):
                own = [Scale(f"{where} from category {place}", 0.5, 5.0, 1)] * levels
                yield own, None

    @cached_property
    def _wired(self) -> tuple[tuple[Scale, ...], Wiring]:
        units = [Scale(f"unit {unit}", 1.5, 1.5, -1) for unit in self.unit_names]
        pairs = [(scale, group) for own, group in self._priors() for scale in own]
        last = [Scale("variation", 0.5, VARIATION_RATE, 1)] * self.shrunk
        scales = tuple(
            dict.fromkeys([*units, *(each for pair in pairs for each in pair if each), *last])
        )
        index = {scale: place for place, scale in enumerate([*scales, None])}
        nodes = [
            *[None] * (1 + self.n_inputs),
            *units,
            *[None] * (self.outputs - self.shrunk),
            *last,
        ]
        return scales, Wiring(
            self.blocks,
            np.array([index[each] for each in nodes], np.uintp),
            np.array([[index[pair[side]] for pair in pairs] for side in (0, 1)], np.uintp),
            np.array([scale.power for scale in scales], float),
            np.array([scale.name.startswith("g[") for scale in scales]),
        )

    @property
    def scales(self) -> tuple[Scale, ...]:
        return self._wired[0]

    @property
    def wiring(self) -> Wiring:
        return self._wired[1]

    @cached_property
    def gammas(self) -> np.ndarray:
        """The shapes, then the rates, of the scales' priors (2, scales)."""
        return np.array([(scale.shape, scale.rate) for scale in self.scales]).T.copy()

    def summaries(self, spreads: Any) -> tuple[Any, Any]:
        """Return each feature's relevance and each unit's weight, given the weights' `spreads`.

        Relevance is the typical prior size of the feature's weights in the first layer, and a
        unit's weight is the gamma process's g, the variance of its weights on the outputs.
        """
        first = self.blocks[1].of(spreads)[..., 1 : 1 + self.n_features]
        relevance = (first ** (1 / self.widths[0])).prod(axis=-2)
        return relevance, self.blocks[-2].of(spreads)[..., 0, :] ** 2

    def spreads(self, log_scale: Any, exp: Callable = np.exp) -> Any:
        """Return each weight's prior standard deviation (..., weights), given (..., scales)."""
        index = self.wiring.scales_of_weights()
        halves = np.append(self.wiring.power / 2, 0).astype(log_scale.dtype)[index]
        index = index % len(self.scales)
        return exp(sum(log_scale[..., at] * half for at, half in zip(index, halves, strict=True)))
