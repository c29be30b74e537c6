"""What every estimator with a joint network shares: its chains' options, and its posterior."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.estimators.base import Estimator, part_of
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.results.response import fit_of
from pbdn_pymc.tables.training import Extras
from pbdn_pymc.tables.user_columns import row_labels

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(repr=False, eq=False, kw_only=True)
class Sampled(Estimator):
    """`PBDNClassifier` describes the options. A subclass says where its `_record` is."""

    chains: int | None = None
    draws: int | None = None
    tune: int | None = None
    ess: int | None = None
    n_jobs: int | None = None
    progressbar: bool | str = "auto"
    random_state: Any = None

    likelihood_ = part_of("fit_", "family.name")
    seed_ = part_of("_record", "seed")
    diagnostics_ = part_of("_record", "diagnostics")
    effective_draws_ = part_of("_record", "effective_draws")

    @property
    def joint_(self) -> NetworkDraws | None:
        """The draws of the joint network, if the fit was refined."""
        return self.fit_.weights if isinstance(self.fit_.weights, NetworkDraws) else None

    def posterior(
        self, X: Any = None, y: Any = None, exposure: Any = None, **extras: Any
    ) -> "DataTree":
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
            For a regressor of counts or amounts.
        **extras
            For survival, the times of `entry`.

        Returns
        -------
        xarray.DataTree
            Its outcome is named "y". A class is given by its position in ``classes_``.
        """
        from pbdn_pymc.results.idata import joint_idata

        fit, rng = self._joint("posterior"), np.random.default_rng(self.seed_)
        if X is None:
            for name, values in {"y": y, "exposure": exposure, **extras}.items():
                if values is not None:
                    raise ValueError(f"posterior needs the rows X to go with {name}.")
            return joint_idata(fit, None, None, None, {}, rng)
        matrix = self._read(X)
        return joint_idata(
            fit,
            matrix,
            row_labels(X, matrix.shape[0]),
            *self._observed(matrix.shape[0], y, exposure=exposure, **extras),
            rng,
        )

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

    def _observed(self, n_rows: int, y: Any, **extras: Any) -> tuple[Any, Extras]:
        return self.fit_.observed(n_rows, y, **extras)

    def _joint(self, method: str) -> Fit:
        if not isinstance(fit_of(self).weights, NetworkDraws):
            raise ValueError(
                f"{method} needs the posterior draws of the joint network: a finished fit that "
                "was refined, before compact()."
            )
        return self.fit_
