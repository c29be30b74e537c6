"""Handing a fitted estimator over to a server that has only onnxruntime."""

import os
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.estimators.saving import ESTIMATORS
from pbdn_pymc.files.atomic import replacing
from pbdn_pymc.stacking.stack import Network


def to_onnx(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a compact PBDN or a dense ANR network, with its encoding and scaling, as ONNX.

    ::

        pb.to_onnx(classifier.compact(), "model.onnx")

    A model fitted on a frame has an input of shape (rows,) for each column that it uses: text
    for categories, and otherwise float64, with NaN for gaps and dates as days since 1970. One
    fitted on an array has the input "X" of shape (rows, features). A classifier's outputs are
    "label" (rows,) and "probabilities" (rows, classes). A regressor's is "prediction" (rows,),
    which for counts is the mean at an exposure of 1.

    Parameters
    ----------
    model : PBDNClassifier, PBDNRegressor, ANRClassifier or ANRRegressor
        Fitted. A PBDN must predict from one set of weights, as its ``compact()`` does.
    path : str or path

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
    if isinstance(model, PBDN) and not isinstance(model.fit_.weights, Network):
        raise ValueError(
            "This model averages many sets of weights, and to_onnx exports one. Pass "
            "model.compact(), whose predictions are close but not the same."
        )
    if not isinstance(model, PBDN) and fitted.network_.layers.n_convolutions:
        raise ValueError("to_onnx exports dense ANR networks only, and this one has filters.")
    try:
        from pbdn_pymc.files.onnx import onnx_model
    except ModuleNotFoundError as error:
        raise ImportError('to_onnx needs onnx: pip install "pbdn-pymc[onnx]"') from error
    exported = onnx_model(fitted.encoder_, fitted.network_, getattr(model, "classes_", None))
    with replacing(Path(path)) as file:
        file.write(exported.SerializeToString())
