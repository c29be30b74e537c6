"""Cholesky factors and their solves, in place."""

import math

import numpy as np

from pbdn_pymc.backend.jit import kernel


@kernel
def factorise(matrix: np.ndarray) -> bool:
    """Replace the lower triangle by its Cholesky factor L, and say whether that exists."""
    for a in range(matrix.shape[0]):
        for b in range(a + 1):
            rest = matrix[a, b]
            for c in range(b):
                rest -= matrix[a, c] * matrix[b, c]
            if b < a:
                matrix[a, b] = rest / matrix[b, b]
            elif 0.0 < rest < math.inf:
                matrix[a, a] = math.sqrt(rest)
            else:
                return False
    return True


@kernel
def solve_lower(factor: np.ndarray, vector: np.ndarray) -> None:
    """Replace v by L⁻¹ v."""
    for a in range(vector.size):
        rest = vector[a]
        for b in range(a):
            rest -= factor[a, b] * vector[b]
        vector[a] = rest / factor[a, a]


@kernel
def solve_upper(factor: np.ndarray, vector: np.ndarray) -> None:
    """Replace v by L'⁻¹ v."""
    for a in range(vector.size - 1, -1, -1):
        value = vector[a] / factor[a, a]
        vector[a] = value
        for b in range(a):
            vector[b] -= factor[a, b] * value
