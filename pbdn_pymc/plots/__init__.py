"""Matplotlib figures of a fitted estimator. Each takes the axes to draw on, and returns them."""

from pbdn_pymc.plots.calibration import reliability
from pbdn_pymc.plots.growth import growth
from pbdn_pymc.plots.images import subtype_images
from pbdn_pymc.plots.panel import layer_panel
from pbdn_pymc.plots.regions import decision_regions
from pbdn_pymc.plots.structure import architecture, depth_selection

__all__ = [
    "architecture",
    "decision_regions",
    "depth_selection",
    "growth",
    "layer_panel",
    "reliability",
    "subtype_images",
]
