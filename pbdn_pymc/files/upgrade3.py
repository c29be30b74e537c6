"""From format 3's document to format 4's. A key that format 4 only adds takes its default."""

import numpy as np

from pbdn_pymc.files.upgrade2 import Part


def from_format_3(old: Part) -> Part:
    """Return the format-4 document of a model, which predicts exactly as it did."""
    fit = old["fit"]
    family, target, terms = fit["family"], fit["target"], fit["terms"]
    # Format 3 shows an exposure only by its name, or by the usual one of an amount.
    had_one = "exposure" in target["names"] or family.get("usual_exposure", 1.0) != 1.0
    target["has_exposure"] = bool(had_one)
    if family["name"] == "survival":  # each period was a stage, and the baseline was fixed
        periods = len(family["starts"])
        family |= {"stages": np.eye(periods), "spread": 0.0, "takes_durations": False}
        _add_zeros(old, "raw_baseline", periods)
    if terms["name"] == "dose":  # only the straight line had a constant coefficient
        terms |= {"common": np.zeros(0), "reach": (-3 * terms["noise"], 3 * terms["noise"])}
        for bend in range(len(terms["knots"])):
            _add_zeros(old, f"raw_effect_{2 + bend}")
    if "checks" in old:
        old["checks"]["arm_means"] = None
    return old


def _add_zeros(document: Part, name: str, *shape: int) -> None:
    """Give the joint network and the small one a variable that is always 0."""
    if joint := document["fit"].get("joint"):
        joint["hyperparameters"][name] = np.zeros((*joint["weights"].shape[:2], *shape))
    for layer in document.get("stages", {}).get("mimic") or ():
        layer["head"]["free"][name] = np.zeros(shape)
