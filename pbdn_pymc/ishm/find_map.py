"""The MAP point of an iSHM on all its rows, by ``pm.find_MAP``."""

import warnings

import numpy as np
import pymc as pm

from pbdn_pymc.backend.compiling import COMPILING, NUMPY_MODE
from pbdn_pymc.ishm.batches import Rows
from pbdn_pymc.ishm.declaration import ishm_model
from pbdn_pymc.ishm.descent import Descent
from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.ishm.prior import Prior
from pbdn_pymc.tables.unfamiliar import ScaleWarning

ITERATIONS = 40
TOLERANCE = 1e-6


def find_map(descent: Descent, rows: Rows) -> Machine:
    """Return the weights at which ``pm.find_MAP`` ends, from where a descent ended and at its b."""
    start, (r_shape, r_rate, alpha_shape) = descent.machine, descent.prior
    size = len(start.r)
    prior = Prior(gamma0=r_shape * size, c0=r_rate, alpha_shape=alpha_shape)
    values = {"log_r": np.log(start.r), "beta_raw": start.beta / np.sqrt(descent.b)[:, None]}
    with COMPILING, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "The optimizer did not converge")  # it starts close
        warnings.simplefilter("ignore", ScaleWarning)  # the stacking has scaled the inputs
        model = ishm_model(rows.X, rows.y, weights=rows.weights, max_hyperplanes=size, prior=prior)
        found = pm.find_MAP(
            model=model,
            vars=[model[name] for name in values],
            initvals=values | {"b": descent.b},
            jitter=False,
            return_inferencedata=True,
            progressbar=False,
            compile_kwargs={"mode": NUMPY_MODE},
            maxiter=ITERATIONS,
            ftol=TOLERANCE,
        ).posterior
    r, beta = (found[name].values[0, 0].astype(float) for name in ("r", "beta"))
    return Machine(r, beta) if np.isfinite(r.sum() + beta.sum()) else start
