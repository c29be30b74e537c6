"""The iSHM's prior, as a value. Importing it does not import PyMC."""

import math
from dataclasses import dataclass
from numbers import Real

type GammaOrFixed = tuple[float, float] | float


def _positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


@dataclass(frozen=True)
class Prior:
    """The prior of an iSHM. The default is proper, and meant for standardised inputs.

    ``Prior(gamma0=(2.0, 1.0), c0=1.0)`` gives gamma0 a Gamma(shape 2, rate 1) prior and fixes c0.

    Parameters
    ----------
    gamma0 : (shape, rate) or float
        Mass of the gamma process. More mass allows more hyperplanes.
    c0 : (shape, rate) or float
        Rate of the weights: r_k ~ Gamma(gamma0 / K, rate c0).
    b : (shape, rate) or float
        Squared scale of each hyperplane's coefficients.
    alpha_shape : float
        A coefficient's precision is Gamma(alpha_shape, rate b), so the coefficient is Student-t
        with 2 alpha_shape degrees of freedom and scale sqrt(b / alpha_shape).
    """

    gamma0: GammaOrFixed = (1.0, 1.0)
    c0: GammaOrFixed = (1.0, 1.0)
    b: GammaOrFixed = (1.0, 0.1)
    alpha_shape: float = 1.0

    def __post_init__(self) -> None:
        for name in ("gamma0", "c0", "b"):
            value = getattr(self, name)
            pair = isinstance(value, tuple | list) and len(value) == 2
            if not all(map(_positive, value if pair else [value])):
                raise ValueError(
                    f"{name} must be a positive number, which fixes it, or the positive "
                    f"(shape, rate) of a gamma prior; got {value!r}."
                )
            object.__setattr__(self, name, tuple(map(float, value)) if pair else float(value))
        if not _positive(self.alpha_shape):
            raise ValueError(f"alpha_shape must be a positive number; got {self.alpha_shape!r}.")

    @classmethod
    def paper(cls, inference: str = "gibbs") -> "Prior":
        """Return the paper's prior for "gibbs" or "sgd". Nearly all its draws overflow."""
        if inference == "sgd":
            return cls(gamma0=1.0, c0=1.0, b=1e6, alpha_shape=1e-6)
        return cls(gamma0=(0.01, 0.01), c0=(1.0, 1.0), b=(1.0, 1.0), alpha_shape=1e-6)
