"""The automatic price of a unit, as a share of the loss."""

from pbdn_pymc.network.anr import Layers

LEAST_GAIN = 0.005
"""However many rows there are, a unit must cut the loss by this share."""

WEIGHT_PRICE = 2.0
"""Each weight adds this over the rows to the share. Fitting noise alone would gain 1 over them."""

COUNTED_WEIGHTS = 100
"""A unit's further weights are free. All its pixels would price it above the whole loss."""

MOST_GAIN = 0.1
"""The share stops here. Otherwise a table of few rows would have room for one unit only."""


def unit_price(noise: float, layers: Layers, n_rows: float) -> float:
    """Return gamma, in mean loss, given the mean loss that no network is expected to remove."""
    per_unit = min(layers.n_parameters / sum(layers.widths), COUNTED_WEIGHTS)
    return min(LEAST_GAIN + WEIGHT_PRICE * per_unit / n_rows, MOST_GAIN) * noise
