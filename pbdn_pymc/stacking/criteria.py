"""Scoring a stack of layers, and weighing the two sides of a pair."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from pbdn_pymc.network.layers import Layer, LayerInputs, pool

CRITERIA = ("aic", "aic_eps", "loo")

EPSILON = 0.01
"""AIC-epsilon counts the coefficients above this share of their machine's largest."""

TRUST_PRIOR_ROWS = 2.0
"""Each side starts with this many rows in its favour, so that neither is ever ignored."""


def bernoulli_log_likelihood(p: np.ndarray, codes: np.ndarray) -> float:
    """Sum, over the classes, the log-likelihood of each one's probabilities (rows, classes)."""
    is_class = codes[:, None] == np.arange(p.shape[1])
    return float(np.log(np.where(is_class, p, 1.0 - p).clip(1e-15)).sum())


def best_trust(own: np.ndarray, codes: np.ndarray) -> float:
    """Return the weight of the second side under which `pool` best predicts these rows.

    A side can only draw a convex region round the other class, so one of them often fits far
    better than the other.
    """
    if own.shape[1] > 2:
        return 0.5

    def loss(trust: float) -> float:
        prior = TRUST_PRIOR_ROWS * np.log(trust * (1.0 - trust))
        return -prior - bernoulli_log_likelihood(pool(own, trust), codes) / 2

    return float(minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-3}).x)


def score(
    top: Layer, inputs: LayerInputs, codes: np.ndarray, held_out: np.ndarray | None
) -> dict[str, float]:
    """Return the criteria of the network that ends in `top`; smaller is better.

    `held_out` (rows, classes) holds the sides' leave-one-out probabilities, for "loo".
    """
    layers = [*inputs.below, top]
    log_likelihood = sum(
        bernoulli_log_likelihood(top.own(inputs[part]), codes[part])
        for part in inputs.parts(top.width)
    )
    levels = [inputs.X.shape[1], *(layer.width for layer in layers)]
    weights = [(below + 1) * width for below, width in zip(levels, levels[1:], strict=False)]
    scores = {
        "width": top.width,
        "log_likelihood": log_likelihood,
        "aic": 2 * (sum(weights) + top.width - log_likelihood),
        "aic_eps": 2 * (_large_coefficients(layers) + top.width - log_likelihood),
    }
    if held_out is not None:
        scores["loo"] = 2 * (sum(weights[:-1]) - bernoulli_log_likelihood(held_out, codes))
    return scores


def _large_coefficients(layers: Sequence[Layer]) -> int:
    sizes = [np.abs(side.machine.beta) for layer in layers for side in layer.sides]
    return sum(int(np.count_nonzero(size > EPSILON * size.max())) for size in sizes)
