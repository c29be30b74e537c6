"""The link between one iSHM in a PyMC point and the arrays that the kernels update."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.scalar import Cast
from pytensor.tensor.elemwise import DimShuffle

from pbdn_pymc.kernels.chain import Chain, Hyperprior, Movable, refresh
from pbdn_pymc.kernels.design import make_design
from pbdn_pymc.model.distributions import check_binary, starting_coefficients
from pbdn_pymc.model.hyperplanes import checked_rows
from pbdn_pymc.sampling.conjugacy import Site

type Point = dict[str, np.ndarray]


def _evaluate(variable: Variable) -> np.ndarray:
    if isinstance(variable, Constant):
        return np.asarray(variable.data)
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    if variable.owner and isinstance(variable.owner.op, DimShuffle) and all(variable.broadcastable):
        return _evaluate(variable.owner.inputs[0]).reshape(variable.type.shape)  # without compiling
    return variable.eval(mode="FAST_COMPILE")


def _before_rounding(labels: Variable) -> Variable:
    cast = labels.owner and isinstance(getattr(labels.owner.op, "scalar_op", None), Cast)
    return labels.owner.inputs[0] if cast else labels


class Binding:
    """One iSHM's data and current point, for the length of a chain."""

    def __init__(self, model: pm.Model, site: Site, roles: set[str]) -> None:
        name = site.likelihood.name
        X = checked_rows(_evaluate(site.X))
        y = _evaluate(_before_rounding(model.rvs_to_values[site.likelihood]))
        check_binary(y, name)
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} rows, but {name} has {len(y)}.")
        weights = np.broadcast_to(_evaluate(site.likelihood.owner.inputs[3]), y.shape)
        if (weights % 1).any():
            raise NotImplementedError("Gibbs takes only whole weights.")
        rows = np.repeat(np.arange(len(y)), weights.astype(int))
        self.design = make_design(X[rows], y[rows])
        self.roles = roles
        self.movable = Movable(*(r in roles for r in ("beta_raw", "b", "log_r", "gamma0", "c0")))

        def parameters(role: str, count: int) -> list[float]:
            inputs = site.parts[role].owner.inputs[2:] if role in roles else []
            return [_evaluate(each).item() for each in inputs] or [np.nan] * count

        self.prior = Hyperprior(
            *parameters("gamma0", 2),
            *parameters("c0", 2),
            *parameters("b", 2),
            *parameters("beta_raw", 1),
        )
        self._fixed: dict[str, Any] = {"gamma0": np.nan, "c0": np.nan}
        self._free: dict[str, tuple[str, bool]] = {}  # the point's key, and whether it is a log
        for role, part in site.parts.items():
            value = model.rvs_to_values.get(part, part)
            if part in model.free_RVs:
                self._free[role] = (value.name, model.rvs_to_transforms[part] is not None)
            else:
                self._fixed[role] = _evaluate(value)
        self._written: list[bytes] | None = None
        self.chain: Chain

    def _fingerprint(self, point: Point) -> list[bytes]:
        return [np.asarray(point[key]).tobytes() for key, _ in self._free.values()]

    def read(self, point: Point) -> None:
        """Load the point, unless it is the one last written."""
        if self._fingerprint(point) == self._written:
            return
        values = self._fixed | {
            role: np.exp(point[key]) if logged else point[key]
            for role, (key, logged) in self._free.items()
        }
        log_r, raw, b, gamma0, c0 = (
            np.array(values[role], dtype=np.float64, ndmin=1, order="C")
            for role in ("log_r", "beta_raw", "b", "gamma0", "c0")
        )
        size, n_rows = self.design.columns.shape
        if raw.shape[1] != size:
            raise ValueError(f"The iSHM has {raw.shape[1] - 1} features, but X has {size - 1}.")
        soft = np.empty((len(log_r), n_rows))
        self.chain = Chain(log_r, raw * np.sqrt(b)[:, None], b, gamma0, c0, soft)
        refresh(self.design, self.chain)

    def write(self, point: Point) -> None:
        """Put the movable variables into the point, as new arrays."""
        chain = self.chain
        values = {
            "log_r": chain.log_r,
            "beta_raw": chain.beta / np.sqrt(chain.b)[:, None],
            "b": chain.b,
            "gamma0": chain.gamma0[0],
            "c0": chain.c0[0],
        }
        for role in self.roles:
            key, logged = self._free[role]
            point[key] = np.array(np.log(values[role]) if logged else values[role])
        self._written = self._fingerprint(point)

    def at_default_start(self) -> bool:
        """Say whether the coefficients are movable, and where the model put them, not the user."""
        raw = self.chain.beta / np.sqrt(self.chain.b)[:, None]
        return self.movable.beta and np.allclose(raw, starting_coefficients(*raw.shape))
