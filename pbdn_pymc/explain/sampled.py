"""The response of a submodel in the user's own model, from a result of `pm.sample`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.diagnosis.relabelling import end_to_end
from pbdn_pymc.diagnosis.submodels import find_submodel
from pbdn_pymc.explain.columns import plain_columns
from pbdn_pymc.explain.response import Link, Response
from pbdn_pymc.network.machine import Draws, probability
from pbdn_pymc.network.rows import Matrix, chunks, dense
from pbdn_pymc.tables.frames import as_frame, some


@dataclass(frozen=True)
class Inputs:
    """The names of a submodel's features, and its training rows if the result holds them."""

    names: list[str]
    training: np.ndarray | None

    def read(self, X: Any) -> np.ndarray:
        """Return X as a matrix (rows, features). Named features are found in a frame by name."""
        frame = as_frame(X)
        if frame is not None and self.names != [f"x{v}" for v in range(len(self.names))]:
            frame = frame.rename(columns=str)
            if missing := [name for name in self.names if name not in frame]:
                raise ValueError(f"X lacks the submodel's features {some(missing)}.")
            frame = frame[self.names]
        rows = dense(X if frame is None else frame)
        if rows.ndim != 2 or rows.shape[1] != len(self.names) or not len(rows):
            raise ValueError(f"X must have shape (rows, {len(self.names)}), not {rows.shape}.")
        if np.ma.is_masked(X) or not np.isfinite(rows).all():
            raise ValueError("X must be finite, but it holds gaps or infinity.")
        return rows


def sampled_ishm(idata: Any, name: str | None) -> tuple[Callable[[int | None], Draws], Inputs]:
    """Return a function that gives at most so many of an iSHM's draws, and the iSHM's inputs."""
    found = find_submodel(idata, name)
    r, beta = found.weights
    weights, planes = r.values.reshape(-1, r.shape[-1]), beta.values.reshape(-1, *beta.shape[2:])

    @cache
    def draws(most: int | None) -> Draws:
        picked = np.linspace(0, len(weights) - 1, min(most or len(weights), len(weights)))
        return end_to_end(weights[picked.round().astype(int)], planes[picked.round().astype(int)])

    return draws, Inputs(found.features, found.X)


def rates(draws: Draws, rows: Matrix) -> np.ndarray:
    """Return an iSHM's rate (draws, rows)."""
    parts = chunks(rows.shape[0], 8 * len(draws.hyperplanes.r))
    return np.concatenate([draws.rates(dense(rows[part])) for part in parts]).T


def sampled_response(idata: Any, name: str | None, link: Link | None) -> Response:
    """Return the response of the named `ishm` or `pbdn`, with `link` applied to its value."""
    draws, inputs = sampled_ishm(idata, name)
    quantity = "rate"
    if link is not None:
        quantity = "prediction"
    elif find_submodel(idata, name).is_plain:
        link, quantity = probability, "probability"

    def predicted(rows: Matrix, most: int | None) -> np.ndarray:
        values = rates(draws(most), rows)[..., None]
        linked = values if link is None else np.asarray(link(values))
        if linked.ndim != 3 or linked.shape[:2] != values.shape[:2]:
            raise ValueError(
                f"link must return an array of shape (draws, rows, outputs), but it turned "
                f"{values.shape} into {linked.shape}."
            )
        return linked

    count = predicted(np.zeros((1, len(inputs.names))), 1).shape[-1]
    outputs = pd.RangeIndex(count, name="output") if count > 1 else None
    average = None if inputs.training is None else inputs.training.mean(axis=0)
    return Response(predicted, inputs.read, plain_columns(inputs.names), average, outputs, quantity)
