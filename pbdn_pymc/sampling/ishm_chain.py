"""One chain of an iSHM through `pm.sample`, without compiling anything for its shape."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
from pymc.backends.ndarray import NDArray
from pymc.initial_point import make_initial_point_fn

from pbdn_pymc.model.ishm import NO_ROWS, open_ishm_model
from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.machine import Posterior
from pbdn_pymc.sampling.steps import Gibbs


@lru_cache(maxsize=16)
def _template(prior: Prior, max_hyperplanes: int, thread: int) -> pm.Model:
    """Declare the model once a thread: for a short chain, that costs as much as the sampling."""
    model = open_ishm_model(prior, max_hyperplanes)
    start = make_initial_point_fn(model=model)
    model._make_initial_point = lambda **_: start  # as PyMC's frozen models cache it
    return model


@contextmanager
def _model_of(X: np.ndarray, y: np.ndarray, prior: Prior, size: int) -> Iterator[pm.Model]:
    model = _template(prior, size, threading.get_ident())
    model.set_dim("coefficient", X.shape[1] + 1, coord_values=range(X.shape[1] + 1))
    model["X"].set_value(X, borrow=True)
    model["labels"].set_value(y.astype(np.int32))
    try:
        yield model
    finally:
        pm.set_data(NO_ROWS, model)


@contextmanager
def _warm_up_interrupts() -> Iterator[None]:
    """`pm.sample` reports an interrupt during warm-up as a lack of samples."""
    try:
        yield
    except ValueError as error:
        if "Not enough samples" in str(error):
            raise KeyboardInterrupt from None
        raise


def sample_chain(
    X: np.ndarray,
    y: np.ndarray,
    *,
    prior: Prior,
    max_hyperplanes: int,
    draws: int,
    tune: int,
    seed: np.random.Generator,
    **gibbs: Any,
) -> Posterior:
    """Sample one chain for inputs X (rows, features) and binary y, with these `Gibbs` options."""
    with _model_of(X, y, prior, max_hyperplanes) as model, _warm_up_interrupts():
        # Recording the point as it is spares PyMC compiling the Deterministics.
        trace = NDArray(
            model=model, vars=model.value_vars, fn=lambda *row, **named: row or named.values()
        )
        result = pm.sample(
            draws,
            tune=tune,
            chains=1,
            cores=1,
            step=Gibbs(model=model, **gibbs),
            trace=trace,
            random_seed=seed,
            model=model,
            quiet=True,
            blas_cores=None,
            compute_convergence_checks=False,
            idata_kwargs={"include_transformed": True},
        )
    if "posterior" not in result or result.posterior.sizes["draw"] < draws:
        raise KeyboardInterrupt  # pm.sample swallows it, and returns what it has

    def positive(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if isinstance(getattr(prior, name), tuple):
            return np.exp(result.posterior[f"{name}_log__"].values)
        return np.full(shape, getattr(prior, name))

    log_r = result.posterior["log_r"].values
    b = positive("b", log_r.shape)
    return Posterior(
        log_r=log_r,
        beta=result.posterior["beta_raw"].values * np.sqrt(b)[..., None],
        b=b,
        gamma0=positive("gamma0", (1, draws)),
        c0=positive("c0", (1, draws)),
        active_hyperplanes=result.sample_stats["active_hyperplanes"].values,
    )
