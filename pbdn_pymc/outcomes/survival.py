"""Times to an event, with right censoring, late entry and tied times.

A subject's hazard is a baseline times a hazard ratio. The baseline has a free rate in each of many
short periods, as in Breslow's estimator. At a point mass, a hazard h gives the event a chance of
1 - exp(-h), which is the model of Prentice and Gloeckler (1978) for grouped times.

The periods are gathered into a few *stages* with about equal numbers of events, and the ratio is
constant within each. The outputs are the coefficients of smooth curves over the stages, whose sum
is the ratio's logarithm. The first curve is flat, which alone would give proportional hazards. The
others let a column matter more early or late, and are shrunk to 0 unless the data call for that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pbdn_pymc.numerics.coarsening import coarse, coarse_size
from pbdn_pymc.numerics.links import straightened_exp
from pbdn_pymc.numerics.rows import chunks
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own, Parameter, Vector
from pbdn_pymc.outcomes.periods import (
    exposure_until,
    first_entry,
    follow_up,
    lengths_of,
    period_starts,
)
from pbdn_pymc.tables.lifetimes import in_days, split_lifetimes
from pbdn_pymc.tables.quantiles import quantiles
from pbdn_pymc.tables.training import Extras, Training

STAGES = 10
CURVE_SIZES = (1.0, 0.4, 0.2)
"""The prior size of the flat curve, and of each further cosine."""

BASELINE_SPREAD = 2.5
"""The prior scale of a period's log baseline about its log crude rate. The lower tail is longer,
like a log-gamma's, so that the band of a period without events reaches almost to 0."""

PSEUDO_EVENTS = 0.25
"""A period's crude rate counts this many more events, so that it is above 0."""

KNEE = 7.0
"""A hazard ratio grows in a straight line beyond this logarithm."""


