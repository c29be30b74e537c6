"""The paper's two spirals."""

import numpy as np


def two_spirals(
    n_rows: int = 2000, random_state: int | np.random.Generator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return X (rows, 2) and labels (rows,) of two noisy spirals, each of two turns."""
    rng = np.random.default_rng(random_state)
    angle = 4 * np.pi * np.sqrt(rng.random(n_rows))
    X = angle[:, None] * np.column_stack([-np.cos(angle), np.sin(angle)])
    X += 0.8 * rng.random((n_rows, 2))
    y = np.arange(n_rows) % 2
    return np.where(y[:, None] == 1, -X, X), y
