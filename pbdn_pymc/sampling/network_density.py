"""A model's log-density as a function of its networks' outputs, taken from the user's graph."""

from collections.abc import Callable, Sequence

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_remove_check_parameter
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors

from pbdn_pymc.model.compiling import COMPILING
from pbdn_pymc.sampling.network_move import Likelihood
from pbdn_pymc.sampling.network_sites import Site
from pbdn_pymc.sampling.pymc_internals import Point


class Density:
    """The log-density of everything but the networks' own priors, in float64 sums.

    The networks are cut out of the graph, so that PyTensor differentiates only the likelihood.
    """

    def __init__(self, model: pm.Model, sites: Sequence[Site]) -> None:
        with COMPILING:
            own = {variable for site in sites for variable in site.variables}
            terms = [each for each in model.basic_RVs + model.potentials if each not in own]
            logps = model.logp(terms, sum=False)
            density = pt.add(*(each.astype("float64").sum() for each in logps), 0.0)
            outputs = [pt.dmatrix() for _ in sites]
            cuts = {
                each: (f if each.ndim == 2 else f[:, 0]).astype(each.dtype)
                for each in ancestors([density])
                for site, f in zip(sites, outputs, strict=True)
                if each.owner and each.owner.op is site.output.owner.op
            }
            density = graph_replace(density, cuts)
            given = model.replace_rvs_by_values([each for site in sites for each in site.given])
            read = set(ancestors([density, *given]))
            values = [value for value in model.value_vars if value in read]
            self._values = [(value.name, value.dtype) for value in values]

            # Invalid parameters make the value minus infinity, so the gradient needs no checks.
            unchecked = rewrite_graph(density, (), in2out(local_remove_check_parameter), clone=True)
            slopes = pytensor.grad(
                rewrite_pregrad(unchecked), outputs, disconnected_inputs="ignore"
            )
            self._value = _compile([*outputs, *values], [density])
            self._slopes = [_compile([*outputs, *values], [slope]) for slope in slopes]
            self._given = _compile(values, given) if given else None
            self._ends = np.cumsum([0, *(len(site.given) for site in sites)])

    def _arguments(self, point: Point) -> list[np.ndarray]:
        return [np.asarray(point[name], dtype) for name, dtype in self._values]

    def value(self, point: Point, outputs: list[np.ndarray]) -> float:
        """Return the log-density at a point, given each network's outputs (rows, outputs)."""
        return float(self._value(*outputs, *self._arguments(point))[0])

    def given(self, index: int, point: Point) -> list[np.ndarray]:
        """Return the values of what the prior of network `index` depends on."""
        values = self._given(*self._arguments(point)) if self._given else []
        return values[self._ends[index] : self._ends[index + 1]]

    def of(self, index: int, point: Point, outputs: list[np.ndarray]) -> Likelihood:
        """Return the log-density as a function of one network's outputs, with the rest held."""
        before, after = outputs[:index], [*outputs[index + 1 :], *self._arguments(point)]
        value, slope = self._value, self._slopes[index]
        return Likelihood(
            lambda f: float(value(*before, f, *after)[0]),
            lambda f: np.ascontiguousarray(slope(*before, f, *after)[0]),
        )


def _compile(inputs: list[Variable], outputs: list[Variable]) -> Callable[..., list[np.ndarray]]:
    # With fast maths, freshly compiled code rounds differently from the same code once cached.
    with pytensor.config.change_flags(numba__fastmath=False):
        return compile_graph(inputs, outputs, trust_input=True, on_unused_input="ignore")
