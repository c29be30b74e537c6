"""The small machine nearest a posterior's predictions.

A single draw carries the posterior's noise, and the best-fitting draw overfits. Projecting the
posterior-mean prediction onto one machine has neither fault, and shows which hyperplanes are idle.
"""

import numpy as np
from scipy.optimize import minimize

from pbdn_pymc.network.machine import Machine, log_likelihood, probability

PENALTY, PENALTY_SCALE = 0.02, 3.0
"""A light Student-t penalty keeps coefficients finite where the target is nearly 0 or 1."""

ITERATIONS = 60


def _refit(start: Machine, inputs: np.ndarray, target: np.ndarray) -> tuple[Machine, float]:
    """Minimise the cross-entropy from the target, and return the minimum too."""
    size = len(start.r)
    unit = np.sqrt(1.0 + np.mean(start.beta**2, axis=1, keepdims=True))  # evens the curvature

    def unpack(flat: np.ndarray) -> Machine:
        return Machine(np.exp(flat[:size].clip(-30, 30)), unit * flat[size:].reshape(size, -1))

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        machine = unpack(flat)
        hidden = machine.hidden(inputs)
        rate = hidden @ machine.r
        by_rate = 1.0 - target / probability(rate)
        by_margin = probability(hidden) * by_rate[:, None]
        by_beta = np.column_stack([by_margin.sum(axis=0), by_margin.T @ inputs])
        spread = PENALTY_SCALE**2 + machine.beta**2
        by_beta = by_beta * machine.r[:, None] + 2 * PENALTY * machine.beta / spread
        penalty = PENALTY * np.log(spread / PENALTY_SCALE**2).sum()
        loss = penalty - log_likelihood(rate, target).sum()
        return loss, np.append(machine.r * (by_rate @ hidden), unit * by_beta)

    flat = np.append(np.log(start.r), start.beta / unit)
    options = {"maxiter": ITERATIONS, "ftol": 1e-6}
    best = minimize(objective, flat, jac=True, method="L-BFGS-B", options=options)
    return unpack(best.x), float(best.fun)


def without_weakest(machine: Machine, inputs: np.ndarray, target: np.ndarray) -> Machine:
    """Drop the hyperplane whose loss the others' weights can best make up for."""
    hidden, size = machine.hidden(inputs), len(machine.r)
    exposure = hidden.sum(axis=0)
    r = machine.r * (1.0 - np.eye(size))  # row k leaves hyperplane k out
    for _ in range(4):  # expectation-maximisation steps
        r *= (target[:, None] / probability(hidden @ r.T + 1e-12)).T @ hidden / exposure
    weakest = log_likelihood(hidden @ r.T + 1e-12, target[:, None]).sum(axis=0).argmax()
    return Machine(np.maximum(r[weakest], 1e-12), machine.beta).take(np.arange(size) != weakest)


def project(start: Machine, inputs: np.ndarray, target: np.ndarray, price: float) -> Machine:
    """Fit a machine to target probabilities, keeping the hyperplanes that gain `price` nats."""
    machine, loss = _refit(start, inputs, target)
    while len(machine.r) > 1:
        smaller, smaller_loss = _refit(without_weakest(machine, inputs, target), inputs, target)
        if smaller_loss - loss > price:
            break
        machine, loss = smaller, smaller_loss
    return machine.take(np.argsort(-(target @ machine.shares(inputs)), kind="stable"))
