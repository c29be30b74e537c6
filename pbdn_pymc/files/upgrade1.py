"""From format 1's fields to the document of format 2. Neither side depends on today's classes."""

from typing import Any

import numpy as np
import pandas as pd

type Fields = dict[str, Any]


def from_format_1(saved: Fields) -> Fields:
    """Return the format-2 document of an estimator that `format1.read` has read."""
    parameters = {
        name: value
        for name, value in saved.items()
        if name != "class" and not name.endswith("_") and not name.startswith("_")
    }
    if parameters.get("prior"):
        parameters["prior"] = _without_class(parameters["prior"])
    document = {
        "estimator": saved["class"],
        "parameters": parameters,
        "set_output": saved.get("_sklearn_output_config"),
        "classes": saved.get("classes_"),
        "table": _table(saved),
    }
    if saved["class"] == "PBDNClassifier":
        # The options say what was fitted: no joint network, and by default three stacks for Gibbs.
        parameters["refine"] = False
        if parameters["n_networks"] is None and len(saved["networks_"]) > 1:
            parameters["n_networks"] = len(saved["networks_"])
        return document | {"pbdn": _pbdn(saved)}
    return document | {"anr": _anr(saved)}


def _table(saved: Fields) -> Fields:
    encoder, given = saved["encoder_"], saved.get("feature_names_in_")
    by_name = {each["name"]: _column(each) for each in (*encoder["columns"], *encoder["unused"])}
    return {
        "width": saved["n_features_in_"],
        "given_names": None if given is None else list(given),
        "columns": [by_name[name] for name in encoder["sources"]],
        "bounds": None,
        "target": None,
        "exposure": None,
    }


def _column(column: Fields) -> Fields:
    name = column["name"]
    if column["class"] == "Unused":
        return {"name": name, "kind": "unused", "reason": column["reason"]}
    if column["class"] == "CategoryColumn":
        levels, shares = list(column["levels"]), list(column["shares"])
        return {"name": name, "kind": "category", "levels": levels, "shares": shares}
    part = {"name": name, "kind": "number", "fill": column["median"], "flag": column["flags_gaps"]}
    return part | {"kind": "date", "day_first": None} if column["is_date"] else part


def _pbdn(saved: Fields) -> Fields:
    diagnostics = saved["diagnostics_"]
    return {
        "seed": saved["seed_"],
        "built_with": None,
        "stacks": [_stack(stack) for stack in saved["networks_"]],
        "representative": saved["representative_"],
        "predicts_mean": saved["predicts_mean_"],
        "projected": None,
        "fidelity": None,
        "joint": None,
        "subtypes": list(saved["subtypes_"]),
        "diagnostics": None if diagnostics is None else _frame(diagnostics),
    }


def _stack(stack: Fields) -> Fields:
    # Format 1's "log_likelihood" summed over the sides. It did not store the classifier's own.
    scores = [
        {"width": each["width"], "log_likelihood": np.nan}
        | {"sides_log_likelihood": each["log_likelihood"]}
        | {name: value for name, value in each.items() if name != "log_likelihood"}
        for each in stack["scores"]
    ]
    return {"depth": stack["depth"], "scores": scores, "layers": list(map(_layer, stack["layers"]))}


def _layer(layer: Fields) -> Fields:
    machines = [side["machine"] for side in layer["sides"]]
    return _scaling(layer["scaling"]) | {
        "beta": np.vstack([machine["beta"] for machine in machines]),
        "head": {
            "kind": "noisy_or",
            "r": np.concatenate([machine["r"] for machine in machines]),
            "sizes": [len(machine["r"]) for machine in machines],
            "trust": layer["trust"],
        },
        "draws": [
            _without_class(side["posterior"]) for side in layer["sides"] if side["posterior"]
        ],
    }


def _anr(saved: Fields) -> Fields:
    network, history = saved["network_"], saved["history_"]
    layers = network["layers"]
    return {
        "input_shape": list(layers["input_shape"]),
        "inputs": _scaling(network["inputs"]),
        "outputs": _scaling(network["outputs"]),
        "convolutions": layers["n_convolutions"],
        "layers": [
            {"weights": weights, "biases": biases}
            for weights, biases in zip(layers["weights"], layers["biases"], strict=True)
        ],
        "gamma": saved["gamma_"],
        "weight_scale": saved["weight_scale_"],
        "history": _frame(history),
    }


def _scaling(scaling: Fields) -> Fields:
    return {"centre": scaling["mean"], "scale": scaling["scale"]}


def _frame(frame: pd.DataFrame) -> Fields:
    keys = [name for name in frame.index.names if name is not None]
    flat = frame.reset_index(drop=not keys)
    return {"keys": keys, "columns": {name: column.to_numpy() for name, column in flat.items()}}


def _without_class(record: Fields) -> Fields:
    return {name: value for name, value in record.items() if name != "class"}
