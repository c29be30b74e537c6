"""The automatic price of a unit, as a share of the loss."""

from pbdn_pymc.anr.network import Layers

LEAST_GAIN = 0.005
"""However many rows there are, a unit must cut the loss by this share."""

COUNTED_WEIGHTS = 100
"""A unit pays for at most this many weights, or one that reads an image could never pay."""

MOST_GAIN = 0.1
"""The price is at most this share of the loss, or a short table would get only one unit."""


def unit_price(noise: float, layers: Layers, n_rows: float) -> float:
    """Return gamma, in mean loss, given the mean loss that no network is expected to remove.

    By fitting noise, each of a unit's weights would gain a share of 1 / rows, and AIC charges twice
    that. Where a regression leaves little unexplained, more of that is shape than chance. So its
    charge is multiplied by the residuals' standard deviation, in units of the target's.
    """
    per_unit = min(layers.n_parameters / sum(layers.widths), COUNTED_WEIGHTS)
    charge = 2 * min(noise, 1.0) ** 0.5 if len(layers.biases[-1]) == 1 else 2
    return min(LEAST_GAIN + charge * per_unit / n_rows, MOST_GAIN) * noise
