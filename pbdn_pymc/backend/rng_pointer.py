"""Handing a NumPy generator to a kernel as four addresses.

numba can take the generator itself, but it unpacks one by calling Python without checking for an
exception. Ctrl-C at that moment crashes the interpreter.
"""

import ctypes
from typing import Any

from numba import types
from numba.core.cgutils import create_struct_proxy
from numba.extending import intrinsic
from numpy.random import Generator

type Handle = tuple[int, int, int, int]

_FUNCTIONS = ("next_uint64", "next_uint32", "next_double")
_FIELDS = ("state", *(f"fnptr_{name}" for name in _FUNCTIONS))


def handle_of(rng: Generator) -> Handle:
    """Return the addresses of a generator's state and functions, valid while it lives."""
    interface = rng.bit_generator.ctypes
    first, second, third = (
        ctypes.c_ssize_t.from_buffer(getattr(interface, name)).value for name in _FUNCTIONS
    )
    return interface.state_address, first, second, third


@intrinsic
def generator(typing: Any, handle: Any) -> Any:
    """Inside a kernel, return the generator behind a handle."""
    kind = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit_kind = context.data_model_manager[kind].get_type("bit_generator")
        bits = create_struct_proxy(bit_kind)(context, builder)
        for index, field in enumerate(_FIELDS):
            setattr(bits, field, builder.extract_value(arguments[0], index))
        result = create_struct_proxy(kind)(context, builder)
        result.bit_generator = bits._getvalue()
        return result._getvalue()

    return kind(handle), build
