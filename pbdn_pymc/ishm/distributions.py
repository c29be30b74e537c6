"""The distributions of the iSHM. Their own classes are how `pm.sample` recognises one."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous, Discrete
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor import TensorVariable

from pbdn_pymc.backend.variables import Drawn, LogScale, LogScaleRV, OwnRV
from pbdn_pymc.tables.targets import check_weights


class BernoulliPoissonRV(OwnRV):
    name = "bernoulli_poisson"
    extended_signature = "[rng],[size],(),()->[rng],()"
    _print_name = ("BernoulliPoisson", "\\operatorname{BernoulliPoisson}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        rng, wait = pt.random.exponential(size=size, rng=rng, return_next_rng=True)
        return rng, (wait < params[0]).astype("int64")


class LogWeightRV(OwnRV):
    name = "log_weight"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("LogWeight", "\\operatorname{LogWeight}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        gamma0, c0, truncation = params
        return LogScaleRV.draw(rng, size, gamma0 / truncation, c0)


class RawCoefficientRV(OwnRV):
    name = "raw_coefficient"
    extended_signature = "[rng],[size],()->[rng],()"
    _print_name = ("RawCoefficient", "\\operatorname{RawCoefficient}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        rng, alpha = pt.random.gamma(params[0], scale=1, size=size, rng=rng, return_next_rng=True)
        rng, normal = pt.random.normal(size=size, rng=rng, return_next_rng=True)
        return rng, normal / pt.sqrt(alpha)


class HyperGammaRV(OwnRV):
    name = "hyper_gamma"
    extended_signature = "[rng],[size],(),()->[rng],()"
    _print_name = ("Gamma", "\\operatorname{Gamma}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        shape, rate = params
        return pt.random.gamma(shape, scale=1 / rate, size=size, rng=rng, return_next_rng=True)


def check_binary(labels: Any, name: str) -> None:
    """Raise unless every label that is not masked is 0 or 1. PyMC alone would read 0.7 as 0."""
    values = labels.compressed() if np.ma.isMaskedArray(labels) else np.asarray(labels)
    wrong = values[~np.isin(values, (0, 1))]
    if wrong.size:
        raise ValueError(f"{name} must hold only 0 and 1, but it holds {wrong.tolist()[0]!r}.")


class BernoulliPoisson(Discrete):
    """Whether a Poisson count is positive: P(y = 1) = 1 - exp(-rate).

    ::

        with pm.Model():
            pb.BernoulliPoisson("y", pb.ishm("risk", X), observed=y)

    Parameters
    ----------
    rate : tensor_like of float
        The count's mean, at least 0.
    weights : tensor_like of float, optional
        How many times each observation counts. It multiplies the log-probability, and has no
        effect on predictive draws.
    **kwargs
        As for any PyMC distribution: `observed`, `dims`, `shape` and so on.

    Returns
    -------
    tensor of 0 and 1, with the shape of `rate`
    """

    rv_type = BernoulliPoissonRV
    rv_op = BernoulliPoissonRV.rv_op

    def __new__(cls, name: str, rate: Any, **kwargs: Any) -> TensorVariable:
        observed = kwargs.get("observed")
        if isinstance(observed, SharedVariable | Constant):
            check_binary(observed.eval(mode="FAST_COMPILE"), name)
        elif observed is not None and not isinstance(observed, Variable):
            check_binary(observed, name)
        rate = pt.as_tensor(rate)
        if rate.ndim and rate.ndim == getattr(observed, "ndim", 1) and "size" not in kwargs:
            # Following the rate, not the labels, lets `pm.set_data` change the number of rows.
            kwargs.setdefault("shape", None if "dims" in kwargs else tuple(rate.shape))
        return super().__new__(cls, name, rate, **kwargs)

    @classmethod
    def dist(cls, rate: Any, weights: Any = None, **kwargs: Any) -> TensorVariable:
        rate = pt.as_tensor(rate)
        if not isinstance(weights, Variable):
            dtype = np.result_type(rate.dtype, np.float32)
            weights = check_weights(1.0 if weights is None else weights).astype(dtype)
        return super().dist([rate, weights], **kwargs)

    def support_point(rv, size: Variable, rate: TensorVariable, weights: Any) -> TensorVariable:
        return pt.full(size, rate > np.log(2))

    def logp(value, rate: TensorVariable, weights: Any) -> TensorVariable:
        # The tiny addition keeps the gradient finite where the rate has underflowed to zero.
        tiny = np.sqrt(np.finfo(np.result_type(rate.dtype, np.float32)).tiny)
        density = pt.switch(pt.eq(value, 1), pt.log1mexp(-rate - tiny), -rate)
        density = pt.switch(pt.eq(value, 0) | pt.eq(value, 1), weights * density, -np.inf)
        return check_parameters(density, rate >= 0, msg="rate >= 0")


class LogWeight(Continuous):
    """The logarithm of Gamma(gamma0 / truncation, rate c0): one atom of the gamma process."""

    rv_type = LogWeightRV
    rv_op = LogWeightRV.rv_op

    @classmethod
    def dist(cls, gamma0: Any, c0: Any, truncation: Any, **kwargs: Any) -> TensorVariable:
        return super().dist([gamma0, c0, truncation], **kwargs)

    def support_point(rv, size: Variable, gamma0: Any, c0: Any, truncation: Any) -> TensorVariable:
        return pt.full(size, -pt.log(truncation))

    def logp(value, gamma0: Any, c0: Any, truncation: Any) -> TensorVariable:
        density = LogScale.logp(value, gamma0 / truncation, c0, None)
        return check_parameters(density, gamma0 > 0, c0 > 0, msg="gamma0 > 0, c0 > 0")


def starting_coefficients(hyperplanes: Any, coefficients: Any, backend: Any = np) -> Any:
    """Return fixed small values (hyperplanes, coefficients) that differ between hyperplanes.

    Hyperplanes that started equal would get equal gradients, and so stay equal in `pm.find_MAP`.
    """
    k = backend.arange(1, hyperplanes + 1)[:, None] * np.float64(1)
    v = backend.arange(1, coefficients + 1)[None, :] * np.float64(1)
    return backend.sin(k * v * (k + 2 * v)) / backend.sqrt(coefficients * np.float64(4))


class RawCoefficient(Continuous):
    """A (hyperplanes, coefficients) matrix of normals with Gamma(alpha_shape, 1) precisions."""

    rv_type = RawCoefficientRV
    rv_op = RawCoefficientRV.rv_op

    @classmethod
    def dist(cls, alpha_shape: float, **kwargs: Any) -> TensorVariable:
        return super().dist([alpha_shape], **kwargs)

    def support_point(rv, size: TensorVariable, alpha_shape: Any) -> TensorVariable:
        return starting_coefficients(size[0], size[1], pt).astype(rv.dtype)

    def logp(value, alpha_shape: Any) -> TensorVariable:
        constant = pt.gammaln(alpha_shape + 0.5) - pt.gammaln(alpha_shape) - np.log(2 * np.pi) / 2
        return constant - (alpha_shape + 0.5) * pt.log1p(value**2 / 2)


class HyperGamma(PositiveContinuous):
    """Gamma(shape, rate), for b, gamma0 and c0."""

    rv_type = HyperGammaRV
    rv_op = HyperGammaRV.rv_op

    @classmethod
    def dist(cls, alpha: float, rate: float, **kwargs: Any) -> TensorVariable:
        return super().dist([alpha, rate], **kwargs)

    def support_point(rv, size: Variable, alpha: Any, rate: Any) -> TensorVariable:
        return pt.full(size, alpha / rate)

    def logp(value, alpha: Any, rate: Any) -> TensorVariable:
        density = alpha * pt.log(rate) + pt.special.xlogy(alpha - 1, value) - rate * value
        return pt.switch(value >= 0, density - pt.gammaln(alpha), -np.inf)
