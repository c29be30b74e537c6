"""How we compile PyTensor graphs."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph
from pytensor.compile.mode import Mode, optdb
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter

type Compiled = Callable[..., list[np.ndarray]]

COMPILING = threading.RLock()
"""Held while a graph is built and compiled, because PyTensor's settings are global."""


@node_rewriter([pt.softplus, pt.log1mexp])
def _in_numpy_terms(graph: FunctionGraph, node: Apply) -> list[Variable]:
    """PyTensor's Python backend would evaluate these two one number at a time."""
    (x,) = node.inputs
    if node.op == pt.softplus:
        return [pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))]
    return [pt.log(-pt.expm1(x))]


optdb.register("pbdn_numpy_terms", in2out(_in_numpy_terms), position=90)
NUMPY_MODE = Mode(linker="py", optimizer="fast_compile").including("pbdn_numpy_terms")
"""For ``pm.find_MAP``, whose graph for each new shape numba would take ten seconds to compile."""


def compiled(inputs: Sequence[Variable], outputs: Sequence[Variable], **options: Any) -> Compiled:
    """Compile a function that does not check its arguments, and gives the same bits every time."""
    # With fast maths, freshly compiled code rounds differently from the same code once cached.
    with COMPILING, pytensor.config.change_flags(numba__fastmath=False):
        return compile_graph(inputs, outputs, trust_input=True, on_unused_input="ignore", **options)


def reentrant(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Compiled:
    """Compile a graph without shared variables, so that threads can run it at the same time.

    PyTensor's own wrapper keeps the arguments in one place, so this returns what it wraps.
    """
    function: Any = compiled(inputs, outputs, mode="NUMBA")
    function.vm.jit_fn.targetoptions["nogil"] = True
    return function.vm.jit_fn


def repeatable(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Compiled:
    """Return a `compiled` function that threads take turns to call."""
    function, calling = compiled(inputs, outputs), threading.Lock()

    def call(*arrays: np.ndarray) -> list[np.ndarray]:
        with calling:
            return function(*arrays)

    return call
