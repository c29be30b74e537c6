"""What the kernels know of one iSHM: its prior, its current point and what they may move."""

import math
from typing import NamedTuple

import numpy as np

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.ishm.kernels.design import combine
from pbdn_pymc.numerics.elementary import LOG_FLOOR, fill_softplus


class Hyperprior(NamedTuple):
    """The shapes and rates of the gamma priors."""

    gamma0_shape: float
    gamma0_rate: float
    c0_shape: float
    c0_rate: float
    b_shape: float
    b_rate: float
    alpha_shape: float


class Movable(NamedTuple):
    """Which variables this sampler updates. b moves only with beta; gamma0 and c0 only with r."""

    beta: bool
    b: bool
    r: bool
    gamma0: bool
    c0: bool


class Chain(NamedTuple):
    """The current point, which kernels update in place."""

    log_r: np.ndarray  # (hyperplanes,)
    beta: np.ndarray  # (hyperplanes, coefficients)
    b: np.ndarray  # (hyperplanes,)
    gamma0: np.ndarray  # (1,)
    c0: np.ndarray  # (1,)
    soft: np.ndarray  # (hyperplanes, rows): softplus(X beta), kept in step with beta


@kernel
def weight(log_r: float) -> float:
    """Return r. It is kept just above zero, so that every row has some rate."""
    return math.exp(max(log_r, LOG_FLOOR))


@kernel
def weights(log_r: np.ndarray) -> np.ndarray:
    """Return `weight` of each hyperplane."""
    r = np.empty(log_r.size)
    for k in range(r.size):
        r[k] = weight(log_r[k])
    return r


@kernel
def refresh(columns: np.ndarray, chain: Chain) -> None:
    """Recompute `chain.soft` after beta was set from outside."""
    psi = np.empty(columns.shape[1])
    for k in range(chain.b.size):
        combine(columns, chain.beta[k], 0, psi)
        fill_softplus(psi, 1.0, chain.soft[k])
