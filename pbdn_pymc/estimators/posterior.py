"""The posterior of a fitted PBDN, for ArviZ and PyMC."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.estimators.pbdn import PBDN
from pbdn_pymc.network.joint import JointPosterior
from pbdn_pymc.tables.targets import amounts

if TYPE_CHECKING:
    from pymc import Model
    from xarray import DataArray, DataTree


class PosteriorViews(PBDN):
    """The methods that hand out the draws of the model that predicts.

    They import xarray, ArviZ and PyMC when they are called, because predicting needs none.
    """

    def predict_draws(self, X: Any) -> "DataArray":
        """Return posterior draws of the class probabilities. Their mean is the prediction.

        Parameters
        ----------
        X : table of shape (rows, columns)

        Returns
        -------
        xarray.DataArray of shape (chain, draw, row, class)
            A fit that was not refined has a chain for each of its networks.
        """
        from pbdn_pymc.diagnosis.idata import check_pointwise, labelled_draws

        matrix, classes = self._read(X), getattr(self, "classes_", None)
        self._require_draws("predict_draws")
        n_draws, _, outputs = self._response_draws(matrix[:1]).shape
        check_pointwise(n_draws * matrix.shape[0] * outputs)
        chains = len(self.networks_) if self.joint_ is None else self.joint_.chains
        index = X.index if isinstance(X, pd.DataFrame) else None
        return labelled_draws(self._response_draws(matrix), chains, index, classes)

    def posterior(self, X: Any = None, y: Any = None, exposure: Any = None) -> "DataTree":
        """Return the draws of the joint network, which is the model that predicts, for ArviZ.

        ::

            az.loo(model.posterior(X=X, y=y))

        Parameters
        ----------
        X : table of shape (rows, columns), optional
            Adds the posterior predictive, and the predictions that `pbdn_pymc.diagnostics` judges.
        y : array of shape (rows,), optional
            Adds the log-likelihood and the observed data. `az.loo` needs the training rows.
        exposure : array of shape (rows,), optional
            For a regressor of counts.

        Returns
        -------
        xarray.DataTree
            Its outcome is named "y". A class is given by its position in ``classes_``.
        """
        from pbdn_pymc.diagnosis.idata import joint_idata

        joint, rng = self._joint("posterior"), np.random.default_rng(self.seed_)
        if X is None:
            if y is not None or exposure is not None:
                raise ValueError("posterior needs the rows X to go with y and exposure.")
            return joint_idata(joint, self.encoder_.names, None, None, None, rng)
        matrix = self._read(X)
        outcomes = None if y is None else self._outcomes(y, matrix.shape[0])
        return joint_idata(
            joint,
            self.encoder_.names,
            matrix,
            outcomes,
            self._exposure(exposure, matrix.shape[0]),
            rng,
        )

    def pymc_model(
        self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None
    ) -> "Model":
        """Return the joint network as a PyMC model of these rows, whose chains start at the fit.

        Parameters
        ----------
        X : table of shape (rows, columns)
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            How many times each row counts, exactly as given.
        exposure : array of shape (rows,), optional
            For a regressor of counts.

        Returns
        -------
        pymc.Model
        """
        from pbdn_pymc.stacking.refine import joint_model

        joint, matrix = self._joint("pymc_model"), self._read(X)
        n_rows = matrix.shape[0]
        if sample_weight is not None:
            sample_weight = amounts(sample_weight, "sample_weight", n_rows, zero=True)
        outcomes, exposure = self._outcomes(y, n_rows), self._exposure(exposure, n_rows)
        return joint_model(joint, matrix, outcomes, sample_weight, exposure, self.encoder_.names)

    def diagnostics(self) -> pd.DataFrame:
        """Return R-hat, ESS and MCSE of quantities that the order of the units cannot affect.

        Returns
        -------
        pandas.DataFrame
            A row for each quantity. The table was computed during the fit.
        """
        check_is_fitted(self)
        if self.diagnostics_ is None:
            raise ValueError('diagnostics needs chains: a finished fit with inference="gibbs".')
        return self.diagnostics_.copy()

    def _require_draws(self, method: str) -> None:
        if not self._has_draws():
            raise ValueError(
                f'{method} needs posterior draws: a fit with inference="gibbs", before compact().'
            )

    def _joint(self, method: str) -> JointPosterior:
        check_is_fitted(self)
        if self.joint_ is None:
            raise ValueError(
                f"{method} needs the posterior draws of the joint network: a finished fit that "
                "was refined, before compact()."
            )
        return self.joint_

    def _outcomes(self, y: Any, n_rows: int) -> np.ndarray:
        """Return the user's y, checked, as the joint network reads it."""
        raise NotImplementedError

    def _exposure(self, exposure: Any, n_rows: int) -> np.ndarray | None:
        if exposure is not None:
            raise ValueError("An exposure is for a regressor of counts.")
        return None
