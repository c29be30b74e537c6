"""The parts of format 2's document, each written from today's classes and read back into them.

The keys are the file format, which docs/saved-models.md describes. A class can change freely as
long as these functions go on reading and writing the same keys.
"""

from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.network.anr import GrownNetwork, Layers
from pbdn_pymc.network.heads import Head, Linear, NoisyOr
from pbdn_pymc.network.layers import Layer
from pbdn_pymc.network.machine import Posterior
from pbdn_pymc.network.rows import Scaling
from pbdn_pymc.network.stack import Network, Stack
from pbdn_pymc.tables.bounds import Bounds
from pbdn_pymc.tables.columns import CategoryColumn, NumberColumn
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.roles import Role, Unused

type Part = dict[str, Any]

_DRAWS = ("log_r", "beta", "b", "gamma0", "c0", "active_hyperplanes")


def write_encoder(encoder: TableEncoder) -> Part:
    """Return the training frame's columns in order, or none for an array, and their limits."""
    roles: list[Role] = [*encoder.columns, *encoder.unused]
    by_name = {role.name: role for role in roles}
    bounds = encoder.bounds
    return {
        "columns": [_write_column(by_name[name]) for name in encoder.sources],
        "bounds": bounds and {"low": bounds.low, "middle": bounds.middle, "high": bounds.high},
    }


def read_encoder(part: Part) -> TableEncoder:
    limits = part["bounds"]
    bounds = limits and Bounds(limits["low"], limits["middle"], limits["high"])
    if not part["columns"]:
        return TableEncoder.for_array(part["width"], bounds)
    roles = [_read_column(column) for column in part["columns"]]
    used = tuple(role for role in roles if not isinstance(role, Unused))
    return TableEncoder(
        names=tuple(name for role in used for name in role.names),
        sources=tuple(role.name for role in roles),
        columns=used,
        unused=tuple(role for role in roles if isinstance(role, Unused)),
        bounds=bounds,
    )


def _write_column(role: Role) -> Part:
    if isinstance(role, Unused):
        return {"name": role.name, "kind": "unused", "reason": role.reason}
    if isinstance(role, CategoryColumn):
        levels, shares = list(role.levels), list(role.shares)
        return {"name": role.name, "kind": "category", "levels": levels, "shares": shares}
    part = {"name": role.name, "kind": "number", "fill": role.median, "flag": role.flags_gaps}
    return part | {"kind": "date", "day_first": role.day_first} if role.is_date else part


def _read_column(part: Part) -> Role:
    if part["kind"] == "unused":
        return Unused(part["name"], part["reason"])
    if part["kind"] == "category":
        return CategoryColumn(part["name"], tuple(part["levels"]), tuple(part["shares"]))
    is_date = {"number": False, "date": True}[part["kind"]]
    return NumberColumn(part["name"], is_date, part["fill"], part["flag"], part.get("day_first"))


def write_stack(stack: Stack) -> Part:
    """Return the layers of iSHMs with their draws, and the scores of every depth tried."""
    layers = write_network(Network(stack.layers, stack.heads))
    for layer, sides in zip(layers, stack.posteriors, strict=True):
        layer["draws"] = [{name: getattr(side, name) for name in _DRAWS} for side in sides]
    scores = [{name: np.asarray(v).item() for name, v in each.items()} for each in stack.scores]
    return {"depth": int(stack.depth), "scores": scores, "layers": layers}


def read_stack(part: Part) -> Stack:
    network = read_network(part["layers"])
    draws = tuple(tuple(Posterior(**side) for side in layer["draws"]) for layer in part["layers"])
    return Stack(network.layers, network.heads, draws, tuple(part["scores"]), part["depth"])


def write_network(network: Network) -> list[Part]:
    """Return each softplus layer with its head, from the lowest."""
    return [
        _write_scaling(layer.scaling) | {"beta": layer.beta, "head": _write_head(head)}
        for layer, head in zip(network.layers, network.heads, strict=True)
    ]


def read_network(parts: list[Part]) -> Network:
    layers = tuple(Layer(_read_scaling(part), part["beta"]) for part in parts)
    return Network(layers, tuple(_read_head(part["head"]) for part in parts))


def _write_head(head: Head) -> Part:
    if isinstance(head, NoisyOr):
        sizes = head.sizes.tolist()
        return {"kind": "noisy_or", "r": head.r, "sizes": sizes, "trust": float(head.trust)}
    return {
        "kind": "log_linear" if head.log_link else "linear",
        "weights": head.weights,
        "intercept": float(head.intercept),
        "knee": float(head.knee),
        "ceiling": float(head.ceiling),
    }


def _read_head(part: Part) -> Head:
    if part["kind"] == "noisy_or":
        return NoisyOr(part["r"], np.array(part["sizes"]), part["trust"])
    log_link = {"linear": False, "log_linear": True}[part["kind"]]
    limits = part.get("knee", np.inf), part["ceiling"]
    return Linear(part["weights"], part["intercept"], log_link, *limits)


def write_grown(network: GrownNetwork) -> Part:
    """Return an ANR network's weights, with the scalings of its inputs and outputs."""
    layers = network.layers
    return {
        "input_shape": [int(size) for size in layers.input_shape],
        "inputs": _write_scaling(network.inputs),
        "outputs": _write_scaling(network.outputs),
        "convolutions": layers.n_convolutions,
        "layers": [
            {"weights": weights, "biases": biases}
            for weights, biases in zip(layers.weights, layers.biases, strict=True)
        ],
    }


def read_grown(part: Part) -> GrownNetwork:
    weights, biases = (tuple(each[key] for each in part["layers"]) for key in ("weights", "biases"))
    layers = Layers(weights, biases, part["convolutions"], tuple(part["input_shape"]))
    return GrownNetwork(layers, _read_scaling(part["inputs"]), _read_scaling(part["outputs"]))


def _write_scaling(scaling: Scaling) -> Part:
    return {"centre": scaling.mean, "scale": scaling.scale}


def _read_scaling(part: Part) -> Scaling:
    return Scaling(part["centre"], part["scale"])


def write_frame(frame: pd.DataFrame) -> Part:
    """Return a table's columns, and the names of those among them that form its index."""
    keys = [name for name in frame.index.names if name is not None]
    flat = frame.reset_index(drop=not keys)
    return {"keys": keys, "columns": {name: column.to_numpy() for name, column in flat.items()}}


def read_frame(part: Part) -> pd.DataFrame:
    frame = pd.DataFrame(part["columns"])
    return frame.set_index(part["keys"]) if part["keys"] else frame
