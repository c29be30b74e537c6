"""Checking and understanding a fitted PBDN."""

import numpy as np

from pbdn_pymc.estimators.inputs import TableEstimator
from pbdn_pymc.network.rows import Matrix
from pbdn_pymc.network.stack import Stack


class Workflow(TableEstimator):
    """The methods of `PBDNClassifier` that read a finished fit."""

    classes_: np.ndarray
    networks_: tuple[Stack, ...]
    representative_: int

    def _describe_training(self, matrix: Matrix, codes: np.ndarray) -> None:
        """Compute what needs the training rows, which the estimator does not keep."""
