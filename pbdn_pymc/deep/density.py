"""A declared log-density, as a function of its networks' outputs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors

from pbdn_pymc.backend.compiling import COMPILING, Compiled, compiled, reentrant
from pbdn_pymc.backend.graphs import named, sources, tensor_of
from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.deep.move import NO_VECTOR, Likelihood
from pbdn_pymc.deep.sites import Found
from pbdn_pymc.outcomes.declaration import log_densities
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Vector
from pbdn_pymc.outcomes.terms import Form
from pbdn_pymc.tables.training import Training


class Density:
    """The log-density of everything but the networks' own priors, in float64 sums.

    The networks are cut out of the graph, so that PyTensor differentiates only the likelihood.

    Parameters
    ----------
    density : scalar tensor
    outputs : list of matrices (rows, outputs)
        What stands in `density` for each network.
    values : list of variables
        Its other inputs, which a point supplies by name.
    given : list of lists of tensors
        What each network's prior depends on.
    compile : callable
    moved : sequence of str
        The values that the chain updates beside the networks. They must be float64.
    held : collection of str
        Those among them that a network's prior reads, and that so stand still in its trajectory.
    by_row : collection of str
        The values with an entry for each row, if the density is a sum over the rows.
    """

    def __init__(
        self,
        density: Variable,
        outputs: list[Variable],
        values: list[Variable],
        given: Sequence[Sequence[Variable]],
        compile: Callable[..., Compiled],
        moved: Sequence[str],
        held: Collection[str] = (),
        by_row: Collection[str] = (),
    ) -> None:
        self.moved, self.held, self.by_row = moved, held, by_row
        # Invalid parameters make the value minus infinity, so the gradient needs no checks.
        unchecked = rewrite_graph(density, (), in2out(local_remove_check_parameter), clone=True)
        by_name = {value.name: value for value in values}
        varied = [*outputs, *(by_name[name] for name in moved)]
        slopes = pytensor.grad(rewrite_pregrad(unchecked), varied, disconnected_inputs="ignore")
        flat = [each.ravel() for each in slopes]
        slopes = [pt.concatenate([each, *flat[len(outputs) :]]) for each in flat[: len(outputs)]]
        self._values = [(value.name, value.dtype) for value in values]
        self._value = compile([*outputs, *values], [density])
        self._slopes = [compile([*outputs, *values], [slope]) for slope in slopes]
        self._given = [compile(values, list(each)) if each else None for each in given]

    def _arguments(self, point: Point) -> list[np.ndarray]:
        return [np.asarray(point[name], dtype) for name, dtype in self._values]

    def value(self, point: Point, outputs: list[np.ndarray]) -> float:
        """Return the log-density at a point, given each network's outputs (rows, outputs)."""
        return float(self._value(*outputs, *self._arguments(point))[0])

    def batch_slope(
        self, index: int, point: Point, outputs: list[np.ndarray], rows: np.ndarray, f: np.ndarray
    ) -> np.ndarray:
        """Write `f` to some rows of one network's outputs, and return the slope in those rows."""
        outputs[index][rows] = f
        if not self.by_row:
            return self.of(index, point, outputs).slope(outputs[index])[rows]
        values = [
            point[name][rows] if name in self.by_row else point[name] for name, _ in self._values
        ]
        return self._slopes[index](f, *values)[0][: f.size].reshape(f.shape)

    def given(self, index: int, point: Point) -> list[np.ndarray]:
        """Return the values of what the prior of network `index` depends on."""
        function = self._given[index]
        return function(*self._arguments(point)) if function else []

    def parts(self, vector: np.ndarray, point: Point) -> Point:
        """Return the moved values as views of a vector, in the shapes that they have in a point."""
        parts, start = {}, 0
        for name in self.moved:
            parts[name] = vector[start : start + point[name].size].reshape(point[name].shape)
            start += point[name].size
        return parts

    def place(self, vector: np.ndarray, point: Point) -> None:
        """Write a vector into a point."""
        point |= {
            name: v.astype(point[name].dtype) for name, v in self.parts(vector, point).items()
        }

    def marks(self, names: Collection[str], point: Point) -> np.ndarray:
        """Return a vector that is true at the entries of these values."""
        sizes = [point[name].size for name in self.moved]
        return np.repeat(np.array([name in names for name in self.moved], bool), sizes)

    def of(self, index: int, point: Point, outputs: list[np.ndarray]) -> Likelihood:
        """Return the log-density as a function of one network's outputs and of the moved values."""
        start = np.concatenate([NO_VECTOR, *(point[name] for name in self.moved)], axis=None)
        # The arguments are views of one buffer, so that a call has only to fill that.
        buffer = start.copy()
        arguments = [*outputs, *self._arguments(point | self.parts(buffer, point))]

        def call(function: Compiled, f: np.ndarray, vector: np.ndarray) -> np.ndarray:
            arguments[index], buffer[:] = f, vector
            return function(*arguments)[0]

        return Likelihood(
            lambda f, vector: float(call(self._value, f, vector)),
            partial(call, self._slopes[index]),
            start,
            1.0 - self.marks(self.held, point),
        )


