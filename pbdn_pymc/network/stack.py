"""A stack of layers with the scores that choose its depth."""

from dataclasses import dataclass, replace

from pbdn_pymc.network.layers import Layer


@dataclass(frozen=True)
class Stack:
    """The layers fitted so far, of which the first `depth` predict.

    `scores` has an entry for each depth tried. Once the search has ended, the layers above
    `depth` are dropped and their scores stay.
    """

    layers: tuple[Layer, ...] = ()
    scores: tuple[dict[str, float], ...] = ()
    depth: int = 0

    @property
    def used(self) -> tuple[Layer, ...]:
        """The layers that predict."""
        return self.layers[: self.depth]

    def compact(self) -> "Stack":
        """Return the network of one set of weights."""
        return replace(self, layers=tuple(layer.compact() for layer in self.used))
