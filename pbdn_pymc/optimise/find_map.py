"""The MAP point of an iSHM on all its rows, by ``pm.find_MAP``."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode, optdb
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter

from pbdn_pymc.model.compiling import COMPILING
from pbdn_pymc.model.hyperplanes import ScaleWarning
from pbdn_pymc.model.ishm import ishm_model
from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.machine import Machine
from pbdn_pymc.optimise.batches import Rows
from pbdn_pymc.optimise.descent import Descent

ITERATIONS = 40
TOLERANCE = 1e-6


@node_rewriter([pt.softplus, pt.log1mexp])
def _in_numpy_terms(graph: FunctionGraph, node: Apply) -> list[Variable]:
    """PyTensor's Python backend would evaluate these two one number at a time."""
    (x,) = node.inputs
    if node.op == pt.softplus:
        return [pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))]
    return [pt.log(-pt.expm1(x))]


# `find_MAP` builds a graph for each shape, which numba would take ten seconds to compile.
optdb.register("pbdn_numpy_terms", in2out(_in_numpy_terms), position=90)
_NUMPY = Mode(linker="py", optimizer="fast_compile").including("pbdn_numpy_terms")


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
            compile_kwargs={"mode": _NUMPY},
            maxiter=ITERATIONS,
            ftol=TOLERANCE,
        ).posterior
    r, beta = (found[name].values[0, 0].astype(float) for name in ("r", "beta"))
    return Machine(r, beta) if np.isfinite(r.sum() + beta.sum()) else start
