"""Handing a fitted estimator over to a server that has only onnxruntime."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.anr.network import GrownNetwork
from pbdn_pymc.estimators.saving import ESTIMATORS
from pbdn_pymc.estimators.survival import PBDNSurvival
from pbdn_pymc.files.atomic import replacing
from pbdn_pymc.numerics.draws import tails
from pbdn_pymc.outcomes.survival import SurvivalAt
from pbdn_pymc.stacking.ensemble import Ensemble


def to_onnx(
    model: Any, path: str | os.PathLike[str], *, prob: float = 0.9, times: Any = None
) -> None:
    """Write a model, with its encoding and all its posterior draws, as ONNX.

    ::

        pb.to_onnx(classifier, "model.onnx")

    A model fitted on a frame has an input of shape (rows,) for each column that it uses: text
    for categories, and otherwise float64, with NaN for gaps and dates as days since 1970. One
    fitted on an array has the input "X" of shape (rows, features). The likelihoods of counts and
    amounts also take an "exposure" (rows,), which is 1 if it is left out.

    The outputs are "label" and "probabilities" for a classifier, "effect" for `PBDNCausal`, and
    otherwise "prediction". A posterior adds the ends of credible intervals, such as
    "probabilities_lower". A regressor's are "mean_lower" and "mean_upper": they bound the mean.
    Unless it takes an exposure, "outcome_lower" and "outcome_upper" bound a new outcome.

    Parameters
    ----------
    model : estimator
        A fitted PBDN that was refined, any PBDN's ``compact()``, or an ANR network without filters.
    path : str or path
    prob : float, default=0.9
        The probability inside the intervals.
    times : sequence of float, optional
        For `PBDNSurvival`, adds the output "survival" (rows, times).

    Returns
    -------
    None
    """
    if not isinstance(model, tuple(ESTIMATORS.values())):
        raise TypeError(
            f"to_onnx takes one of {', '.join(ESTIMATORS)}; got {type(model).__name__}."
        )
    fitted: Any = model
    check_is_fitted(fitted)
    levels, is_anr = tails(prob), isinstance(getattr(model, "network_", None), GrownNetwork)
    if times is not None and not isinstance(model, PBDNSurvival):
        raise ValueError(f"times is for PBDNSurvival, but this is a {type(model).__name__}.")
    if is_anr and fitted.network_.layers.n_convolutions:
        raise ValueError("to_onnx exports dense ANR networks only, and this one has filters.")
    if not is_anr and isinstance(fitted.fit_.weights, Ensemble):
        raise ValueError(
            "This model averages networks that were not refined, which to_onnx cannot export. "
            "Pass model.compact(), whose predictions are close but not the same."
        )
    try:
        from pbdn_pymc.files.onnx import anr_graph, pbdn_graph
    except ModuleNotFoundError as error:
        raise ImportError('to_onnx needs onnx: pip install "pbdn-pymc[onnx]"') from error
    if is_anr:
        exported = anr_graph(fitted.fit_.inputs, fitted.network_, getattr(model, "classes_", None))
    else:
        fit = fitted.fit_
        name = "probabilities" if hasattr(model, "classes_") else fit.terms.quantity or "prediction"
        views, about = {name: fit}, {"levels": levels.tolist()} if fit.weights.has_draws else {}
        if times is not None:
            at = fitted._times(times)
            views["survival"] = replace(fit, family=SurvivalAt(**vars(fit.family), times=at))
            about["times"] = at.tolist()
        if fit.terms.axis is not None:
            about["treatments"] = list(map(str, fit.terms.axis))
        exported = pbdn_graph(views, levels, about)
    with replacing(Path(path)) as file:
        file.write(exported.SerializeToString())