@dataclass(frozen=True)
class Survival(Family):
    """An outcome is a time. The extras say whether it was an "event", and the time of "entry".

    Attributes
    ----------
    starts, rates : ndarray of shape (periods,)
        Where each period begins, and its crude hazard. Nothing happens before the first.
    stages : ndarray of shape (periods, stages)
        Each period's stage, as an indicator.
    curves : ndarray of shape (stages, outputs)
    horizon : float
        About the last time that was followed.
    spread : float
        The scale of the log baseline about the log rates.
    takes_durations : bool
        Whether times are known to be in days, so that durations can be read.
    """

    name = "survival"
    extras = ("event", "entry")
    least = 0.0
    quantity = "risk"
    shrunk = len(CURVE_SIZES) - 1

    starts: Any = None
    rates: Any = None
    stages: Any = None
    curves: Any = None
    horizon: float = 1.0
    spread: float = BASELINE_SPREAD
    takes_durations: bool = True

    def unpacked(self, y: Any, extras: Extras) -> tuple[Any, Extras]:
        time, extras = split_lifetimes(y, extras)
        entry = self.as_times(extras["entry"], "entry")
        return self.as_times(time, "time"), extras | {"entry": entry}

    def as_times(self, values: Any, name: str) -> Any:
        """Return durations as days, and anything else as it is."""
        days = in_days(values)
        if days is not values and not self.takes_durations:
            raise ValueError(
                f"{name} holds durations, but the model's times are plain numbers, whose unit it "
                "does not know. Give numbers in that unit."
            )
        return days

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
    def of(cls, y: np.ndarray, extras: Extras, weights: np.ndarray | None = None) -> Self:
        event, entry = extras["event"] > 0, extras.get("entry", 0 * y)
        if not event.any() or not (y > entry).any():
            raise ValueError(
                "y holds no events, or no time at risk, so there is no hazard to learn."
            )
        weights, start = np.ones(len(y)) if weights is None else weights, first_entry(y, entry)
        horizon = quantiles(y, 1.0).item()
        horizon = float(horizon if horizon > start else start + coarse_size(y.mean() - start))
        starts = period_starts(y, event, entry, weights, horizon)
        events, exposure = np.zeros((2, len(starts)))
        for part in chunks(len(y), len(starts)):
            exposed, is_last = follow_up(starts, y[part], entry[part])
            events += (weights * event)[part] @ is_last
            exposure += weights[part] @ exposed
        rates = _crude_rates(events, exposure, lengths_of(starts) == 0)
        return cls(len(CURVE_SIZES), starts, rates, *_stages_and_curves(events), horizon)

    @property
    def parameters(self) -> Mapping[str, Parameter]:  # type: ignore[override]
        return {"baseline": Vector("raw_baseline", self.starts.size)}

    def values(self, free: Own, maths: Any = np) -> Own:
        raw = free["raw_baseline"]
        skewed = raw - maths.minimum(raw, 0.0) ** 2
        return {"baseline": self.rates * maths.exp(self.spread * skewed)}

    def ratios(self, f: Any, maths: Any = np) -> Any:
        """Return the hazard ratio in each stage (stages, ...), for outputs (outputs, ...)."""
        return straightened_exp(maths.tensordot(self.curves, f, 1), KNEE, maths) + 1e-100

    def _by_stage(self, own: Own) -> Any:
        """Return each period's baseline in the column of its stage (..., periods, stages)."""
        return own["baseline"][..., None] * self.stages

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        one = pt.ones_like(f[0])
        given = self.starts, extras.get("event", 1) * one, extras.get("entry", 0) * one
        form = {"dist": _drawn, "logp": _logp, "signature": "(g),(p,g),(p),(),()->()"}
        return pm.CustomDist.dist(self.ratios(f, pt).T, self._by_stage(own), *given, **form)

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        given = self.starts, extras.get("event", 1 + 0 * y), extras.get("entry", 0 * y)
        return _log_density(y, np.moveaxis(self.ratios(f), 0, -1), self._by_stage(own), *given, np)

    def survival(self, f: Any, own: Own, times: np.ndarray, given: Any = None) -> Any:
        """Return the chance of no event until each time (times, draws, rows).

        Here and below, `given` (rows,) is a time that each subject is known to have survived.
        """
        ratios, baseline = self.ratios(f).transpose(1, 0, 2), self._by_stage(own)
        hazard = (exposure_until(self.starts, times) @ baseline @ ratios).transpose(1, 0, 2)
        if given is not None:
            past = exposure_until(self.starts, given) @ baseline
            hazard = np.maximum(hazard - np.einsum("drg,dgr->dr", past, ratios), 0.0)
        return np.exp(-hazard)

    def restricted_mean(self, f: Any, own: Own, horizon: float, given: Any = None) -> Any:
        """Return the mean (draws, rows) of the event's time or the horizon, whichever is first."""
        ahead = (exposure_until(self.starts, np.array([horizon])) - self._past(given)).clip(0).T
        total = np.minimum(np.maximum(0.0 if given is None else given, self.starts[0]), horizon)
        ratios, alive, lengths = list(self.ratios(f)), 1.0, lengths_of(self.starts)
        for period in np.flatnonzero(ahead.any(axis=1)):
            hazard = ratios[self.stages[period].argmax()] * own["baseline"][:, period, None]
            lost = alive * np.expm1(hazard * -ahead[period])  # the change in the survival curve
            total = total - lost / hazard if lengths[period] else total
            alive = alive + lost
        return total + 0 * ratios[0]

    def time_until(self, f: np.ndarray, own: Own, hazard: Any, given: Any = None) -> np.ndarray:
        """Return the time (draws, rows) at which the cumulative hazard reaches a value."""
        hazards = np.moveaxis(self.ratios(f), 0, -1) @ self._by_stage(own).mT
        return _time_until(hazards, self.starts, self._past(given), hazard, np)

    def _past(self, given: Any) -> Any:
        return 0.0 if given is None else exposure_until(self.starts, given)

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        """Return the risk: the share of the time up to `horizon` that is expected to be lost."""
        lost = self.horizon - self.restricted_mean(f, own, self.horizon)
        return lost[None] / (self.horizon - self.starts[0])

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        """Return event times, as if nobody were censored."""
        entry = extras.get("entry", np.zeros(f.shape[-1]))
        given = np.where(entry > 0, entry, -1.0)
        return self.time_until(f, own, rng.standard_exponential(f.shape[1:]), given)

    def strata(self, rows: Training) -> np.ndarray:
        """Split the subjects by how many more events they had than the crude rates expect."""
        entry = rows.extras.get("entry", 0 * rows.y)
        expected = [
            follow_up(self.starts, rows.y[part], entry[part])[0] @ self.rates
            for part in chunks(len(entry), len(self.starts))
        ]
        return super().strata(replace(rows, y=rows.extras["event"] - np.concatenate(expected)))


