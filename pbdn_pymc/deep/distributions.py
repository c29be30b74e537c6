"""The pieces of a PyMC graph by which the step recognises a deep network."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pbdn_pymc.backend.variables import Drawn, OwnRV
from pbdn_pymc.deep.architecture import Architecture


class RawWeightRV(OwnRV):
    name = "raw_weight"
    extended_signature = "[rng],[size],()->[rng],()"
    _print_name = ("StandardNormal", "\\operatorname{StandardNormal}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        return pt.random.normal(size=size, rng=rng, return_next_rng=True)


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


class Outputs(OpFromGraph):
    """(X, log_scale, raw) -> (rows, outputs). An operator of its own lets the step find it."""

    architecture: Architecture
