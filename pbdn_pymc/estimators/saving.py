"""Saving and loading fitted estimators. The format is described in docs/saved-models.md."""

import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.anr import ANRClassifier, ANRRegressor
from pbdn_pymc.estimators.classifier import PBDNClassifier
from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.estimators.plan import Plan
from pbdn_pymc.estimators.regressor import PBDNRegressor
from pbdn_pymc.files import container, schema
from pbdn_pymc.files.container import Document
from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.joint import JointPosterior

ESTIMATORS: dict[str, type] = {
    "PBDNClassifier": PBDNClassifier,
    "PBDNRegressor": PBDNRegressor,
    "ANRClassifier": ANRClassifier,
    "ANRRegressor": ANRRegressor,
}


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one netCDF file, which holds no pickle and no training rows.

    Parameters
    ----------
    model : PBDNClassifier, PBDNRegressor, ANRClassifier or ANRRegressor
    path : str or path
        If the write fails or is interrupted, a file that was already there is left as it was.

    Returns
    -------
    None
    """
    if type(model) not in ESTIMATORS.values():
        raise TypeError(
            f"save(model, path) takes one of {', '.join(ESTIMATORS)}; got {type(model).__name__}."
        )
    check_is_fitted(model)
    container.write(_document(model), Path(path))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, without importing PyMC or running saved code.

    Parameters
    ----------
    path : str or path
        A file from this release or any earlier one.

    Returns
    -------
    PBDNClassifier, PBDNRegressor, ANRClassifier or ANRRegressor
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not a model, or from a newer release.
    """
    try:
        return _estimator(container.read(Path(path)))
    except (LookupError, TypeError) as error:
        raise ValueError(
            f"{path} holds something that this release of pbdn-pymc cannot read ({error!r})."
        ) from error


def _document(model: Any) -> Document:
    parameters = model.get_params(deep=False)
    if isinstance(parameters.get("prior"), Prior):
        parameters["prior"] = asdict(parameters["prior"])
    document = {
        "estimator": type(model).__name__,
        "parameters": parameters,
        "set_output": getattr(model, "_sklearn_output_config", None),
        "classes": getattr(model, "classes_", None),
        "table": {
            "width": int(model.n_features_in_),
            "given_names": _optional(list, getattr(model, "feature_names_in_", None)),
            "target": getattr(model, "target_name_", None),
            "exposure": getattr(model, "exposure_name_", None),
            **schema.write_encoder(model.encoder_),
        },
    }
    if isinstance(model, PBDN):
        return document | {"pbdn": _write_pbdn(model)}
    return document | {"anr": _write_anr(model)}


def _estimator(document: Document) -> Any:
    parameters, table = document["parameters"], document["table"]
    if parameters.get("prior"):
        parameters["prior"] = Prior(**parameters["prior"])
    model = ESTIMATORS[document["estimator"]](**parameters)
    model.encoder_, model.n_features_in_ = schema.read_encoder(table), table["width"]
    model.target_name_, model.exposure_name_ = table["target"], table["exposure"]
    if table["given_names"] is not None:
        model.feature_names_in_ = np.array(table["given_names"], dtype=object)
    if document["classes"] is not None:
        model.classes_ = document["classes"]
    if document["set_output"] is not None:
        model.set_output(**document["set_output"])
    if isinstance(model, PBDN):
        _read_pbdn(model, document["pbdn"])
    else:
        _read_anr(model, document["anr"])
    return model


def _write_pbdn(model: Any) -> Document:
    return {
        "seed": model.seed_,
        "built_with": model.built_with_,
        "likelihood": getattr(model, "likelihood_", None),
        "stacks": [schema.write_stack(stack) for stack in model.networks_],
        "representative": model.representative_,
        "predicts_mean": model.predicts_mean_,
        "projected": _optional(schema.write_network, model.projected_),
        "fidelity": _optional(float, model.fidelity_),
        "joint": _optional(JointPosterior.to_arrays, model.joint_),
        "subtypes": _optional(list, getattr(model, "subtypes_", None)),
        "diagnostics": _optional(schema.write_frame, model.diagnostics_),
    }


def _read_pbdn(model: Any, part: Document) -> None:
    model.seed_ = part["seed"]
    model.built_with_ = part["built_with"] or Plan(**model.get_params()).layer_options
    model.networks_ = tuple(schema.read_stack(stack) for stack in part["stacks"])
    model.representative_, model.predicts_mean_ = part["representative"], part["predicts_mean"]
    model.projected_ = _optional(schema.read_network, part["projected"])
    model.fidelity_ = part["fidelity"]
    model.joint_ = _optional(JointPosterior.from_arrays, part["joint"])
    if isinstance(model, PBDNRegressor):
        censored = model.joint_ is not None and model.joint_.head.censored
        model.likelihood_ = part.get("likelihood", "censored_" * censored + model.likelihood)
    if part["subtypes"] is not None:
        model.subtypes_ = tuple(part["subtypes"])
    model.diagnostics_ = _optional(schema.read_frame, part["diagnostics"])


def _write_anr(model: Any) -> Document:
    return schema.write_grown(model.network_) | {
        "gamma": float(model.gamma_),
        "weight_scale": float(model.weight_scale_),
        "history": schema.write_frame(model.history_),
    }


def _read_anr(model: Any, part: Document) -> None:
    model.network_ = schema.read_grown(part)
    model.gamma_, model.weight_scale_ = part["gamma"], part["weight_scale"]
    model.history_ = schema.read_frame(part["history"])
    model.widths_ = model.network_.layers.widths
    model.n_parameters_ = model.network_.layers.n_parameters


def _optional(convert: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else convert(value)
