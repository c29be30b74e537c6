"""The reader of format 1, which release 0.1 wrote. It is frozen, as those files are.

Format 1 is a netCDF-4 (HDF5) file. Its variable "manifest" holds JSON that spells the estimator
field by field, and the other variables are flat pools of the numbers in its arrays.
"""

import hashlib
import io
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from pbdn_pymc.files.values import BUILDERS

_POOLS = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64, 128)),
)


def read(content: bytes, path: Path) -> dict[str, Any]:
    """Return the saved estimator as a dict of its fields, with its class's name under "class".

    HDF5 can loop for ever on a damaged text attribute, where Ctrl-C cannot reach it. So no
    attribute is read through HDF5: the two that matter are looked for in the bytes.
    """
    damaged = f"{path} is truncated or damaged. Copy it again, or save the model again."
    try:
        with h5py.File(io.BytesIO(content)) as file:
            found = {name: file[name] for name in sorted(["manifest", *_POOLS]) if name in file}
            if any(each.nbytes > len(content) for each in found.values()):
                raise ValueError(damaged)
            pools = {name: each[...] for name, each in found.items()}
    except Exception as error:  # HDF5 reports damage as errors of many types
        raise ValueError(damaged) from error
    if "manifest" not in pools and b"pbdn-pymc model" not in content:
        raise ValueError(f"{path} is not a model saved by pbdn-pymc.")
    digest = hashlib.sha256()
    for values in pools.values():
        digest.update(values.astype(values.dtype.newbyteorder("<")).tobytes())
    if digest.hexdigest().encode() not in content:
        raise ValueError(damaged)
    return _unpack(json.loads(pools["manifest"].tobytes()), pools)


def _unpack(node: Any, pools: Mapping[str, np.ndarray]) -> Any:
    if not isinstance(node, dict):
        return node
    items = [_unpack(item, pools) for item in node.get("items", ())]
    match node["type"]:
        case "record":
            fields = {name: _unpack(field, pools) for name, field in node["fields"].items()}
            return {"class": node["class"]} | fields
        case "array":
            stored_shape = [node["shape"][axis] for axis in node["axes"]]
            flat = pools[node["pool"]][node["start"] :][: math.prod(stored_shape)]
            stored = flat.astype(node["dtype"]).reshape(stored_shape)
            return stored.transpose(np.argsort(node["axes"]))
        case "scalar":
            return _unpack(node["array"], pools)[()]
        case "objects":
            return BUILDERS["array"](node["dtype"], node["shape"], items)
        case "list":
            return items
        case "range":
            return pd.RangeIndex(*items[:3], name=items[3])
        case "index":
            return pd.Index(items[0], name=items[1], tupleize_cols=False)
        case "multi_index":
            return pd.MultiIndex.from_arrays(items)
        case "frame":
            index, names, *columns = items
            typed = [pd.Series(values, index, dtype) for values, dtype in columns]
            return pd.DataFrame(dict(zip(names, typed, strict=True)), index)
    return BUILDERS[node["type"]](*([node["text"]] if "text" in node else items))
