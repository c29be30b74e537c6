"""The criteria that choose a depth. Smaller is better."""

from collections.abc import Sequence

import numpy as np

from pbdn_pymc.ishm.machine import Machine

EPSILON = 0.01
"""AIC-epsilon counts the coefficients above this share of their machine's largest."""


def criteria(
    layers: Sequence[Sequence[Machine]], fit: float, held_out_fit: float | None
) -> dict[str, float]:
    """Return "aic", "aic_eps" and, given `held_out_fit`, "loo".

    Parameters
    ----------
    layers : sequence of sequences of Machine
        The iSHMs of each layer, from the lowest.
    fit, held_out_fit : float
        The log-likelihood of the top layer's iSHMs: on the training rows, and by leave-one-out.
    """
    widths = [sum(len(machine.r) for machine in machines) for machines in layers]
    below = [layers[0][0].beta.shape[1] - 1, *widths[:-1]]
    # As in the paper, AIC does not count the coefficients of the skip connections.
    counts = [(inputs + 1) * width for inputs, width in zip(below, widths, strict=True)]
    sizes = [np.abs(machine.beta) for machines in layers for machine in machines]
    large = sum(int(np.count_nonzero(size > EPSILON * size.max())) for size in sizes)
    scores = {
        "aic": 2 * (sum(counts) + widths[-1] - fit),
        "aic_eps": 2 * (large + widths[-1] - fit),
    }
    if held_out_fit is not None:
        scores["loo"] = 2 * (sum(counts[:-1]) - held_out_fit)
    return scores
