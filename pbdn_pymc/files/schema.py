"""The parts of a saved model's document, each written from today's classes and read back into them.

The keys are the file format, which docs/saved-models.md describes. A class can change freely as
long as these functions go on reading and writing the same keys.
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.anr.network import GrownNetwork, Layers
from pbdn_pymc.causal.treatment import Arms, Dose
from pbdn_pymc.deep.architecture import Architecture
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.files.upgrade2 import Part
from pbdn_pymc.ishm.machine import Posterior
from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.outcomes.monotone import Monotone
from pbdn_pymc.outcomes.registry import FAMILIES
from pbdn_pymc.outcomes.terms import Terms
from pbdn_pymc.results.fit import Fit, Portfolio, Target
from pbdn_pymc.stacking.heads import Head, Linear, Mimic, NoisyOr
from pbdn_pymc.stacking.layers import Layer
from pbdn_pymc.stacking.stack import Network, Stack
from pbdn_pymc.tables.inputs import Inputs

_TERMS: dict[str, Any] = {each.name: each for each in (Terms, Monotone, Arms, Dose)}
_DRAWS = ("log_r", "beta", "b", "gamma0", "c0", "active_hyperplanes")


def write_fit(fit: Fit) -> Part:
    """Return a fit. The weights of a small network are left to the stages that hold them."""
    weights: Any = fit.weights
    part = {
        "inputs": fit.inputs.to_document(),
        "family": {"name": fit.family.name} | asdict(fit.family),
        "target": asdict(fit.target),
        "terms": {"name": fit.terms.name}
        | {n: write_fit(v) if isinstance(v, Fit) else v for n, v in vars(fit.terms).items()},
    }
    if fit.portfolio:
        part["portfolio"] = asdict(fit.portfolio)
    if isinstance(weights, NetworkDraws):
        draws = {key: getattr(weights, key) for key in ("weights", "hyperparameters", "stats")}
        return part | {"joint": {"architecture": asdict(weights.architecture)} | draws}
    return part | {"grown": write_grown(weights)} if isinstance(weights, GrownNetwork) else part


def read_fit(part: Part, weights: Any = None) -> Fit:
    """Return a fit, which has these `weights` unless the part holds its own."""
    if "joint" in part:
        architecture = Architecture.from_document(part["joint"]["architecture"])
        weights = NetworkDraws(**part["joint"] | {"architecture": architecture})
    elif "grown" in part:
        weights = read_grown(part["grown"])
    units = dict(part["family"])
    family = FAMILIES[units.pop("name")](**units)
    kept: Any = {
        name: read_fit(v) if name == "propensity" else v for name, v in part["terms"].items()
    }
    terms = _TERMS[kept.pop("name")](**kept)
    inputs, target = Inputs.from_document(part["inputs"]), Target(**part["target"])
    portfolio = Portfolio(**part["portfolio"]) if "portfolio" in part else None
    return Fit(inputs, family, weights, target, terms, portfolio)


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
    if isinstance(head, Mimic):
        return {"kind": "mimic"} | asdict(head)
    return {
        "kind": "log_linear" if head.log_link else "linear",
        "weights": head.weights,
        "intercept": float(head.intercept),
        "knee": float(head.knee),
        "ceiling": float(head.ceiling),
        "limits": head.limits,
    }


def _read_head(part: Part) -> Head:
    if part["kind"] == "noisy_or":
        return NoisyOr(part["r"], np.array(part["sizes"]), part["trust"])
    if part["kind"] == "mimic":
        return Mimic(part["weights"], part["intercept"], part["free"])
    log_link = {"linear": False, "log_linear": True}[part["kind"]]
    known = {key: part[key] for key in ("knee", "ceiling", "limits") if key in part}
    return Linear(part["weights"], part["intercept"], log_link, **known)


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
