"""Putting the user's names on a fitted network's inputs and units."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pbdn_pymc.stacking.heads import NoisyOr
from pbdn_pymc.stacking.layers import read_levels


def unit_index(head: NoisyOr, classes: np.ndarray) -> pd.MultiIndex:
    """Label a layer's hidden units by class, and by place among that class's."""
    owner = head.owners
    places = np.arange(len(owner)) - np.searchsorted(owner, owner)
    levels = [pd.Index(classes, tupleize_cols=False), range(places.max() + 1)]
    return pd.MultiIndex(levels, [owner, places], names=["class", "subtype"])


def input_names(
    below: Sequence[NoisyOr], features: Sequence[str], classes: np.ndarray
) -> list[str]:
    """Name the inputs of a layer, given the heads of the layers below it."""
    levels = [list(features)] + [
        [f"layer{index}:{label}_{place}" for label, place in unit_index(head, classes)]
        for index, head in enumerate(below)
    ]
    return [name for level in read_levels(levels) for name in level]
