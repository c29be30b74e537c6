"""Finishing a grown network with ``pm.find_MAP``."""

from dataclasses import replace

import numpy as np
import pymc as pm

from pbdn_pymc.anr.declaration import anr_model, parameter_names
from pbdn_pymc.anr.growth import Growth
from pbdn_pymc.anr.network import Layers
from pbdn_pymc.backend.compiling import NUMPY_MODE

MAX_ITERATIONS = 2000


def polished(growth: Growth) -> Layers:
    """Return the weights that L-BFGS reaches on all rows, from where the growth ended."""
    layers, rows = growth.descent.layers, growth.rows
    n_layers, n_convolutions = len(layers.weights), layers.n_convolutions
    inputs, target, weights = rows.take(slice(None))
    model = anr_model(
        inputs,
        target,
        weights=weights * (rows.count / len(rows)),
        widths=layers.widths[n_convolutions:],
        filters=layers.widths[:n_convolutions],
        n_classes=rows.n_classes,
        gamma=growth.gamma * rows.count,
        variance=growth.variance,
        weight_scale=growth.plan.weight_scale,
    )
    names = parameter_names(n_layers)
    point = pm.find_MAP(
        model=model,
        initvals=dict(zip(names, layers.arrays, strict=True)),
        jitter=False,
        return_inferencedata=True,
        progressbar=False,
        compile_kwargs={"mode": NUMPY_MODE},
        maxiter=MAX_ITERATIONS,
    ).posterior
    arrays = tuple(np.array(point[name][0, 0], np.float32) for name in names)
    return replace(layers, weights=arrays[:n_layers], biases=arrays[n_layers:])
