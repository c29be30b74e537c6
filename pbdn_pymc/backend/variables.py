"""The base of our random variables, and the two that networks and likelihoods share."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

type Drawn = tuple[Variable, TensorVariable]


class OwnRV(SymbolicRandomVariable):
    """A random variable drawn through PyTensor's own, so that every backend can compile it.

    A continuous one has the dtype of its first parameter.
    """

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        raise NotImplementedError

    @classmethod
    def rv_op(cls, *params: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        tensors = [pt.as_tensor(each) for each in params]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if rv_size_is_none(size):
            size = implicit_size_from_params(*tensors, ndims_params=cls.ndims_params)
        inputs = [rng, size, *tensors]
        inner = [rng, size, *(each.type() for each in tensors)]
        rng, drawn = cls.draw(*inner)
        drawn = drawn.astype(tensors[0].dtype) if drawn.dtype.startswith("float") else drawn
        return cls(inputs=inner, outputs=[rng, drawn])(*inputs)


class LogScaleRV(OwnRV):
    name = "log_scale"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("LogGamma", "\\operatorname{LogGamma}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        shape, rate = params[:2]
        rng, lifted = pt.random.gamma(shape + 1, scale=1, size=size, rng=rng, return_next_rng=True)
        rng, wait = pt.random.exponential(size=size, rng=rng, return_next_rng=True)
        return rng, pt.log(lifted) - wait / shape - pt.log(rate)


class LogScale(Continuous):
    """The logarithm of Gamma(shape, rate). Samplers and optimisers begin at `start`.

    That is a parameter because PyMC's `initval` breaks `pm.do` and `pm.compute_log_likelihood`.
    """

    rv_type = LogScaleRV
    rv_op = LogScaleRV.rv_op

    @classmethod
    def dist(cls, alpha: Any, rate: Any, start: Any, **kwargs: Any) -> TensorVariable:
        return super().dist([alpha, rate, start], **kwargs)

    def support_point(rv, size: Variable, alpha: Any, rate: Any, start: Any) -> TensorVariable:
        return start

    def logp(value, alpha: Any, rate: Any, start: Any) -> TensorVariable:
        return alpha * (value + pt.log(rate)) - rate * pt.exp(value) - pt.gammaln(alpha)


class LocationRV(OwnRV):
    name = "location"
    extended_signature = "[rng],[size],()->[rng],()"
    _print_name = ("StandardNormal", "\\operatorname{StandardNormal}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        return pt.random.normal(size=size, rng=rng, return_next_rng=True)


class Location(Continuous):
    """A standard normal. Samplers and optimisers begin at `start`."""

    rv_type = LocationRV
    rv_op = LocationRV.rv_op

    @classmethod
    def dist(cls, start: Any, **kwargs: Any) -> TensorVariable:
        return super().dist([start], **kwargs)

    def support_point(rv, size: Variable, start: Any) -> TensorVariable:
        return start

    def logp(value, start: Any) -> TensorVariable:
        return -(value**2 + np.log(2 * np.pi).astype(value.dtype)) / 2