def model_density(model: pm.Model, networks: Sequence[Found], moved: Sequence[Variable]) -> Density:
    """Return the density of a user's model, whose points hold its value variables.

    `moved` are the random variables that the chain updates beside the networks.
    """
    with COMPILING:
        held = set(moved).intersection(sources(each for one in networks for each in one.given))
        # A network's prior matters here only where it reads a variable that is moved.
        own = [variable for found in networks for variable in found.variables]
        left_out = {rv for rv in own if held.isdisjoint(sources(rv.owner.inputs))}
        terms = [each for each in model.basic_RVs + model.potentials if each not in left_out]
        logps = model.logp(terms, sum=False)
        density = pt.add(*(tensor_of(each).astype("float64").sum() for each in logps), 0.0)
        outputs = [pt.dmatrix() for _ in networks]
        cuts = {
            each: (f if each.ndim == 2 else f[:, 0]).astype(each.dtype)
            for each in ancestors([density])
            for found, f in zip(networks, outputs, strict=True)
            if each.owner and each.owner.op is found.output.owner.op
        }
        graphs = [graph_replace(density, cuts)]
        given = [model.replace_rvs_by_values(list(found.given)) for found in networks]
        # Plain float64 tensors stand in for the values, which may be float32 or have named axes.
        read = {*ancestors(graphs + sum(given, [])), *(model.rvs_to_values[rv] for rv in moved)}
        values = {
            value: pt.tensor(
                value.name,
                dtype="float64" if value.dtype == "float32" else value.dtype,
                shape=value.type.shape,
            )
            for value in model.value_vars
            if value in read
        }
        swaps = {
            old: named(new.astype(old.dtype), getattr(old.type, "dims", None))
            for old, new in values.items()
        }
        (density,), *given = (
            graph_replace(each, swaps, strict=False) if each else [] for each in (graphs, *given)
        )
        names = [[model.rvs_to_values[rv].name for rv in each] for each in (moved, held)]
        return Density(density, outputs, [*values.values()], given, compiled, *names)


def family_density(family: Family, form: Form, rows: Training) -> tuple[Density, Point]:
    """Return the density of a family's outcomes, and the data that its points must also hold.

    The data and the family's units are arguments, so one compiled function serves every table.
    The extra column "terms" holds the functions (rows, count) that `form` gives coefficients.
    """
    units = {
        name: value
        for name, value in asdict(family).items()
        if isinstance(value, float | np.ndarray)
    }
    y = rows.y.astype(np.int64 if family.is_discrete else float)
    data = {"y": y, "weights": rows.weights, **rows.extras, **units}
    data = {name: np.array(values, order="C", copy=None) for name, values in data.items()}
    types = tuple((name, values.dtype.name, values.ndim) for name, values in data.items())
    blank: Any = dict.fromkeys(units, 0.0)
    with COMPILING:
        return _family_density(replace(family, **blank), form, types), data


@lru_cache(maxsize=32)
def _family_density(family: Family, form: Form, types: tuple[tuple[str, str, int], ...]) -> Density:
    data = {name: pt.tensor(name, dtype=dtype, shape=(None,) * n) for name, dtype, n in types}
    family = replace(family, **{name: data[name] for name in asdict(family) if name in data})
    parameters = form.parameters(family)
    free = {
        each.free: (pt.dvector if isinstance(each, Vector) else pt.dscalar)(each.free)
        for each in parameters
    }
    extras, g = {name: data[name] for name in family.extras if name in data}, pt.dmatrix()
    f = form.combined(g.T, data["terms"].T, free, pt).T
    each_row = log_densities(family, f, family.values(free, pt), data["y"], extras)
    density = (data["weights"] * each_row).sum()
    for each in parameters:
        density += pm.logp(each.prior(0.0, "float64"), free[each.free]).sum()
    values = [*free.values(), *data.values()]
    return Density(
        density, [g], values, [()], reentrant, [*free], (), ["y", "weights", "terms", *extras]
    )
