"""From format 2's document to format 3's. Neither side depends on today's classes."""

from typing import Any

import numpy as np

type Part = dict[str, Any]


def from_format_2(old: Part) -> Part:
    """Return the format-3 document of a model, which predicts exactly as it did."""
    table, pbdn, anr = dict(old["table"]), old.get("pbdn", {}), old.get("anr")
    names = {"y": table.pop("target"), "exposure": table.pop("exposure")}
    fit: Part = {
        "inputs": table | {"basis": None, "clips": True},
        "family": _family(old),
        "terms": {"name": "none"},
        "target": {"labels": old["classes"], "names": {k: v for k, v in names.items() if v}},
    }
    new = {key: old[key] for key in ("estimator", "parameters", "set_output")} | {"fit": fit}
    if anr is not None:
        growth = {key: anr.pop(key) for key in ("gamma", "weight_scale", "history")}
        fit["grown"], fit["inputs"]["average"] = anr, anr["inputs"]["centre"]
        return new | {"growth": growth}

    fit["inputs"]["average"] = pbdn["stacks"][pbdn["representative"]]["layers"][0]["centre"]
    if joint := pbdn.pop("joint"):
        fit["inputs"]["basis"] = basis = joint["inputs"]
        shape = {
            "n_features": len(basis["centre"]),
            "ramps": basis["ramp_feature"].tolist(),
            "tails": None,
        }
        fit["joint"] = {key: joint[key] for key in ("weights", "hyperparameters", "stats")}
        fit["joint"]["architecture"] = shape | {key: joint[key] for key in ("widths", "outputs")}
    for layer in pbdn["projected"] or ():
        layer["head"]["knee"] = np.inf
    refines = (pbdn["built_with"] or {}).get("refine") == "True"
    return new | {
        "stages": pbdn | {"mimic": None, "interrupted": refines and pbdn["fidelity"] is None}
    }


def _family(old: Part) -> Part:
    joint, classes = old.get("pbdn", {}).get("joint"), old["classes"]
    if classes is not None:
        has_one_output = "pbdn" in old and len(classes) == 2
        return (
            {"name": "bernoulli"}
            if has_one_output
            else {"name": "categorical", "outputs": len(classes)}
        )
    if joint is None:
        return {"name": old["parameters"].get("likelihood", "normal")}
    name, (centre, spread, ceiling, floor) = joint["likelihood"], joint["units"].tolist()
    if name in ("poisson", "negative_binomial"):
        return {"name": name, "spread": spread, "ceiling": ceiling}
    part = {"outputs": joint["outputs"], "centre": centre, "spread": spread}
    return part | (
        {"name": f"censored_{name}"} if joint["censored"] else {"name": name, "floor": floor}
    )
