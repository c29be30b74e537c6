"""Scores and estimates for times to an event, which scikit-learn lacks.

Each takes the times (rows,), and extra columns with the "event" and any "entry".
"""

from typing import NamedTuple

import numpy as np

from pbdn_pymc.numerics.rows import chunks
from pbdn_pymc.outcomes.periods import at_risk
from pbdn_pymc.tables.training import Extras


def concordance(
    risk: np.ndarray, times: np.ndarray, extras: Extras, weights: np.ndarray | None = None
) -> float:
    """Return the share of comparable pairs in which the higher risk has the earlier event.

    A pair is comparable if one subject has an event while the other is followed and has none. It
    counts for the product of their weights. Equal risks are half right. Without any pair it is NaN.
    """
    event, entry = extras["event"] > 0, extras.get("entry", 0 * times)
    weights = np.ones(len(risk)) if weights is None else weights
    right, pairs, cases = 0.0, 0.0, np.flatnonzero(event)
    for part in chunks(len(cases), len(risk)):
        at = cases[part, None]
        later = (times > times[at]) | ((times == times[at]) & ~event)
        counts = weights[at] * weights * (later & ((entry < times[at]) | (entry == 0)))
        right += np.vdot(counts, 1 + np.sign(risk[at] - risk)) / 2
        pairs += counts.sum()
    return float(right / pairs) if pairs else np.nan


class KaplanMeier(NamedTuple):
    """The estimate at one time.

    Attributes
    ----------
    survival : float
        NaN if nobody was followed up to the time.
    at_risk, events : int
        The subjects who were followed at the time, and the events up to it.
    worth : float
        The number of uncensored subjects that would give the same variance, by Greenwood's formula.
    failed, survived : ndarray of shape (rows,)
        Each subject's part of ``1 - survival``, and of `survival`.
    """

    survival: float
    at_risk: int
    events: int
    worth: float
    failed: np.ndarray
    survived: np.ndarray

    def brier(self, predicted: np.ndarray | float) -> float:
        """Return the mean squared error of predicted chances (rows,) of no event until the time.

        Without late entry, these weights are the inverse chances of censoring (Graf et al. 1999).
        """
        return float(np.sum(self.failed * predicted**2 + self.survived * (1 - predicted) ** 2))


def kaplan_meier(times: np.ndarray, extras: Extras, until: float) -> KaplanMeier:
    """Return the product-limit estimate of the chance of no event until a time."""
    entry, ones = extras.get("entry", 0 * times), np.ones(len(times))
    has_failed = (extras["event"] > 0) & (times <= until) & ((entry < times) | (entry == 0))
    at, places, events = np.unique(times[has_failed], return_inverse=True, return_counts=True)
    followed = at_risk(at, times, entry, ones)
    curve = np.append(1.0, np.cumprod(1 - events / followed))
    is_followed, failed, alive = (
        ((entry < until) | (entry == 0)) & (until <= times),
        0 * ones,
        curve[-1],
    )
    failed[has_failed] = (-np.diff(curve) / events)[places]
    survived = is_followed & ~has_failed
    if alive == 0:
        worth = float(events.sum())
    elif survived.any():
        greenwood = np.sum(events / followed / (followed - events))
        worth = float((1 / alive - 1) / greenwood if greenwood else survived.sum())
    else:
        alive = worth = np.nan
    shares = alive * survived / max(survived.sum(), 1)
    return KaplanMeier(float(alive), is_followed.sum(), int(events.sum()), worth, failed, shares)