@dataclass(frozen=True)
class SurvivalAt(Survival):
    """The same model, whose responses are the chances of no event until fixed `times`."""

    times: Any = None

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        return self.survival(f, own, self.times)


def _crude_rates(events: np.ndarray, exposure: np.ndarray, is_mass: np.ndarray) -> np.ndarray:
    """Return the hazard (periods,) that would give these events if all subjects were alike."""
    overall = events.sum() / exposure[~is_mass].sum()
    # Where nearly all events are tied, the time between the point masses should have none.
    pseudo = PSEUDO_EVENTS * (events[~is_mass].sum() + 1) / (events.sum() + 1)
    at_masses = -np.log1p(-events / (np.maximum(exposure, events) + 0.5))
    return coarse_size(
        np.where(is_mass, at_masses, (events + pseudo) / (exposure + pseudo / overall))
    )


def _stages_and_curves(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `Survival.stages` and `Survival.curves`, given the events in each period.

    The cosines average 0 over the events, so the first output is the average log hazard ratio.
    """
    shares = events / events.sum()
    stage = np.minimum((shares.cumsum() - shares / 2) * STAGES // 1, STAGES - 1)
    stages = (stage[:, None] == np.unique(stage)).astype(float)
    shares = shares @ stages
    cosines = np.cos(np.pi * np.outer(shares.cumsum() - shares / 2, range(len(CURVE_SIZES))))
    cosines[:, 1:] -= shares @ cosines[:, 1:]
    return stages, coarse(cosines, 1.0, 64) * CURVE_SIZES


def _log_density(
    y: Any, ratios: Any, baseline: Any, starts: Any, event: Any, entry: Any, maths: Any
) -> Any:
    """Return the log-likelihood, for ratios (..., rows, stages) and `Survival._by_stage`."""
    exposure, is_last = follow_up(starts, y, entry, maths)
    is_mass = lengths_of(starts, maths) <= 0
    # A subject has not survived the point mass at which it has its event.
    exposure = maths.maximum(exposure - is_last * is_mass * event[:, None], 0.0)
    cumulative, last = (((each @ baseline) * ratios).sum(axis=-1) for each in (exposure, is_last))
    chance = maths.where((is_last * is_mass).sum(axis=1) > 0, -maths.expm1(-last), last)
    return event * maths.log(chance) - cumulative


def _time_until(hazards: Any, starts: Any, past: Any, hazard: Any, maths: Any) -> Any:
    """Invert the cumulative hazard after an exposure `past`, for hazards (..., rows, periods)."""
    lengths = lengths_of(starts, maths)
    spent = hazards * (lengths_of(starts, maths, 0.0) + (lengths <= 0))
    wanted = maths.expand_dims(hazard + (hazards * past).sum(axis=-1), -1)
    left = wanted - (spent.cumsum(axis=-1) - spent)
    # The time is that of the last period which is reached, so a point mass gives exactly its own.
    return maths.where(left > 0, starts + maths.minimum(left / hazards, lengths), 0.0).max(axis=-1)


def _drawn(ratios: Any, baseline: Any, starts: Any, event: Any, entry: Any, size: Any) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    hazards, starts = ratios @ baseline.reshape(baseline.shape[-2:], ndim=2).T, starts.ravel()
    past = exposure_until(starts, entry, pt) * (entry > 0)[:, None]
    return _time_until(
        hazards, starts, past, pm.Exponential.dist(pt.ones_like(entry), size=size), pt
    )


def _logp(y: Any, ratios: Any, baseline: Any, starts: Any, event: Any, entry: Any) -> Any:
    import pytensor.tensor as pt

    baseline = baseline.reshape(baseline.shape[-2:], ndim=2)
    return _log_density(y, ratios, baseline, starts.ravel(), event, entry, pt)
