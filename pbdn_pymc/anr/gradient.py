"""The gradient of the declared model, compiled once for all widths and all data."""

from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import clone_replace

from pbdn_pymc.model.anr import anr_model, parameter_names
from pbdn_pymc.model.compiling import COMPILING, Compiled, repeatable


def compiled_gradient(n_convolutions: int, n_dense: int, classifies: bool) -> Compiled:
    """Return the gradient of -2 variance log p / rows, as estimated from a mini-batch.

    The function takes ``(X, target, n_rows, variance, weight_scale, *layers.arrays)`` and returns
    an array for each of ``layers.arrays``. It does not check its arguments: all must be arrays,
    int32 for class codes and otherwise float32.
    """
    with COMPILING:
        return _compile(n_convolutions, n_dense, classifies, pytensor.config.mode)


@cache
def _compile(n_convolutions: int, n_dense: int, classifies: bool, mode: str) -> Compiled:
    with pytensor.config.change_flags(floatX="float32"):
        # Every size in the declaration is symbolic, so any small data will do.
        model = anr_model(
            np.zeros((2,) * (4 if n_convolutions else 2)),
            np.zeros(2),
            widths=(2,) * n_dense,
            filters=(2,) * n_convolutions,
            n_classes=2 if classifies else None,
            gamma=1.0,
            variance=1.0,
        )
        free = [model[name] for name in parameter_names(n_convolutions + n_dense + 1)]
        values = [model.rvs_to_values[variable] for variable in free]
        n_rows = pt.scalar("n_rows")
        likelihood = model.logp(model["y"], sum=False)[0].mean()
        prior = model.logp([*free, model["units"]]) / n_rows
        objective = -2 * model["variance"] * (likelihood + prior)
        slopes = [slope.astype("float32") for slope in pytensor.grad(objective, values)]

        X = model["X"].type("X")
        target = pt.vector("target", dtype="int32" if classifies else "float32")
        variance, weight_scale = pt.scalar("variance"), pt.scalar("weight_scale")
        sizes = pt.stack([bias.shape[0] for bias in values[len(values) // 2 :]])
        # No data of the small model may stay in the graph: shapes are derived from its widths.
        given = {"X": X, "target": target, "variance": variance, "weight_scale": weight_scale}
        given |= {"widths": sizes[:-1], **({"n_classes": sizes[-1]} if classifies else {})}
        data = {model[name]: value.astype(model[name].dtype) for name, value in given.items()}
        inputs = [X, target, n_rows, variance, weight_scale, *values]
        return repeatable(inputs, clone_replace(slopes, data))
