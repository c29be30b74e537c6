"""The family of a submodel in the user's own model, whose likelihood we do not know."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own

type Link = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Linked(Family):
    """Only a mean: the outputs, or what `link` makes of them as (draws, rows, outputs)."""

    link: Link | None = None
    quantity: str = "value"  # type: ignore[misc]

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        if self.link is None:
            return f
        values = np.moveaxis(f, 0, -1).astype(float)
        linked = np.asarray(self.link(values), like=values)
        if linked.ndim != 3 or linked.shape[:2] != values.shape[:2]:
            raise ValueError(
                "link must return an array of shape (draws, rows, outputs), but it turned "
                f"{values.shape} into {linked.shape}."
            )
        return np.moveaxis(linked, -1, 0)
