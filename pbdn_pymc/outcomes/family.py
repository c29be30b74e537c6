"""What every kind of outcome provides.

A family has two sides. `distribution` declares it in PyMC, and every fit goes through that. The
other methods restate it in NumPy, so that a saved model predicts without PyMC, and one test holds
the two sides together. PyMC is imported only inside the methods that declare.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pbdn_pymc.outcomes.parameters import Own, Parameter
from pbdn_pymc.tables.training import Extras, Training


@dataclass(frozen=True)
class Family:
    """A likelihood, and the units in which it reads a network's outputs.

    The fields are learned from the training outcomes, and saved with the model. The NumPy methods
    take the outputs `f` as (outputs, draws, rows), and `distribution` takes (outputs, rows).

    Attributes
    ----------
    name : str
        What users pass as `likelihood`.
    parameters : dict of Parameter
        The likelihood's own variables.
    extras : tuple of str
        The columns beside y that it can read.
    least : float
        The lowest possible outcome.
    is_discrete : bool
    quantity : str
        What `mean` gives, in a word.
    is_precise : bool
        Whether a row can say so much about its mean that a fine basis and a longer warm-up pay.
    noise_moves_mean : bool
        Whether the mean depends on the noise outputs.
    shrunk : int
        How many of the last outputs are expected to be 0, and share a scale that can shrink them.
    outputs : int
        How many outputs the network needs.
    """

    name: ClassVar[str]
    parameters: ClassVar[Mapping[str, Parameter]] = {}
    extras: ClassVar[tuple[str, ...]] = ()
    least: ClassVar[float] = -np.inf
    is_discrete: ClassVar[bool] = False
    quantity: ClassVar[str] = "prediction"
    is_precise: ClassVar[bool] = False
    noise_moves_mean: ClassVar[bool] = True
    shrunk: ClassVar[int] = 0

    outputs: int = 1

    @classmethod
    def of(cls, y: np.ndarray, extras: Extras) -> Self:
        """Return the family under which outputs of about 0 and spread 1 suit these outcomes."""
        return cls()

    def unpacked(self, y: Any, extras: Extras) -> tuple[Any, Extras]:
        """Return the outcome in a user's y, and the extra columns with any that are inside y."""
        return y, extras

    @classmethod
    def check(cls, y: np.ndarray | None, extras: Extras) -> None:
        """Raise ValueError unless the likelihood can take these outcomes and extra columns."""
        for name in extras.keys() - set(cls.extras):
            raise ValueError(
                f'An {name} is for counts and amounts, but likelihood is "{cls.name}". Use '
                '"poisson", "negative_binomial", "gamma" or "tweedie".'
            )
        if y is not None and y.min() < cls.least:
            raise ValueError(
                f'likelihood="{cls.name}" is for values from {cls.least:g}, but y is {y.min():g} '
                f'at position {y.argmin()}. Use likelihood="normal".'
            )

    def plain(self) -> Self:
        """Return the textbook form of the likelihood, which `pbdn_model` declares."""
        return self

    @property
    def noise_outputs(self) -> tuple[int, ...]:
        """The outputs that only scale the noise. They wait until the others have been fitted."""
        return ()

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest outcome that can occur."""
        return self.least, np.inf

    def has_mass(self, y: np.ndarray) -> np.ndarray:
        """Mark the common outcomes that have a probability, and not a density."""
        return (y == self.least) | self.is_discrete

    def start(self, linear_rows: Callable[[], Training]) -> dict[str, np.ndarray]:
        """Return good first values of any free variables. It may ask for rows of the inputs."""
        return {}

    def values(self, free: Own, maths: Any = np) -> Own:
        """Return the likelihood's own variables, given the free ones that a sampler moves."""
        return {name: each.value(free, maths) for name, each in self.parameters.items()}

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        """Return the PyMC distribution of the outcomes, of shape (rows,)."""
        raise NotImplementedError

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        """Return the mean at an exposure of 1 (1, draws, rows), or each class's probability."""
        raise NotImplementedError

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        """Return the log-density (draws, rows) of outcomes y (rows,)."""
        raise NotImplementedError

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        """Return a new outcome for each draw and row (draws, rows)."""
        raise NotImplementedError

    def quantiles(self, f: np.ndarray, own: Own, extras: Extras, levels: np.ndarray) -> np.ndarray:
        """Return quantiles (rows, levels) of a new outcome, over all the draws together."""
        raise NotImplementedError

    def variance(self, f: np.ndarray, own: Own, extras: Extras) -> np.ndarray:
        """Return the variance (draws, rows) of a new outcome under each draw."""
        raise NotImplementedError

    def moments(self, f: np.ndarray, own: Own, extras: Extras) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance (rows,) of a new outcome, over all the draws."""
        mean = self.mean(f, own)[0] * extras.get("exposure", 1)
        return mean.mean(axis=0), mean.var(axis=0) + self.variance(f, own, extras).mean(axis=0)

    def strata(self, rows: Training) -> np.ndarray:
        """Return the classes (rows,) that the small network's iSHMs learn to tell apart.

        For a quantity, these are its lower and its upper half, as ties allow.
        """
        values, counts = np.unique(rows.rates, return_counts=True)
        if len(values) == 1:  # any split will do
            return np.arange(len(rows.y)) % 2
        middle = values[np.abs(np.cumsum(counts)[:-1] - len(rows.y) / 2).argmin()]
        return (rows.rates > middle).astype(int)

    def as_sampled(self, rows: Training) -> Training:
        """Return the rows in the form that `distribution` can observe."""
        return rows
