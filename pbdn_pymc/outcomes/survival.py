"""Times to an event, with right censoring and late entry.

Time is cut into periods at quantiles of the event times, and a subject's hazard is constant within
each. The outputs are the coefficients of smooth curves over the periods, whose sum is the
logarithm of that hazard over the period's crude rate. The first curve is flat, which alone would
give proportional hazards. The others let a column matter more early or late.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from pbdn_pymc.numerics.coarsening import coarse_size
from pbdn_pymc.numerics.links import straightened_exp
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own
from pbdn_pymc.tables.frames import as_frame
from pbdn_pymc.tables.quantiles import quantiles
from pbdn_pymc.tables.targets import complete_column
from pbdn_pymc.tables.training import Extras, Training

PERIODS, EVENTS_PER_PERIOD = 10, 10
CURVE_SIZES = (1.0, 0.4, 0.2)
"""The prior size of the flat curve, and of each further cosine."""

KNEE = 7.0
"""A hazard grows in a straight line beyond this logarithm of its ratio to the crude rate."""


@dataclass(frozen=True)
class Survival(Family):
    """An outcome is a time. The extras say whether it was an "event", and the time of "entry".

    Attributes
    ----------
    starts, rates : ndarray of shape (periods,)
        Where each period begins, and its events for each unit of time at risk. The last never ends.
    curves : ndarray of shape (periods, outputs)
    horizon : float
        About the last time that was followed.
    """

    name = "survival"
    extras = ("event", "entry")
    least = 0.0
    quantity = "risk"

    starts: Any = None
    rates: Any = None
    curves: Any = None
    horizon: float = 1.0

    @classmethod
    def unpacked(cls, y: Any) -> tuple[Any, Extras]:
        """Read a frame with "time" and "event", or scikit-survival's array of (event, time)."""
        table = as_frame(y)
        names = list(getattr(getattr(y, "dtype", None), "names", None) or ())
        if table is None and names:
            table = pd.DataFrame(y)
            if len(names) == 2 and set(names) != {"time", "event"}:
                flag_first = table.dtypes.iloc[1].kind != "b"
                table.columns = pd.Index(["event", "time"] if flag_first else ["time", "event"])
        if table is None or not {"time", "event"} <= set(table.columns):
            raise ValueError(
                'y must be a frame with the columns "time" and "event", or a structured array of '
                "(event, time) as scikit-survival has it."
            )
        event = complete_column(table["event"], "event")
        if len(wrong := np.flatnonzero(~pd.Series(event).isin([0, 1, False, True]))):
            raise ValueError(
                f"event must be 1 or True for an event, and 0 or False if the time is censored, "
                f"but it is {event.tolist()[wrong[0]]!r} at position {wrong[0]}."
            )
        return table["time"], {"event": event.astype(float)}

    @classmethod
    def check(cls, y: np.ndarray | None, extras: Extras) -> None:
        super().check(None, extras)
        if y is None:
            return
        if y.min() < 0:
            raise ValueError(
                f"A time cannot be negative, but it is {y.min():g} at position {y.argmin()}."
            )
        entry = extras.get("entry", 0 * y)
        if len(late := np.flatnonzero((entry > y) | (entry < 0))):
            raise ValueError(
                f"entry must lie from 0 to the time, but at position {late[0]} it is "
                f"{entry[late[0]]:g} and the time is {y[late[0]]:g}."
            )

    @classmethod
    def of(cls, y: np.ndarray, extras: Extras) -> Self:
        events, entry = y[extras["event"] > 0], extras.get("entry", 0 * y)
        if not len(events) or not (y > entry).any():
            raise ValueError(
                "y holds no events, or no time at risk, so there is no hazard to learn."
            )
        count = int(np.clip(len(events) // EVENTS_PER_PERIOD, 1, PERIODS))
        inner = quantiles(events, np.arange(1, count) / count)
        starts = np.unique([0.0, *inner[(inner < y.max()) & (inner > entry.min())]])
        at_risk = (_time_in(starts, y, np) - _time_in(starts, entry, np)).sum(axis=1)
        counts = _period_of(starts, events, np).sum(axis=1)
        # Half an event at the overall rate keeps every period's rate finite and above 0.
        rates = coarse_size((counts + 0.5) / (at_risk + 0.5 * at_risk.sum() / counts.sum()))
        angles = np.pi * (np.arange(len(starts)) + 0.5) / len(starts)
        curves = np.cos(np.outer(angles, np.arange(len(CURVE_SIZES)))) * CURVE_SIZES
        horizon = float(quantiles(y, 1.0).item() or coarse_size(y.mean()))
        return cls(len(CURVE_SIZES), starts, rates, curves, horizon)

    def hazards(self, f: Any, maths: Any = np) -> Any:
        """Return the hazard in each period (periods, ...), for outputs (outputs, ...)."""
        ratios = straightened_exp(maths.tensordot(self.curves, f, 1), KNEE, maths)
        return (ratios.T * self.rates).T + 1e-100

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        one = pt.ones_like(f[0])
        given = extras.get("event", 1) * one, extras.get("entry", 0) * one
        form = {"dist": _drawn, "logp": _logp, "signature": "(p),(p),(),()->()"}
        return pm.CustomDist.dist(self.hazards(f, pt).T, self.starts, *given, **form)

    def survival(self, f: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the chance of no event until each time (times, draws, rows)."""
        return np.exp(-np.tensordot(_time_in(self.starts, times, np).T, self.hazards(f), 1))

    def restricted_mean(self, f: np.ndarray, horizon: float) -> np.ndarray:
        """Return the mean time without an event (draws, rows), counted up to a horizon."""
        hazards = self.hazards(f)
        spent = hazards * _time_in(self.starts, np.array([horizon]), np)[..., None]
        return (np.exp(spent - spent.cumsum(axis=0)) * -np.expm1(-spent) / hazards).sum(axis=0)

    def time_until(self, f: np.ndarray, hazard: Any) -> np.ndarray:
        """Return the time (draws, rows) at which the cumulative hazard reaches a value."""
        return _time_until(self.hazards(f).T, self.starts, np.transpose(hazard), np).T

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        """Return the risk: the share of the time up to `horizon` that is expected to be lost."""
        return 1 - self.restricted_mean(f, self.horizon)[None] / self.horizon

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        given = extras.get("event", 1.0), extras.get("entry", 0 * y)
        return _logp(y, np.moveaxis(self.hazards(f), 0, -1), self.starts, *given, maths=np)

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        """Return event times, as if nobody were censored."""
        entry = _time_in(self.starts, extras.get("entry", np.zeros(f.shape[-1])), np)
        survived = (self.hazards(f) * entry[:, None]).sum(axis=0)
        return self.time_until(f, survived + rng.standard_exponential(f.shape[1:]))

    def strata(self, rows: Training) -> np.ndarray:
        """Split the subjects by how many more events they had than the crude rates expect."""
        entry = rows.extras.get("entry", 0 * rows.y)
        expected = self.rates @ (
            _time_in(self.starts, rows.y, np) - _time_in(self.starts, entry, np)
        )
        return super().strata(replace(rows, y=rows.extras["event"] - expected))


def _widths(starts: Any, maths: Any) -> Any:
    return maths.concatenate([starts[1:] - starts[:-1], np.array([1e300])])


def _time_in(starts: Any, times: Any, maths: Any) -> Any:
    """Return how much of each period lies before each time (periods, times)."""
    return maths.clip(times - starts[:, None], 0, _widths(starts, maths)[:, None])


def _period_of(starts: Any, times: Any, maths: Any) -> Any:
    """Mark the period of each time (periods, times). One on a boundary ends the earlier period."""
    return abs(maths.arange(starts.shape[0])[:, None] - (times > starts[1:, None]).sum(axis=0)) < 1


def _time_until(hazards: Any, starts: Any, hazard: Any, maths: Any) -> Any:
    """Invert the cumulative hazard, for hazards (..., periods)."""
    spent = hazards * maths.concatenate([starts[1:] - starts[:-1], np.zeros(1)])
    left = maths.expand_dims(hazard, -1) - (spent.cumsum(axis=-1) - spent)
    return maths.clip(left / hazards, 0, _widths(starts, maths)).sum(axis=-1)


def _drawn(hazards: Any, starts: Any, event: Any, entry: Any, size: Any) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    survived = (hazards * _time_in(starts.ravel(), entry, pt).T).sum(axis=-1)
    wait = pm.Exponential.dist(pt.ones_like(entry), size=size)
    return _time_until(hazards, starts.ravel(), survived + wait, pt)


def _logp(y: Any, hazards: Any, starts: Any, event: Any, entry: Any, maths: Any = None) -> Any:
    if maths is None:
        import pytensor.tensor as maths  # type: ignore[no-redef]
    starts = starts.ravel()
    at_risk = _time_in(starts, y, maths) - _time_in(starts, entry, maths)
    last = (hazards * _period_of(starts, y, maths).T).sum(axis=-1)
    return event * maths.log(last) - (hazards * at_risk.T).sum(axis=-1)
