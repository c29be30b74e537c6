"""The distributions of the deep network's free variables.

Each takes its starting point as a parameter, because PyMC's `initval` breaks `pm.do` and
`pm.compute_log_likelihood`.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pbdn_pymc.model.distributions import Drawn, LogWeight, LogWeightRV, OwnRV


class LogScaleRV(OwnRV):
    name = "log_scale"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("LogGamma", "\\operatorname{LogGamma}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        return LogWeightRV.draw(rng, size, *params[:2], 1)


class RawWeightRV(OwnRV):
    name = "raw_weight"
    extended_signature = "[rng],[size],()->[rng],()"
    _print_name = ("StandardNormal", "\\operatorname{StandardNormal}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        return pt.random.normal(size=size, rng=rng, return_next_rng=True)


class LogScale(Continuous):
    """The logarithm of Gamma(shape, rate). Samplers and optimisers begin at `start`."""

    rv_type = LogScaleRV
    rv_op = LogScaleRV.rv_op

    @classmethod
    def dist(cls, alpha: Any, rate: Any, start: Any, **kwargs: Any) -> TensorVariable:
        return super().dist([alpha, rate, start], **kwargs)

    def support_point(rv, size: Variable, alpha: Any, rate: Any, start: Any) -> TensorVariable:
        return start

    def logp(value, alpha: Any, rate: Any, start: Any) -> TensorVariable:
        return LogWeight.logp(value, alpha, rate, 1)


class RawWeight(Continuous):
    """A standard normal. Samplers and optimisers begin at `start`."""

    rv_type = RawWeightRV
    rv_op = RawWeightRV.rv_op

    @classmethod
    def dist(cls, start: Any, **kwargs: Any) -> TensorVariable:
        return super().dist([start], **kwargs)

    def support_point(rv, size: Variable, start: Any) -> TensorVariable:
        return start

    def logp(value, start: Any) -> TensorVariable:
        return -(value**2 + np.log(2 * np.pi).astype(value.dtype)) / 2
