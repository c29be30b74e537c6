"""Scores that scikit-learn lacks."""

import numpy as np

from pbdn_pymc.numerics.rows import chunks


def concordance(risk: np.ndarray, time: np.ndarray, event: np.ndarray) -> float:
    """Return the share of comparable pairs in which the higher risk has the earlier event.

    A pair is comparable if one subject has an event while the other is still followed. Equal risks
    count half.
    """
    right, pairs, cases = 0.0, 0, np.flatnonzero(event)
    for part in chunks(len(cases), len(risk)):
        at = cases[part, None]
        later = (time > time[at]) | ((time == time[at]) & ~event)
        right += ((1 + np.sign(risk[at] - risk)) / 2)[later].sum()
        pairs += later.sum()
    if not pairs:
        raise ValueError("No two subjects can be compared: y needs an event before another's time.")
    return float(right / pairs)
