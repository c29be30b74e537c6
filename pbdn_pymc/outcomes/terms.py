"""A network's outputs as the coefficients of fixed functions of special columns.

    f(x, z) = g0(x) + sum over k of h(g_k(x)) B_k(z)

The network reads x and never z, so the form of f in z is exactly what the functions B and the
transformation h allow. Monotone columns and treatments are both made this way. The step does not
change, because all this lies between the network and the likelihood.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own, Parameter, Signed, Vector
from pbdn_pymc.tables.training import Extras

ROUNDING = 0.125
"""A positive coefficient is this at an output of 0, and tends to the output's square above."""


@dataclass(frozen=True)
class Form:
    """How outputs become coefficients. These are the last `count` outputs."""

    count: int = 0
    is_positive: bool = False
    constants: tuple[Signed, ...] = ()  # added to the first coefficients, which then only vary
    noise: Vector | None = None  # the coefficients of the last functions in the noise's output
    noise_is_alone: bool = False  # whether they replace the network's own output for the noise

    def outputs(self, family: Family) -> int:
        """Return how many outputs the network needs."""
        return family.outputs + self.count - self.noise_is_alone

    def shrunk(self, family: Family) -> int:
        """Return how many of the last outputs share a scale that can shrink them to 0."""
        return len(self.constants) if self.count else family.shrunk

    def parameters(self, family: Family) -> list[Parameter]:
        """Return the variables that are sampled beside the network: the family's, and these."""
        return [*family.parameters.values(), *self.constants, *filter(None, [self.noise])]

    def combined(self, g: Any, functions: Any, free: Own, maths: Any = np) -> Any:
        """Return the family's outputs, given g (outputs, ..., rows) and B (functions, rows)."""
        if not self.count:
            return g
        first = g[0] + sum(
            each.value(free, maths) * functions[k] for k, each in enumerate(self.constants)
        )
        coefficients = g[-self.count :]
        if self.is_positive:
            coefficients = ((coefficients + maths.sqrt(coefficients**2 + 4 * ROUNDING)) / 2) ** 2
        varied = functions[: self.count] if g.ndim == 2 else functions[: self.count, None]
        first, others = first + (coefficients * varied).sum(axis=0), g[1 : -self.count]
        if self.noise:
            noise = (self.noise.value(free, maths) @ functions[-self.noise.size :])[None]
            others = noise if self.noise_is_alone else others + noise
        return maths.concatenate([first[None], others])

    def typical(self, g: np.ndarray) -> np.ndarray:
        """Return the outputs (outputs, 1, rows) that give the draws' mean coefficients."""
        mean = g.mean(axis=1, keepdims=True, dtype=float)
        if self.is_positive:
            last = g[-self.count :].astype(float)
            squares = ((last + np.sqrt(last**2 + 4 * ROUNDING)) / 2) ** 2
            root = np.sqrt(squares.mean(axis=1, keepdims=True))
            mean[-self.count :] = root - ROUNDING / root
        return mean


@dataclass(frozen=True)
class Terms:
    """The special columns of a model. This base class has none.

    Attributes
    ----------
    name : str
        What a saved file calls them.
    quantity : str or None
        What `response` gives, if that is not the family's mean.
    """

    name: ClassVar[str] = "none"
    quantity: ClassVar[str | None] = None

    @property
    def form(self) -> Form:
        return Form()

    @property
    def axis(self) -> pd.Index | None:
        """The labels of the responses, if they are several and are not classes."""
        return None

    def under(self, family: Family) -> "Terms":
        """Return these terms as they enter a model with this likelihood."""
        return self

    def visible(self, X: Any) -> Any:
        """Return what the network may read, for features X (rows, features)."""
        return X

    def functions(self, X: Any, visible: Any, extras: Extras, maths: Any = np) -> Any:
        """Return B (functions, rows). Any after the first `count` are for the noise alone."""
        return np.zeros((0, X.shape[0]))

    def response(
        self, family: Family, g: np.ndarray, X: np.ndarray, visible: np.ndarray, free: Own
    ) -> np.ndarray:
        """Return what the model predicts (responses, draws, rows), given the network's outputs."""
        f = self.form.combined(g, self.functions(X, visible, {}), free)
        return family.mean(f, free and family.values(free))
