"""stochtree's BART behind scikit-learn's method names."""

from typing import Any, Self

import numpy as np
from scipy.special import ndtr


class Stochtree:
    """10 grow-from-root and 300 MCMC iterations, for a quantity or for two classes."""

    def __init__(self, binary: bool, seed: int) -> None:
        self.binary, self.seed = binary, seed

    def fit(self, X: Any, y: np.ndarray) -> Self:
        from stochtree import BARTModel, OutcomeModel

        options: dict[str, Any] = {"random_seed": self.seed, "num_threads": 1}
        if self.binary:
            probit = OutcomeModel(outcome="binary", link="probit")
            options |= {"outcome_model": probit, "sample_sigma2_global": False}
        self.model = BARTModel()
        self.model.sample(np.array(X), y, num_gfr=10, num_mcmc=300, general_params=options)
        return self

    def draws(self, X: Any) -> np.ndarray:
        """Return the mean, or the probit, of each draw and row (draws, rows)."""
        return self.model.predict(np.array(X), terms="y_hat").T

    def predict(self, X: Any) -> np.ndarray:
        return self.draws(X).mean(axis=0)

    def predict_proba(self, X: Any) -> np.ndarray:
        p = ndtr(self.draws(X)).mean(axis=0)
        return np.column_stack([1 - p, p])
