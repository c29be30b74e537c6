"""The operators by which samplers recognise an iSHM in a model's graph."""

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Variable
from pytensor.scalar import Exp
from pytensor.tensor import TensorVariable

from pbdn_pymc.backend.graphs import is_fixed, made_by, plain
from pbdn_pymc.ishm.distributions import LogWeightRV


class Coefficients(OpFromGraph):
    """(beta_raw, b) -> beta. An operator of its own survives `pm.do`, so steps can find it."""


class Rate(OpFromGraph):
    """(X, r, beta) -> the rate of each row."""


def coefficients_of(beta_raw: TensorVariable, b: TensorVariable) -> TensorVariable:
    """Return beta (hyperplanes, coefficients)."""
    raw, scale = pt.matrix(dtype=beta_raw.dtype), pt.vector(dtype=b.dtype)
    return Coefficients([raw, scale], [raw * pt.sqrt(scale)[:, None]], inline=True)(beta_raw, b)


def rate_of(X: TensorVariable, r: TensorVariable, beta: TensorVariable) -> TensorVariable:
    """Return the rate (rows,)."""
    rows, weights = pt.matrix(dtype=X.dtype), pt.vector(dtype=r.dtype)
    planes = pt.matrix(dtype=beta.dtype)
    rate = pt.softplus(margins(rows.astype(beta.dtype), planes)) @ weights
    return Rate([rows, weights, planes], [rate], inline=True)(X, r, beta)


def margins(rows: TensorVariable, beta: TensorVariable) -> TensorVariable:
    """Return psi (rows, hyperplanes) for beta (hyperplanes, 1 + inputs), intercept first."""
    return rows @ beta[:, 1:].T + beta[:, 0]


def parts_of(rate: Variable) -> dict[str, Variable] | None:
    """Return the variables behind a `Rate` by role, or None if the model has changed its form."""
    X, r, beta = map(plain, rate.owner.inputs)
    if not (made_by(r, Exp) and made_by(beta, Coefficients) and is_fixed(X)):
        return None
    log_r, beta_raw, b = map(plain, [*r.owner.inputs, *beta.owner.inputs])
    parts = {"beta_raw": beta_raw, "b": b, "log_r": log_r}
    if made_by(log_r, LogWeightRV):
        parts["gamma0"], parts["c0"] = map(plain, log_r.owner.inputs[2:4])
    return parts
