"""Matplotlib figures of a fitted model. Each takes the axes to draw on, and returns them."""

from pbdn_pymc.plots.calibration import predictions, reliability
from pbdn_pymc.plots.dependence import effects
from pbdn_pymc.plots.growth import growth
from pbdn_pymc.plots.images import subtype_images
from pbdn_pymc.plots.lifetimes import survival, survival_calibration
from pbdn_pymc.plots.panel import layer_panel
from pbdn_pymc.plots.ranking import importance, waterfall
from pbdn_pymc.plots.regions import decision_regions
from pbdn_pymc.plots.report import report
from pbdn_pymc.plots.structure import architecture, depth_selection
from pbdn_pymc.plots.treatments import overlap

__all__ = [
    "architecture",
    "decision_regions",
    "depth_selection",
    "effects",
    "growth",
    "importance",
    "layer_panel",
    "overlap",
    "predictions",
    "reliability",
    "report",
    "subtype_images",
    "survival",
    "survival_calibration",
    "waterfall",
]
