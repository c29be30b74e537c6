"""One chain of an iSHM through `pm.sample`, without compiling anything for its shape."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm

from pbdn_pymc.backend.compiling import COMPILING
from pbdn_pymc.backend.pymc_internals import Point, run_chain
from pbdn_pymc.ishm.declaration import NO_ROWS, open_ishm_model
from pbdn_pymc.ishm.distributions import starting_coefficients
from pbdn_pymc.ishm.machine import Posterior
from pbdn_pymc.ishm.prior import Prior
from pbdn_pymc.ishm.steps import Gibbs


@lru_cache(maxsize=16)
def _idle_templates(prior: Prior, size: int, weighted: bool) -> list[tuple[pm.Model, Point]]:
    return []


@contextmanager
def _template(prior: Prior, size: int, weighted: bool) -> Iterator[tuple[pm.Model, Point]]:
    """Lend a model that no other thread uses. Declaring one takes as long as a short chain."""
    idle = _idle_templates(prior, size, weighted)
    with COMPILING:
        if not idle:
            model = open_ishm_model(prior, size, weighted)
            idle.append((model, model.initial_point()))
        model, start = idle.pop()
    try:
        yield model, start
    finally:
        for name, nothing in NO_ROWS.items():
            model[name].set_value(nothing)
        idle.append((model, start))


def sample_chain(
    X: np.ndarray,
    y: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    prior: Prior,
    max_hyperplanes: int,
    draws: int,
    tune: int,
    seed: np.random.Generator,
    **gibbs: Any,
) -> Posterior:
    """Sample one chain of an iSHM.

    Parameters
    ----------
    X : ndarray of shape (rows, features)
    y : ndarray of shape (rows,)
        Binary labels.
    weights : ndarray of shape (rows,), optional
        How many times each row counts. They need not be whole.
    prior, max_hyperplanes
        As in `ishm`.
    draws, tune, seed
        As in `pm.sample`.
    **gibbs
        Options of `Gibbs`.

    Returns
    -------
    Posterior
        Every array starts with (1, draws).
    """
    weights = np.ones(len(y)) if weights is None else weights
    with _template(prior, max_hyperplanes, bool((weights != 1).any())) as (model, start):
        start = start | {"beta_raw": starting_coefficients(max_hyperplanes, X.shape[1] + 1)}
        for name, value in {"X": X, "labels": y, "weights": weights}.items():
            model[name].set_value(np.asarray(value, model[name].dtype), borrow=True)
        step = Gibbs(model=model, **gibbs)
        values, stats = run_chain(model, step, start, draws=draws, tune=tune, seed=seed)

    def positive(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if isinstance(getattr(prior, name), tuple):
            return np.exp(values[f"{name}_log__"])[None]
        return np.full(shape, getattr(prior, name))

    log_r = values["log_r"][None]
    b = positive("b", log_r.shape)
    return Posterior(
        log_r=log_r,
        beta=values["beta_raw"] * np.sqrt(b)[..., None],
        b=b,
        gamma0=positive("gamma0", (1, draws)),
        c0=positive("c0", (1, draws)),
        active_hyperplanes=stats["active_hyperplanes"][None],
    )
