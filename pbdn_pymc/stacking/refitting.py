"""Refitting all the weights of a small network to a posterior's predictions.

A single draw carries the posterior's noise, and the best-fitting draw overfits. The small network
that is nearest to the posterior's mean prediction has neither fault.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.ishm.pruning import weakest
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Scaling
from pbdn_pymc.stacking.head_losses import CrossEntropy, Deviance, Squares
from pbdn_pymc.stacking.heads import Linear, Mimic, NoisyOr
from pbdn_pymc.stacking.layers import Layer, forward, read_levels
from pbdn_pymc.stacking.resizing import with_units
from pbdn_pymc.stacking.stack import Network

MACHINE_PENALTY, NETWORK_PENALTY = (0.02, 3.0), (0.1, 1.5)
"""The weight and scale of a Student-t penalty, which keeps coefficients finite on sure rows."""

EXPLAINING_WEIGHT = 0.03
"""The weight in the loss of heads and sides that only explain. The prediction has weight 1."""

SHARES_WEIGHT = 0.01
"""The first layer's units pay this much for trading rows. Many divisions of a class predict
equally well, and without it the subtypes drift from those that the posterior found."""

PRICE = 1.0
"""A hyperplane of a single machine stays if it saves this many nats."""

MACHINE_EFFORT, NETWORK_EFFORT = (25, 0.02), (150, 0.001)
"""L-BFGS stops after this many steps, or at a step that saves fewer than this many nats."""

WIDEST_WHITENED = 200
RIDGE, FLOOR = 0.01, 0.1
"""These keep steps short along inputs that hardly vary, and for units that hardly matter."""


@dataclass(frozen=True)
class Objective:
    """The penalised loss of layers and their heads on rows X, for a list of parameter arrays.

    The list holds each layer's beta, and then each head's free numbers.
    """

    start: Sequence[Layer]
    losses: Sequence[CrossEntropy | Deviance | Squares]
    X: np.ndarray
    penalty: tuple[float, float] = NETWORK_PENALTY

    def network(self, arrays: Sequence[np.ndarray]) -> Network:
        """Return the network that these parameters describe."""
        vectors = arrays[len(self.start) :]
        heads = (loss.head(vector) for loss, vector in zip(self.losses, vectors, strict=True))
        return Network(self._layers(arrays), tuple(heads))

    def _layers(self, arrays: Sequence[np.ndarray]) -> tuple[Layer, ...]:
        return tuple(Layer(layer.scaling, arrays[t]) for t, layer in enumerate(self.start))

    def by_row(self, arrays: Sequence[np.ndarray]) -> tuple[float, list, list, list]:
        """Return the loss, the levels, each row's slopes in the margins, and the heads' sums."""
        layers, depth = self._layers(arrays), len(self.start)
        levels = forward(layers, self.X)
        found = [loss(arrays[depth + t], levels[t + 1]) for t, loss in enumerate(self.losses)]
        slopes = [by_hidden for _, by_hidden, _ in found]
        for t in reversed(range(depth)):
            slopes[t] *= probability(levels[t + 1])  # the slope of softplus
            end = layers[t].weights.shape[1]
            for level in reversed(read_levels(range(t + 1))):
                start = end - levels[level].shape[1]
                if level:
                    slopes[level - 1] += (layers[t].weights[:, start:end].T @ slopes[t].T).T
                end = start
        return sum(each[0] for each in found), levels, slopes, [each[2] for each in found]

    def __call__(self, arrays: Sequence[np.ndarray]) -> tuple[float, list[np.ndarray]]:
        loss, levels, slopes, sums = self.by_row(arrays)
        weight, scale = self.penalty
        gradient = [each.sum(axis=0) for each in slopes] + [each[0] for each in sums]
        for t, layer in enumerate(self.start):
            by_intercept, scaling = gradient[t][:, None], layer.scaling
            raw = np.hstack([slopes[t].T @ level for level in read_levels(levels[: t + 1])])
            by_beta = np.hstack([by_intercept, (raw - by_intercept * scaling.mean) / scaling.scale])
            spread = scale**2 + arrays[t] ** 2
            loss += weight * np.log(spread / scale**2).sum()
            gradient[t] = by_beta + 2 * weight * arrays[t] / spread
        return loss, gradient


def _minimised(objective: Objective, steps: int, least_gain: float) -> tuple[Network, float]:
    """Run L-BFGS in units that even out the curvature, and return the network and its loss.

    A layer's inputs are whitened. Each unit, and each number of a head, is scaled by the spread
    of its slope over the rows.
    """
    depth = len(objective.start)
    start = [layer.beta for layer in objective.start] + [each.vector() for each in objective.losses]
    first_loss, levels, slopes, sums = objective.by_row(start)
    squares = [(each**2).sum(axis=0) for each in slopes] + [each[1] for each in sums]
    units = [(each + FLOOR * each.mean() + 1e-200) ** -0.5 for each in squares]
    whiteners = [
        _whitener(layer.scaling.apply(np.hstack(read_levels(levels[: t + 1]))))
        for t, layer in enumerate(objective.start)
    ]
    ends = np.cumsum([each.size for each in start])

    def rescaled(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Apply the change of units. It is symmetric, so it serves steps and gradients alike."""
        layers = [arrays[t].reshape(start[t].shape) for t in range(depth)]
        layers = [b if w is None else b @ w for b, w in zip(layers, whiteners, strict=True)]
        return [(unit * a.T).T for unit, a in zip(units, [*layers, *arrays[depth:]], strict=True)]

    def moved(flat: np.ndarray) -> list[np.ndarray]:
        return list(map(np.add, start, rescaled(np.split(flat, ends[:-1]))))

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(moved(flat))
        return loss, np.concatenate(rescaled(gradient), axis=None)

    options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": least_gain / max(first_loss, 1.0)}
    best = minimize(
        loss_and_gradient, np.zeros(ends[-1]), jac=True, method="L-BFGS-B", options=options
    )
    return objective.network(moved(best.x)), float(best.fun)


