"""Recognising a likelihood whose mean is an iSHM's rate times a factor."""

from typing import NamedTuple

import pytensor.tensor as pt
from pytensor import scalar
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import graph_replace
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.random.basic import NegBinomialRV, PoissonRV
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from pbdn_pymc.backend.graphs import COPYING_OPS, is_fixed, made_by, plain, sources
from pbdn_pymc.ishm.distributions import BernoulliPoissonRV
from pbdn_pymc.ishm.kernels.likelihood import BINARY, NEGATIVE_BINOMIAL, POISSON

_REARRANGEMENTS = (DimShuffle, Subtensor, AdvancedSubtensor, Reshape, Alloc, Repeat)


class KnownLikelihood(NamedTuple):
    """An observed variable's distribution, in the kernels' terms."""

    family: int
    mean: Variable
    weights: Variable
    dispersion: Variable


def likelihood_of(y: Variable) -> KnownLikelihood | None:
    """Describe an observed variable, if the kernels know its distribution."""
    parameters, one = y.owner.inputs[2:], pt.constant(1.0)
    if made_by(y, BernoulliPoissonRV) and is_fixed(parameters[1]):
        return KnownLikelihood(BINARY, parameters[0], parameters[1], one)
    if made_by(y, PoissonRV):
        return KnownLikelihood(POISSON, parameters[0], one, one)
    if made_by(y, NegBinomialRV) and (mean := _negative_binomial_mean(*parameters)) is not None:
        return KnownLikelihood(NEGATIVE_BINOMIAL, mean, one, parameters[0])
    return None


def _unpadded(variable: Variable) -> Variable:
    """Look through the leading dimensions that broadcasting adds."""
    while made_by(variable, DimShuffle) and variable.owner.op.is_left_expand_dims:
        variable = variable.owner.inputs[0]
    return variable


def _negative_binomial_mean(alpha: Variable, p: Variable) -> Variable | None:
    """Recover mu, which `pm.NegativeBinomial` has turned into sigmoid(log(alpha) - log(mu))."""
    if not made_by(p := _unpadded(p), scalar.Sigmoid):
        return None
    if not made_by(logit := p.owner.inputs[0], scalar.Sub):
        return None
    logs = [_unpadded(each) for each in logit.owner.inputs]
    if not all(made_by(each, scalar.Log) for each in logs):
        return None
    ours, theirs = _unpadded(alpha), _unpadded(logs[0].owner.inputs[0])
    same = ours is theirs or isinstance(ours, Constant) and ours.equals(theirs)
    return logs[1].owner.inputs[0] if same else None


class Product(NamedTuple):
    """A mean that equals rate[rows] * factor. `rows` is None if the mean is the rate itself."""

    rows: Variable | None
    factor: Variable


def as_product(mean: Variable, rate: Variable, n_rows: Variable) -> Product | None:
    """Write the mean as a product, or return None if it is not proportional to the rate.

    The rate may be indexed, reshaped, multiplied and divided, or shifted between log and exp.
    """
    if plain(mean) is rate:
        return Product(None, pt.constant(1.0))
    path, variable, logged = [], mean, False
    while variable is not rate:
        inputs = variable.owner.inputs
        reading = [at for at, each in enumerate(inputs) if rate in sources([each])]
        if len(reading) != 1:
            return None
        either, first = (scalar.Add, scalar.Sub) if logged else (scalar.Mul, scalar.TrueDiv)
        if made_by(variable, scalar.Log if logged else scalar.Exp):
            logged = not logged
        elif made_by(variable, _REARRANGEMENTS + COPYING_OPS):
            if reading != [0] or not all(map(is_fixed, inputs[1:])):
                return None
        elif made_by(variable, scalar.Cast):
            if not variable.dtype.startswith("float"):
                return None
        elif not (made_by(variable, either) or made_by(variable, first) and reading == [0]):
            return None
        path.append(variable)
        variable = inputs[reading[0]]
    if logged:
        return None

    # Send the row numbers down the same path as the rate, to see where each one ends up.
    index = pt.arange(n_rows)
    for variable in reversed(path):
        if isinstance(variable.owner.op, Elemwise):
            index = pt.second(variable, index)
        elif made_by(variable, _REARRANGEMENTS):
            index = variable.owner.op(index, *variable.owner.inputs[1:])
    ones = pt.ones(n_rows, rate.dtype)
    return Product(*graph_replace([index, mean], {rate: ones}, strict=False))
