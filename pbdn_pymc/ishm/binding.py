"""The link between one iSHM in a PyMC model and the arrays that the kernels read and update."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import typeof
from pytensor.graph.basic import Variable
from pytensor.scalar import Cast
from scipy.special import gammaln, xlogy

from pbdn_pymc.backend.graphs import AtPoint, evaluate, made_by
from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.ishm.conjugacy import Site
from pbdn_pymc.ishm.distributions import check_binary
from pbdn_pymc.ishm.kernels.chain import Chain, Hyperprior, Movable, refresh
from pbdn_pymc.ishm.kernels.design import make_design
from pbdn_pymc.ishm.kernels.likelihood import BINARY, POISSON, make_observed
from pbdn_pymc.ishm.machine import log_likelihood
from pbdn_pymc.tables.matrices import checked_rows
from pbdn_pymc.tables.targets import check_weights

MOST_COPIES = 10**7
"""The counts sweep needs a row for each unit of a positive row's weight, and holds this many."""


class Binding:
    """One iSHM's data and prior, for the length of a chain.

    The observations are flattened. Each belongs to a row of the design, and Poisson counts of the
    same row of X share one, since only their sum and their total exposure matter.
    """

    def __init__(
        self, model: pm.Model, site: Site, roles: set[str], point: Point, copies: bool
    ) -> None:
        self.name, self.family, self.roles = site.observed.name, site.likelihood.family, roles
        self.movable = Movable(*(r in roles for r in ("beta_raw", "b", "log_r", "gamma0", "c0")))
        self._copies, self._entries = copies, dict[Any, Callable[..., Any]]()

        def parameters(role: str, count: int) -> list[float]:
            inputs = site.parts[role].owner.inputs[2:] if role in roles else []
            return [float(evaluate(each).item()) for each in inputs] or [np.nan] * count

        counts = {"gamma0": 2, "c0": 2, "b": 2, "beta_raw": 1}
        self.prior = Hyperprior(*(each for item in counts.items() for each in parameters(*item)))
        self._fixed: dict[str, Any] = {"gamma0": np.nan, "c0": np.nan}
        self._free: dict[str, tuple[Variable, bool]] = {}  # the value, and whether it is a log
        for role, part in site.parts.items():
            value = model.rvs_to_values.get(part, part)
            if part in model.free_RVs:
                self._free[role] = (value, model.rvs_to_transforms[part] is not None)
            else:
                self._fixed[role] = evaluate(value)

        self._X, y = checked_rows(evaluate(site.X)), model.rvs_to_values[site.observed]
        if self.family == BINARY and made_by(y, Cast):
            y = y.owner.inputs[0]  # PyMC's cast would turn a label of 0.7 into 0
        y, (rows, factor), dispersion = evaluate(y), site.product, site.likelihood.dispersion
        if rows is None and not site.varies:
            index, factor, dispersion = np.arange(len(self._X)), 1.0, evaluate(dispersion)
        else:
            wanted = [pt.arange(site.X.shape[0]) if rows is None else rows, factor, dispersion]
            function = AtPoint(model, model.replace_rvs_by_values(wanted), mode="FAST_COMPILE")
            index, factor, dispersion = function(point)
        try:
            self._index = np.broadcast_to(index, y.shape).ravel()
        except ValueError:
            rates = f"X has {len(self._X)} rows, which give rates of shape {index.shape}"
            raise ValueError(f"{rates}, but {self.name} has shape {y.shape}.") from None
        self._shape = y.shape
        self._weights = self._flat(check_weights(evaluate(site.likelihood.weights)))
        self.set_outcomes(y)
        self.set_factor(factor, dispersion)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_entries": {}}

    def call(self, kernel: Any, *arguments: Any) -> Any:
        """Call a kernel. numba takes longer to work out the argument types than to sweep."""
        if kernel not in self._entries:
            self._entries[kernel] = kernel.compile(tuple(map(typeof, arguments)))
        return self._entries[kernel](*arguments)

    def _flat(self, values: Any) -> np.ndarray:
        return np.broadcast_to(values, self._shape).astype(np.float64).ravel()

    def set_outcomes(self, y: np.ndarray) -> None:
        """Build the design and the observations, with the rows that have events first."""
        if self.family == BINARY:
            check_binary(y, self.name)
        elif (y < 0).any():
            raise ValueError(f"{self.name} must hold counts below 2**31, but it holds {y.min()}.")
        self._y, rows, weights = self._flat(y), self._index, self._weights
        if self.family == POISSON:
            rows, self._row_of = np.unique(self._index, return_inverse=True)
            totals, weights = np.bincount(self._row_of, self._y), np.ones(len(rows))
        else:
            totals, self._row_of = self._y, np.arange(len(rows))
        order = np.argsort(totals * weights == 0, kind="stable")
        if self._copies:
            copies = np.maximum(np.ceil(totals * weights), 1)
            if copies.sum() - len(copies) > MOST_COPIES:
                raise ValueError(
                    f"The counts sweep cannot hold weights that sum to over {MOST_COPIES:,}. "
                    "Use augmentation='first_event'."
                )
            order, weights = np.repeat(order, copies[order].astype(int)), weights / copies
        self._order, self._place = order, np.empty(len(rows), np.int64)
        self._place[order] = np.arange(len(order))
        self.design = make_design(self._X[rows[order]])
        self.observed = make_observed(self.family, totals[order], weights[order])

    def set_factor(self, factor: Any, dispersion: Any) -> None:
        """Load the current factor and dispersion of each observation."""
        self._factor, self._dispersion = self._flat(factor), self._flat(dispersion)
        enough = np.where(self._y * self._weights > 0, self._factor > 0, self._factor >= 0)
        if not (allowed := enough & np.isfinite(self._factor)).all():
            at = int(np.argmin(allowed))
            raise ValueError(
                f"The factor on the rate must be finite and at least 0, and above 0 where "
                f"{self.name} has events. It is {self._factor[at]} at observation {at}, where "
                f"{self.name} is {self._y[at]:g}."
            )
        if not ((self._dispersion > 0) & np.isfinite(self._dispersion)).all():
            raise ValueError(f"The alpha of {self.name} must be finite and above 0.")
        self.observed.exposure[:] = np.bincount(self._row_of, self._factor)[self._order]
        self.observed.dispersion[:] = self._dispersion[self._order]

    def log_likelihood(self, chain: Chain) -> float:
        """Return the log-probability of the observations, as PyMC would compute it."""
        rate = np.einsum("k,ki->i", np.exp(chain.log_r), chain.soft)
        y, alpha, mean = self._y, self._dispersion, self._factor * rate[self._place[self._row_of]]
        if self.family == BINARY:
            return float((self._weights * log_likelihood(mean, y)).sum())
        shared = xlogy(y, mean) - gammaln(y + 1)
        if self.family == POISSON:
            return float((shared - mean).sum())
        rising = gammaln(y + alpha) - gammaln(alpha) - y * np.log(alpha)
        return float((shared + rising - (y + alpha) * np.log1p(mean / alpha)).sum())

    def fingerprint(self, point: Point) -> dict[str, bytes]:
        """Return what shows whether anything has changed the iSHM's variables in a point."""
        return {role: point[value.name].tobytes() for role, (value, _) in self._free.items()}

    def read(self, point: Point, same_hyperplanes: Chain | None = None) -> Chain:
        """Return the iSHM's part of a point. A chain with the same beta saves evaluating it."""
        values = self._fixed | {
            role: np.exp(point[value.name], dtype=np.float64) if logged else point[value.name]
            for role, (value, logged) in self._free.items()
        }
        log_r, raw, b, gamma0, c0 = (
            np.array(values[role], dtype=np.float64, ndmin=1, order="C")
            for role in ("log_r", "beta_raw", "b", "gamma0", "c0")
        )
        if same_hyperplanes:
            return same_hyperplanes._replace(log_r=log_r, gamma0=gamma0, c0=c0)
        size, n_rows = self.design.columns.shape
        if raw.shape[1] != size:
            raise ValueError(f"The iSHM has {raw.shape[1] - 1} features, but X has {size - 1}.")
        chain = Chain(log_r, raw * np.sqrt(b)[:, None], b, gamma0, c0, np.empty((len(b), n_rows)))
        self.call(refresh, self.design.columns, chain)
        return chain

    def write(self, chain: Chain, point: Point) -> None:
        """Put the movable variables into the point, as new arrays."""
        values = {
            "log_r": chain.log_r,
            "beta_raw": chain.beta / np.sqrt(chain.b)[:, None],
            "b": chain.b,
            "gamma0": chain.gamma0[0],
            "c0": chain.c0[0],
        }
        for role in self.roles:
            value, logged = self._free[role]
            drawn = np.log(values[role]) if logged else values[role]
            if value.dtype == "float32":  # an idle hyperplane's log_r can be below its range
                drawn = np.clip(drawn, -1e30, 1e30)
            point[value.name] = np.array(drawn, value.dtype)
