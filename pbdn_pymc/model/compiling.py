"""PyTensor functions that give the same bits in every process and thread."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import pytensor
from pymc.pytensorf import compile as compile_graph
from pytensor.graph.basic import Variable

type Compiled = Callable[..., list[np.ndarray]]

COMPILING = threading.Lock()
"""Held while a graph is built and compiled, because PyTensor's settings are global."""


def repeatable(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Compiled:
    """Compile a function that does not check its arguments."""
    # With fast maths, freshly compiled code rounds differently from the same code once cached.
    with pytensor.config.change_flags(numba__fastmath=False):
        function = compile_graph(inputs, outputs, trust_input=True)
    calling = threading.Lock()  # the function keeps its arguments in one place

    def call(*arrays: np.ndarray) -> list[np.ndarray]:
        with calling:
            return function(*arrays)

    return call
