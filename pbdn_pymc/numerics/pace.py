"""Choosing how many updates make one recorded draw, from how slowly a chain moves in warm-up."""

from dataclasses import dataclass, field

import numpy as np

WATCHED_ROWS = 64
"""A chain is judged by its outputs on about this many rows."""

SETTLING, REVIEWS = 0.25, 8
"""The first share of warm-up is not watched. The choice is made so many times in the rest."""


def watched(n_rows: int) -> slice:
    """Return the rows to watch."""
    return slice(None, None, max(n_rows // WATCHED_ROWS, 1))


def autocorrelation_time(series: np.ndarray) -> float:
    """Return the steps for each effective draw, pooled over the columns of (steps, columns)."""
    count, spread = len(series), series.std(axis=0)
    if not (varies := spread > 0).any():
        return 1.0
    scores = (series - series.mean(axis=0))[:, varies] / spread[varies]
    power = (np.abs(np.fft.rfft(scores, 2 * count, axis=0)) ** 2).mean(axis=1)
    correlations = np.fft.irfft(power)[:count] / count
    time = 2 * correlations[: np.argmax(correlations < 0)].sum() - 1
    return float(time / max(1 - 3 * time / count, 0.25))  # taking out the mean shortens the time


@dataclass
class Pace:
    """The updates for each draw, which stay fixed once warm-up has ended."""

    least: int
    most: int
    apart: float  # the aim: the draws for each effective one, as warm-up measures them
    tune: int  # the draws of warm-up
    wanted: int = 0
    drawn: int = 0
    series: list[list[float]] = field(default_factory=list)

    def next_draw(self) -> int:
        """Count a draw, and return its number of updates."""
        self.drawn += 1
        left, every = self.tune - self.drawn, max(int((1 - SETTLING) * self.tune / REVIEWS), 10)
        if left >= 0 and left % every == 0 and len(self.series) >= every:
            self.wanted = int(np.ceil(autocorrelation_time(np.array(self.series)) / self.apart))
        if left == 0:
            self.series = []
        return max(self.least, min(self.wanted, self.most))

    @property
    def is_watching(self) -> bool:
        """Whether `series` should get the outputs after each update of this draw."""
        return SETTLING * self.tune < self.drawn < self.tune
