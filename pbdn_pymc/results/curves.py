"""One subject's survival curve, as plain values."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """A function of time, which stands in for scikit-survival's `StepFunction`.

    Attributes
    ----------
    x, y : ndarray of shape (times,)
        Rising times, and the chance of no event until each. The hazard is constant between two of
        them, and goes on after the last.
    """

    x: np.ndarray
    y: np.ndarray

    @property
    def domain(self) -> tuple[float, float]:
        return float(self.x[0]), float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        logs = np.log(self.y.clip(1e-300))
        slope = (logs[-1] - logs[-2]) / (self.x[-1] - self.x[-2])
        beyond = np.maximum(np.subtract(times, self.x[-1]), 0)
        return np.exp(np.interp(times, self.x, logs) + slope * beyond)
