"""A quicker rate for the samplers that hold the iSHM fixed.

NUTS on the user's own variables computes the whole log-density at each leapfrog, and nearly all
of that time would go to PyTensor's softplus. It needs no gradient through the rate, so a rewrite
puts our vectorised kernel in its place.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.mode import optdb
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import graph_inputs
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from pbdn_pymc.ishm.kernels.rates import rates
from pbdn_pymc.ishm.operators import Rate


class HeldRate(Op):
    """`Rate` by the kernel, in float64 and without a gradient."""

    __props__ = ()

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [pt.dvector()])

    def infer_shape(self, *arguments: Any) -> list[tuple]:
        return [(arguments[-1][0][0],)]

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list]) -> None:
        outputs[0][0] = rates(*inputs)


@register_funcify_and_cache_key(HeldRate)
def _in_numba(op: HeldRate, **options: Any) -> tuple[Any, str]:
    def held_rate(X: np.ndarray, r: np.ndarray, beta: np.ndarray) -> np.ndarray:
        return rates(X, r, beta)

    return numba_njit(held_rate), rates.digest.hex()


@node_rewriter([Rate])
def _hold(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A PyMC step keeps the variables that it does not update in shared variables."""
    if not all(isinstance(each, SharedVariable | Constant) for each in graph_inputs(node.inputs)):
        return None
    rate = HeldRate()(*(each.astype("float64") for each in node.inputs))
    return [rate.astype(node.outputs[0].dtype)]


def install() -> None:
    """Apply the rewrite under the numba backend, just before PyTensor would inline `Rate`."""
    optdb.register("pbdn_held_rate", in2out(_hold), "numba", position=-0.02)
