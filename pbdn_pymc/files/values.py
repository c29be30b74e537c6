"""Spelling a document in JSON: its arrays by name, and labels and parameters of any usual type."""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

TAG = "$"
"""An object with this key is not a mapping. The key's value says how to build it from "parts"."""

# Types that text can hold exactly. The order matters, because a Timestamp is also a date.
_SPELLED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "timestamp": (pd.Timestamp, str, pd.Timestamp),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def to_json(value: Any, arrays: dict[str, np.ndarray], place: str = "") -> Any:
    """Return the value as JSON. Its numeric arrays go into `arrays`, named by their place in it."""

    def below(key: object, part: Any) -> Any:
        return to_json(part, arrays, f"{place}.{key}".removeprefix("."))

    if isinstance(value, Enum):  # loading runs none of the user's code, so only the value is kept
        return to_json(value.value, arrays, place)
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    if type(value) is list:
        return [below(index, item) for index, item in enumerate(value)]
    if type(value) is dict and all(type(key) is str and _is_plain(key) for key in value):
        return {key: below(key, item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and (stored := _storable(value)) is not None:
        arrays[place] = stored
        # BLAS rounds differently for each memory order, so identical predictions need it kept.
        order = np.argsort([-abs(stride) for stride in value.strides], kind="stable")
        return {TAG: "variable", "parts": [place, value.dtype.name, order.tolist()]}
    name, parts = _take_apart(value)
    return {TAG: name, "parts": [below(index, part) for index, part in enumerate(parts)]}


def from_json(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Return the value that `to_json` spelled. It builds no type but those in `BUILDERS`."""
    if isinstance(node, list):
        return [from_json(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if TAG not in node:
        return {key: from_json(item, arrays) for key, item in node.items()}
    if node[TAG] == "variable":
        name, dtype, order = node["parts"]
        return arrays[name].transpose(order).astype(dtype, order="C").transpose(np.argsort(order))
    return BUILDERS[node[TAG]](*from_json(node["parts"], arrays))


def _is_plain(key: str) -> bool:
    """Tell whether a key can be part of the name of a netCDF variable."""
    return key.isascii() and key.isidentifier()


def _storable(array: np.ndarray) -> np.ndarray | None:
    """Return the array in a type that classic netCDF has, or None if there is none."""
    if array.ndim == 0 or array.size == 0:
        return None
    if array.dtype in (np.float32, np.float64):
        return array
    if array.dtype.kind in "biu" and np.array_equal(array, array.astype(np.int32)):
        return array.astype(np.int32)
    return None


def _take_apart(value: Any) -> tuple[str, list[Any]]:
    """Return a key of `BUILDERS`, and the arguments with which it rebuilds the value."""
    match value:
        case np.generic():
            return "scalar", [np.asarray(value)]
        case np.ndarray() if value.dtype.kind in "biufmMOUS":
            plain = {"f": np.float64, "m": np.int64, "M": np.int64}.get(value.dtype.kind, object)
            items = value.astype(plain).ravel().tolist()
            return "array", [value.dtype.str, list(value.shape), items]
        case tuple():
            return "tuple", list(value)
        case dict():
            return "dict", [list(pair) for pair in value.items()]
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case pd.Period():
            return "period", [value.ordinal, value.freqstr]
        case np.random.RandomState():
            return "random_state", [value.get_state(legacy=False)]
        case np.random.Generator():
            return "generator", [value.bit_generator.state]
    for name, (kind, spell, _) in _SPELLED.items():
        if isinstance(value, kind):
            return name, [spell(value)]
    raise TypeError(f"A model file cannot hold a {type(value).__name__}.")


def _array(dtype: str, shape: list[int], items: list[Any]) -> np.ndarray:
    plain = np.int64 if np.dtype(dtype).kind in "mM" else object
    return np.fromiter(items, plain).astype(dtype).reshape(shape)


def _bit_generator(state: Any) -> np.random.BitGenerator:
    bits = {name: getattr(np.random, name) for name in _BIT_GENERATORS}[state["bit_generator"]](0)
    bits.state = state
    return bits


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


BUILDERS: dict[str, Callable[..., Any]] = {
    **{name: read for name, (_, _, read) in _SPELLED.items()},
    "array": _array,
    "scalar": lambda array: array[()],
    "tuple": lambda *items: items,
    "dict": lambda *pairs: dict(pairs),
    "interval": pd.Interval,
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "random_state": _random_state,
    "generator": lambda state: np.random.Generator(_bit_generator(state)),
}
