"""The gradient of the declared model, compiled once for all widths and all data."""

from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import Cast
from pytensor.tensor.math import Sum

from pbdn_pymc.anr.declaration import anr_model, parameter_names
from pbdn_pymc.backend.compiling import COMPILING, Compiled, repeatable


def compiled_gradient(n_convolutions: int, n_dense: int, classifies: bool) -> Compiled:
    """Return the gradient of -2 variance log p / rows, as estimated from a mini-batch.

    The function takes ``(*batch, n_rows, variance, weight_scale, *layers.arrays)`` and returns an
    array for each of ``layers.arrays``. It does not check its arguments: all must be arrays,
    int32 for class codes and otherwise float32.
    """
    with COMPILING:
        return _compile(n_convolutions, n_dense, classifies, pytensor.config.mode)


@cache
def _compile(n_convolutions: int, n_dense: int, classifies: bool, mode: str) -> Compiled:
    # Every size in the declaration is symbolic, so any small data will do.
    model = anr_model(
        np.zeros((2,) * (4 if n_convolutions else 2)),
        np.zeros(2),
        widths=(2,) * n_dense,
        filters=(2,) * n_convolutions,
        n_classes=2 if classifies else None,
        variance=1.0,
    )
    free = [model[name] for name in parameter_names(n_convolutions + n_dense + 1)]
    arrays = [pt.tensor(dtype="float32", shape=each.type.shape) for each in free]
    X = pt.tensor("X", dtype="float32", shape=(None,) * model["X"].ndim)
    target, weights = pt.vector(dtype="int32" if classifies else "float32"), pt.fvector()
    n_rows, variance, weight_scale = pt.fscalar(), pt.fscalar(), pt.fscalar()

    # No data of the small model may stay in the graph, so the widths come from the biases.
    sizes = pt.stack([bias.shape[0] for bias in arrays[len(arrays) // 2 :]])
    data = {"X": X, "target": target, "variance": variance, "weight_scale": weight_scale}
    data |= {"widths": sizes[:-1], **({"n_classes": sizes[-1]} if classifies else {})}
    given = {model[name]: value for name, value in data.items()}
    given |= {model.rvs_to_values[each]: array for each, array in zip(free, arrays, strict=True)}
    by_row, *priors = _in_float32(model.logp([model["y"], *free], sum=False), given)

    density = (weights * by_row).mean() + sum(each.sum() for each in priors) / n_rows
    slopes = [slope.astype("float32") for slope in pytensor.grad(-2 * variance * density, arrays)]
    return repeatable([X, target, weights, n_rows, variance, weight_scale, *arrays], slopes)


def _in_float32(outputs: list[Variable], given: dict[Variable, Variable]) -> list[Variable]:
    """Build a graph again on the `given` inputs, with float32 wherever it had float64.

    Declaring the model under ``floatX="float32"`` would change that setting for every thread.
    """
    built = dict(given)
    for node in toposort(outputs, blockers=given):
        inputs = [built.get(each, each) for each in node.inputs]
        for index, each in enumerate(inputs):
            if isinstance(each, Constant) and getattr(each, "dtype", None) == "float64":
                inputs[index] = pt.constant(np.asarray(each.data, np.float32))
        casts = isinstance(getattr(node.op, "scalar_op", None), Cast)
        if casts and node.out.dtype == "float64":
            built[node.out] = inputs[0].astype("float32")
        else:
            op = Sum(node.op.axis) if isinstance(node.op, Sum) else node.op  # a Sum keeps its type
            built.update(zip(node.outputs, op.make_node(*inputs).outputs, strict=True))
    return [built[each] for each in outputs]
