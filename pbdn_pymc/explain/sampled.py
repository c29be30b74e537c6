"""The response of a submodel in the user's own model, from a result of `pm.sample`."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.diagnosis.network_draws import network_draws
from pbdn_pymc.diagnosis.relabelling import end_to_end
from pbdn_pymc.diagnosis.submodels import Submodel, find_submodel, rates
from pbdn_pymc.explain.columns import plain_columns
from pbdn_pymc.explain.response import Link, Response
from pbdn_pymc.network.machine import Draws, probability


def sampled_response(idata: Any, name: str | None, link: Link | None) -> Response:
    """Return the response of the named `ishm` or `pbdn`, with `link` applied to its value."""
    submodel = find_submodel(idata, name)
    quantity = "prediction" if link else "rate" if submodel.kind == "ishm" else "value"
    if link is None and submodel.is_plain:
        link, quantity = probability, "probability"
    evaluate = _evaluator(submodel)

    def predicted(rows: np.ndarray, most: int | None) -> np.ndarray:
        values = evaluate(rows, most)
        linked = values if link is None else np.asarray(link(values))
        if linked.ndim != 3 or linked.shape[:2] != values.shape[:2]:
            raise ValueError(
                "link must return an array of shape (draws, rows, outputs), but it turned "
                f"{values.shape} into {linked.shape}."
            )
        return linked

    columns, training = plain_columns(submodel.features, submodel.has_names), submodel.inputs()
    count = predicted(np.zeros((1, len(columns))), 1).shape[-1]
    outputs = pd.RangeIndex(count, name="output") if count > 1 else None
    typical = None if training is None else training.mean(axis=0, dtype=np.float64)
    return Response(predicted, submodel.checked, columns, typical, outputs, quantity)


def ishm_draws(submodel: Submodel, most: int | None) -> Draws:
    """Return all of an iSHM's draws, or at `most` so many, evenly spaced."""
    r, beta = (each.values.reshape(-1, *each.shape[2:]) for each in submodel.weights)
    picked = np.linspace(0, len(r) - 1, min(most or len(r), len(r))).round().astype(int)
    return end_to_end(r[picked], beta[picked])


def _evaluator(submodel: Submodel) -> Callable[[np.ndarray, int | None], np.ndarray]:
    """Return the function from rows, and the most draws wanted, to (draws, rows, outputs)."""
    if submodel.kind == "pbdn":
        return network_draws(submodel.idata, submodel.name).outputs
    thinned = cache(partial(ishm_draws, submodel))
    return lambda rows, most: rates(thinned(most), rows)[..., None]
