"""The automatic price of a unit."""

from pbdn_pymc.network.anr import Layers

# A unit must cut the loss by this share,
LEAST_GAIN = 0.005
# plus 2 / rows for each of its weights, which is twice what fitting noise would gain.
# Weights beyond this number are not counted. Wide inputs such as pixels are far from independent,
# and counted in full they would price a unit above the whole loss.
COUNTED_WEIGHTS = 100
# On a table of few rows that sum would leave room for one unit only.
MOST_GAIN = 0.1


def unit_price(noise: float, layers: Layers, n_rows: int) -> float:
    """Return gamma, in mean loss, given the mean loss that no network is expected to remove."""
    per_unit = sum(array.size for array in layers.arrays) / sum(layers.widths)
    share = LEAST_GAIN + 2 * min(per_unit, COUNTED_WEIGHTS) / n_rows
    return min(share, MOST_GAIN) * noise
