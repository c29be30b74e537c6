"""The pieces of a PyMC graph by which the step recognises a deep network."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from pbdn_pymc.backend.variables import Drawn, OwnRV
from pbdn_pymc.deep.architecture import Architecture


class RawWeightRV(OwnRV):
    name = "raw_weight"
    extended_signature = "[rng],[size],(),(),()->[rng],()"
    _print_name = ("RawWeight", "\\operatorname{RawWeight}")

    @staticmethod
    def draw(rng: Variable, size: Variable, *params: TensorVariable) -> Drawn:
        _, tailed, tails = params
        rng, normal = pt.random.normal(size=size, rng=rng, return_next_rng=True)
        rng, precision = pt.random.gamma(
            tails / 2, scale=2 / tails, size=size, rng=rng, return_next_rng=True
        )
        return rng, normal / pt.sqrt(pt.where(tailed, precision, 1))


class RawWeight(Continuous):
    """A Student-t with `tails` degrees of freedom where `tailed`, and else a standard normal.

    Samplers and optimisers begin at `start`.
    """

    rv_type = RawWeightRV
    rv_op = RawWeightRV.rv_op

    @classmethod
    def dist(cls, start: Any, tailed: Any, tails: Any, **kwargs: Any) -> TensorVariable:
        return super().dist([start, tailed, tails], **kwargs)

    def support_point(rv, size: Variable, start: Any, tailed: Any, tails: Any) -> TensorVariable:
        return start

    def logp(value, start: Any, tailed: Any, tails: Any) -> TensorVariable:
        heavy, light = (
            pm.logp(each, value) for each in (pm.StudentT.dist(tails), pm.Normal.dist())
        )
        return pt.where(tailed, heavy, light).astype(value.dtype)


class Outputs(OpFromGraph):
    """(X, log_scale, raw) -> (rows, outputs). An operator of its own lets the step find it."""

    architecture: Architecture
