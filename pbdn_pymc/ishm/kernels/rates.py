"""An iSHM's rate for rows that are stored as PyTensor stores them."""

import numpy as np

from pbdn_pymc.backend.jit import kernel
from pbdn_pymc.ishm.kernels.design import TILE_ROWS, combine, filled
from pbdn_pymc.numerics.elementary import softplus_sigmoid


@kernel
def rates(X: np.ndarray, r: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Return lambda (rows,) for X (rows, features), r and beta (hyperplanes, 1 + features)."""
    if beta.shape[0] != r.size or beta.shape[1] != X.shape[1] + 1:
        raise ValueError("X does not have the iSHM's number of features.")
    out, margins = filled(X.shape[0], 0.0), np.empty(TILE_ROWS)
    columns = np.empty((beta.shape[1], TILE_ROWS))
    for start in range(0, out.size, TILE_ROWS):
        rate = out[start : start + TILE_ROWS]
        psi = margins[: rate.size]
        for i in range(rate.size):
            columns[0, i] = 1.0
            for v in range(X.shape[1]):
                columns[v + 1, i] = X[start + i, v]
        for k in range(r.size):
            r_k = r[k]
            combine(columns, beta[k], 0, psi)
            for i in range(rate.size):
                rate[i] += r_k * softplus_sigmoid(psi[i])[0]
    return out
