"""Taking a fitted estimator apart into JSON and flat arrays, and putting it together again."""

import dataclasses
import datetime
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

type Node = Any
"""JSON: a plain value, or an object whose "type" says how to read it."""

# Types with a faithful spelling, in the order they are tried: a Timestamp is also a date.
_SPELLED: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "timestamp": (pd.Timestamp, str, pd.Timestamp),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
}
_SEQUENCES: dict[str, type] = {"tuple": tuple, "list": list}
_BIT_GENERATORS = {
    "MT19937": np.random.MT19937,
    "PCG64": np.random.PCG64,
    "PCG64DXSM": np.random.PCG64DXSM,
    "Philox": np.random.Philox,
    "SFC64": np.random.SFC64,
}


class Packer:
    """Turns values into nodes, gathering their numbers into one flat pool for each dtype.

    HDF5 takes milliseconds to create a variable, and a deep ensemble has hundreds of arrays.
    """

    def __init__(self, records: Mapping[str, type]) -> None:
        self._names = {kind: name for name, kind in records.items()}
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)
        self._sizes: dict[str, int] = defaultdict(int)

    def pools(self) -> dict[str, np.ndarray]:
        return {name: np.concatenate(parts) for name, parts in self._parts.items()}

    def pack(self, value: Any) -> Node:
        if isinstance(value, np.generic):
            return {"type": "scalar", "array": self._array(np.asarray(value))}
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value)
        if type(value) in self._names:
            fields = {name: self.pack(field) for name, field in _fields(value).items()}
            return {"type": "record", "class": self._names[type(value)], "fields": fields}
        if type(value) in _SEQUENCES.values():
            return {"type": type(value).__name__, "items": [self.pack(item) for item in value]}
        for name, (kind, spell, _) in _SPELLED.items():
            if isinstance(value, kind):
                return {"type": name, "text": spell(value)}
        name, parts = _take_apart(value)
        return {"type": name, "items": [self.pack(part) for part in parts]}

    def _array(self, array: np.ndarray) -> Node:
        node = {"dtype": array.dtype.str, "shape": array.shape}
        if array.dtype.kind in "OUS":
            return {
                "type": "objects",
                **node,
                "items": list(map(self.pack, array.ravel().tolist())),
            }
        if array.dtype.kind not in "biufmM":
            raise TypeError(f"A model file cannot hold an array of {array.dtype}.")
        # BLAS rounds differently for each memory order, so identical predictions need it kept.
        axes = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
        pool = {"b": "uint8", "m": "int64", "M": "int64"}.get(array.dtype.kind, array.dtype.name)
        start = self._sizes[pool]
        self._parts[pool].append(array.transpose(axes).astype(pool).ravel())
        self._sizes[pool] += array.size
        return {"type": "array", **node, "axes": axes.tolist(), "pool": pool, "start": start}


class Unpacker:
    """Turns nodes back into values. It builds no class but those it is given."""

    def __init__(self, records: Mapping[str, type], pools: Mapping[str, np.ndarray]) -> None:
        self._records, self._pools = records, pools

    def unpack(self, node: Node) -> Any:
        if not isinstance(node, dict):
            return node
        name = node["type"]
        if name == "scalar":
            return self.unpack(node["array"])[()]
        if name == "array":
            return self._array(node)
        if name == "record":
            fields = {key: self.unpack(field) for key, field in node["fields"].items()}
            return _build(self._records[node["class"]], fields)
        if name in _SPELLED:
            return _SPELLED[name][2](node["text"])
        items = [self.unpack(item) for item in node["items"]]
        if name == "objects":
            return np.fromiter(items, object).astype(node["dtype"]).reshape(node["shape"])
        return _SEQUENCES[name](items) if name in _SEQUENCES else _ASSEMBLERS[name](*items)

    def _array(self, node: Node) -> np.ndarray:
        stored_shape = [node["shape"][axis] for axis in node["axes"]]
        flat = self._pools[node["pool"]][node["start"] :][: math.prod(stored_shape)]
        return flat.astype(node["dtype"]).reshape(stored_shape).transpose(np.argsort(node["axes"]))


def _fields(record: Any) -> dict[str, Any]:
    if not isinstance(record, BaseEstimator):
        fields = dataclasses.fields(record)
        return {field.name: getattr(record, field.name) for field in fields if field.init}
    state = {name: value for name, value in vars(record).items() if _is_state(name)}
    return record.get_params(deep=False) | state


def _is_state(name: str) -> bool:
    """Tell a fitted attribute, or the choice made with `set_output`, from a parameter."""
    return (name.endswith("_") and not name.startswith("_")) or name == "_sklearn_output_config"


def _build(kind: type, fields: dict[str, Any]) -> Any:
    if not issubclass(kind, BaseEstimator):
        return kind(**fields)
    estimator = kind(**{name: value for name, value in fields.items() if not _is_state(name)})
    for name in filter(_is_state, fields):
        setattr(estimator, name, fields[name])
    return estimator


def _take_apart(value: Any) -> tuple[str, list[Any]]:
    """Return a key of `_ASSEMBLERS`, and the arguments with which it rebuilds the value."""
    match value:
        case dict():
            return "dict", list(value.items())
        case pd.DataFrame():
            columns = [(column.to_numpy(), str(column.dtype)) for _, column in value.items()]
            return "frame", [value.index, value.columns, *columns]
        case pd.RangeIndex():
            return "range", [value.start, value.stop, value.step, value.name]
        case pd.MultiIndex():
            return "multi_index", [value.get_level_values(i) for i in range(value.nlevels)]
        case pd.Index():
            return "index", [value.to_numpy(), value.name]
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case pd.Period():
            return "period", [value.ordinal, value.freqstr]
        case np.random.RandomState():
            return "random_state", [value.get_state(legacy=False)]
        case np.random.Generator():
            return "generator", [value.bit_generator.state]
    raise TypeError(f"A model file cannot hold a {type(value).__name__}.")


def _frame(index: pd.Index, names: pd.Index, *columns: tuple[np.ndarray, str]) -> pd.DataFrame:
    typed = {i: pd.Series(values, dtype=dtype) for i, (values, dtype) in enumerate(columns)}
    return pd.DataFrame(typed, index=range(len(index))).set_axis(index).set_axis(names, axis=1)


def _bit_generator(state: Any) -> np.random.BitGenerator:
    bits = _BIT_GENERATORS[state["bit_generator"]](0)
    bits.state = state
    return bits


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


_ASSEMBLERS: dict[str, Callable[..., Any]] = {
    "dict": lambda *pairs: dict(pairs),
    "frame": _frame,
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "multi_index": lambda *levels: pd.MultiIndex.from_arrays(levels),
    "index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    "interval": pd.Interval,
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "random_state": _random_state,
    "generator": lambda state: np.random.Generator(_bit_generator(state)),
}
