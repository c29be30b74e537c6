"""The MAP point of an iSHM on all its rows: ``pm.find_MAP`` once, and L-BFGS for each refit."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.mode import Mode, optdb
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from scipy.optimize import minimize

from pbdn_pymc.model.compiling import Compiled
from pbdn_pymc.model.ishm import ishm_model
from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.machine import Machine
from pbdn_pymc.optimise.objective import as_machine, as_table, at_means

FIRST_ITERATIONS = 60
REFIT_ITERATIONS = 60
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


def find_map(prior: Prior, start: Machine, X: np.ndarray, y: np.ndarray) -> Machine:
    """Return the weights at which ``pm.find_MAP`` ends, with the hyperparameters at their means."""
    fixed = at_means(prior)
    model = ishm_model(X, y, max_hyperplanes=len(start.r), prior=fixed)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "The optimizer did not converge")  # refits follow
        found = pm.find_MAP(
            model=model,
            initvals={"log_r": np.log(start.r), "beta_raw": start.beta / np.sqrt(fixed.b)},
            jitter=False,
            return_inferencedata=True,
            progressbar=False,
            compile_kwargs={"mode": _NUMPY},
            maxiter=FIRST_ITERATIONS,
            ftol=TOLERANCE,
        ).posterior
    return Machine(found["r"].values[0, 0], found["beta"].values[0, 0])


def refit(
    objective: Compiled, start: Machine, b: np.ndarray, X: np.ndarray, y: np.ndarray
) -> Machine:
    """Return the MAP weights nearest a start of any width, given each hyperplane's b."""
    table, data = as_table(start), (np.ascontiguousarray(X), y.astype(np.int32), np.array(1.0), b)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = objective(*data, flat.reshape(table.shape))
        finite = np.isfinite(value + slope.sum())
        return (float(value), slope.ravel()) if finite else (1e300, np.zeros(len(flat)))

    options = {"maxiter": REFIT_ITERATIONS, "ftol": TOLERANCE}
    best = minimize(loss, table.ravel(), jac=True, method="L-BFGS-B", options=options)
    return as_machine(best.x.reshape(table.shape))
