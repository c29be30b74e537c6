"""What the stages of a PBDN's fit leave behind, beside the model that predicts."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pbdn_pymc.results.fit import Fit
from pbdn_pymc.stacking.ensemble import Ensemble
from pbdn_pymc.stacking.stack import Network, Stack


@dataclass(frozen=True)
class Stages:
    """The networks as they were built, the projected one, and what was measured on the rows.

    The attributes are those of `PBDNClassifier`, with `stacks` for ``networks_``. A
    `mimic` predicts in place of the projected network, for survival and under a constraint.
    """

    stacks: tuple[Stack, ...]
    representative: int
    predicts_mean: bool
    seed: int
    built_with: dict[str, str]
    interrupted: bool = False
    projected: Network | None = None
    mimic: Network | None = None
    fidelity: float | None = None
    effective_draws: float | None = None
    subtypes: tuple[dict[str, np.ndarray], ...] | None = None
    diagnostics: pd.DataFrame | None = None

    @property
    def built(self) -> Stack:
        """The stack with the best criterion."""
        return self.stacks[self.representative]

    @property
    def network(self) -> Network:
        """The small network, which `compact` keeps and the subtypes describe."""
        return self.projected or (None if self.interrupted else self.mimic) or self.built.network

    @property
    def depth(self) -> int:
        return len(self.network.layers)

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(layer.width for layer in self.network.layers)

    @property
    def selection(self) -> pd.DataFrame:
        """The scores of each depth that was tried."""
        depths = pd.RangeIndex(1, len(self.built.scores) + 1, name="depth")
        table = pd.DataFrame(self.built.scores, depths)
        return table.assign(chosen=depths == self.built.depth).reset_index()

    @property
    def has_draws(self) -> bool:
        """Whether the stacks hold draws. The paper's procedure keeps them only for intervals."""
        return Ensemble(self.stacks).has_draws

    @property
    def weights(self) -> Network | Ensemble:
        """What predicts where there is no joint network."""
        if self.mimic:
            return self.mimic
        stacks = [each if self.predicts_mean else each.without_draws() for each in self.stacks]
        ensemble = Ensemble(stacks)
        return self.projected or (
            ensemble if len(stacks) > 1 or ensemble.has_draws else self.network
        )

    def small_fit(self, fit: Fit) -> Fit:
        """Return the fit with `weights` in place of the joint network."""
        return replace(fit, inputs=replace(fit.inputs, basis=None), weights=self.weights)

    def compact(self) -> "Stages":
        """Return the same with only the small network's own stack, and without draws."""
        return replace(self, stacks=(self.built.trimmed().without_draws(),), representative=0)