def _whitener(inputs: np.ndarray) -> np.ndarray | None:
    """Return the inverse square root of the second moments of [1, inputs], unless it is large."""
    if inputs.shape[1] > WIDEST_WHITENED:
        return None
    design = np.column_stack([np.ones(len(inputs)), inputs])
    values, vectors = np.linalg.eigh(design.T @ design / len(design))
    return vectors / np.sqrt(values.clip(0) + RIDGE) @ vectors.T


def project_machine(
    start: Machine, inputs: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> Machine:
    """Fit one iSHM to probabilities (rows,), keeping the hyperplanes that save `PRICE` nats."""
    as_given = Scaling(np.zeros(inputs.shape[1]), np.ones(inputs.shape[1]))

    def refitted(machine: Machine) -> tuple[Machine, float]:
        head = NoisyOr(machine.r, np.array([len(machine.r)]))
        loss = CrossEntropy(head, target[:, None], weights[:, None], sides=1.0, pooled=0.0)
        objective = Objective([Layer(as_given, machine.beta)], [loss], inputs, MACHINE_PENALTY)
        network, value = _minimised(objective, *MACHINE_EFFORT)
        return Machine(network.heads[0].r, network.layers[0].beta), value

    # A hyperplane that is cheap to lose even before a refit goes without one.
    (machine, loss), is_fresh = refitted(start), True
    while len(machine.r) > 1:
        index, r, lost = weakest(machine, inputs, target, weights)
        smaller = Machine(r, np.delete(machine.beta, index, axis=0))
        if lost < PRICE:
            machine, is_fresh = smaller, False
        elif not is_fresh:
            (machine, loss), is_fresh = refitted(machine), True
        else:
            smaller, its_loss = refitted(smaller)
            if its_loss - loss > PRICE:
                break
            machine, loss = smaller, its_loss
    machine = machine if is_fresh else refitted(machine)[0]
    return machine.take(np.argsort(-(weights * target @ machine.shares(inputs)), kind="stable"))


def refit(start: Network, X: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Network:
    """Fit every weight of a network to class probabilities or mean outcomes.

    Parameters
    ----------
    start : Network
        Its heads say which kind the target is.
    X : ndarray of shape (rows, features)
    target : ndarray of shape (rows, outputs)
    weights : ndarray of shape (rows,)
        How much each row counts, beside the penalty.

    Returns
    -------
    Network
        It has the same widths and kinds of head. Each class's busiest unit comes first.
    """
    target, column = np.asfortranarray(target), weights[:, None]
    losses: list[CrossEntropy | Deviance | Squares] = []
    for head, hidden in zip(start.heads, forward(start.layers, X)[1:], strict=True):
        predicts = head is start.heads[-1]
        if isinstance(head, Linear):
            # One unit of loss is then about one nat, whatever the units of the target.
            variance = target.var() / (target.mean() if head.log_link else 1.0) + 1e-100
            counts = column / variance * (1.0 if predicts else EXPLAINING_WEIGHT)
            losses.append(Deviance(head, target, counts, hidden.mean(axis=0)))
        else:
            claims = None
            if head is start.heads[0]:
                claims = SHARES_WEIGHT * head.shares(hidden) * (target * column)[:, head.owners]
            pooled = float(predicts)
            losses.append(CrossEntropy(head, target, column, EXPLAINING_WEIGHT, pooled, claims))
    network = _minimised(Objective(start.layers, losses, X), *NETWORK_EFFORT)[0]
    is_quantity = isinstance(start.heads[-1], Linear)
    return network if is_quantity else _busiest_first(network, X, target * column)


def _busiest_first(network: Network[NoisyOr], X: np.ndarray, mass: np.ndarray) -> Network[NoisyOr]:
    """Sort each side's units by how much of its class's `mass` (rows, classes) they explain."""
    orders = []
    for head, hidden in zip(network.heads, forward(network.layers, X)[1:], strict=True):
        explained = (head.shares(hidden) * mass[:, head.owners]).sum(axis=0)
        orders.append(np.lexsort([-explained, head.owners]))
    return with_units(network, orders)


def refit_outputs(
    start: Network[Mimic], X: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> Network:
    """Fit every weight of a network to outputs (rows, outputs), which count by `weights`."""
    levels, depth = forward(start.layers, X)[1:], len(start.layers)
    losses = [
        Squares(
            head, target, weights * (1.0 if t == depth else EXPLAINING_WEIGHT), hidden.mean(axis=0)
        )
        for t, (head, hidden) in enumerate(zip(start.heads, levels, strict=True), 1)
    ]
    return _minimised(Objective(start.layers, losses, X), *NETWORK_EFFORT)[0]
