"""The small machine nearest a posterior's predictions.

A single draw carries the posterior's noise, and the best-fitting draw overfits. Projecting the
posterior-mean prediction onto one machine has neither fault, and shows which hyperplanes are idle.
"""

import numpy as np
from scipy.optimize import minimize

from pbdn_pymc.network.machine import Machine, log_likelihood, probability
from pbdn_pymc.optimise.pruning import Refitted, paying

PENALTY, PENALTY_SCALE = 0.02, 3.0
"""A light Student-t penalty keeps coefficients finite where the target is nearly 0 or 1."""

PRICE = 1.0
ITERATIONS = 60


def _refit(start: Machine, inputs: np.ndarray, target: np.ndarray) -> Refitted:
    """Minimise the cross-entropy from the target."""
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
    return Refitted(unpack(best.x), float(best.fun), np.full(size, PRICE))


def project(start: Machine, inputs: np.ndarray, target: np.ndarray) -> Machine:
    """Fit a machine to target probabilities, keeping the hyperplanes that gain `PRICE` nats."""
    return paying(start, inputs, target, lambda each: _refit(each, inputs, target))
