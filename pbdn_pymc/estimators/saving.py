"""Saving and loading fitted estimators. The format is described in docs/saved-models.md."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.causal.checks import Checks
from pbdn_pymc.estimators.anr import ANRClassifier, ANRRegressor
from pbdn_pymc.estimators.causal import PBDNCausal
from pbdn_pymc.estimators.classifier import PBDNClassifier
from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.estimators.plan import Plan
from pbdn_pymc.estimators.regressor import PBDNRegressor
from pbdn_pymc.estimators.stages import Stages
from pbdn_pymc.estimators.survival import PBDNSurvival
from pbdn_pymc.files import container, schema
from pbdn_pymc.files.container import Document
from pbdn_pymc.ishm.prior import Prior

ESTIMATORS: dict[str, type] = {
    "PBDNClassifier": PBDNClassifier,
    "PBDNRegressor": PBDNRegressor,
    "PBDNSurvival": PBDNSurvival,
    "PBDNCausal": PBDNCausal,
    "ANRClassifier": ANRClassifier,
    "ANRRegressor": ANRRegressor,
}
_CHECK_TABLES = ("diagnostics", "arm_means")


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one netCDF file, which holds no pickle and no training rows.

    Parameters
    ----------
    model : fitted estimator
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
    estimator
        It is fitted, and of the class that was saved.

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
        "fit": schema.write_fit(model.fit_),
    }
    if isinstance(model, PBDN):
        return document | {"stages": _write_stages(model.stages_)}
    if isinstance(model, PBDNCausal):
        checks = vars(model.checks_)
        tables = {k: schema.write_frame(checks[k]) for k in _CHECK_TABLES if checks[k] is not None}
        return document | {"checks": checks | tables}
    history = schema.write_frame(model.history_)
    prices = {"gamma": float(model.gamma_), "weight_scale": float(model.weight_scale_)}
    return document | {"growth": prices | {"history": history}}


def _estimator(document: Document) -> Any:
    parameters = document["parameters"]
    if parameters.get("prior"):
        parameters["prior"] = Prior(**parameters["prior"])
    model = ESTIMATORS[document["estimator"]](**parameters)
    if isinstance(model, PBDN):
        part = document["stages"]
        built_with = part["built_with"] or Plan.of(model).layer_options  # format 1 has none
        model.stages_ = _read_stages(part | {"built_with": built_with})
        model.fit_ = schema.read_fit(document["fit"], model.stages_.weights)
    elif isinstance(model, PBDNCausal):
        part, model.fit_ = document["checks"], schema.read_fit(document["fit"])
        model.checks_ = Checks(
            **part | {k: schema.read_frame(part[k]) for k in _CHECK_TABLES if part[k]}
        )
    else:
        part, model.fit_ = document["growth"], schema.read_fit(document["fit"])
        model.gamma_, model.weight_scale_ = part["gamma"], part["weight_scale"]
        model.history_ = schema.read_frame(part["history"])
    if document["set_output"] is not None:
        model.set_output(**document["set_output"])
    return model


def _write_stages(stages: Stages) -> Document:
    return vars(stages) | {
        "stacks": [schema.write_stack(stack) for stack in stages.stacks],
        "projected": stages.projected and schema.write_network(stages.projected),
        "mimic": stages.mimic and schema.write_network(stages.mimic),
        "subtypes": stages.subtypes and list(stages.subtypes),
        "diagnostics": None
        if stages.diagnostics is None
        else schema.write_frame(stages.diagnostics),
    }


def _read_stages(part: Document) -> Stages:
    read = {
        "stacks": tuple(schema.read_stack(stack) for stack in part["stacks"]),
        "projected": part["projected"] and schema.read_network(part["projected"]),
        "mimic": part["mimic"] and schema.read_network(part["mimic"]),
        "subtypes": part["subtypes"] and tuple(part["subtypes"]),
        "diagnostics": part["diagnostics"] and schema.read_frame(part["diagnostics"]),
    }
    return Stages(**part | read)
