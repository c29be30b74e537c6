"""An iSHM on eight rows, written out in NumPy from its formulas."""

import numpy as np

import pbdn_pymc as pb

X = np.column_stack([np.linspace(-1.5, 1.5, 8), np.cos(np.arange(8) * 2.0)])
Y = np.array([1, 1, 0, 0, 0, 1, 0, 1])
K = 3
PRIOR = pb.Prior(gamma0=(6.0, 2.0), c0=(4.0, 2.0), b=(3.0, 2.0), alpha_shape=2.0)
LIMIT = 4.0  # standard errors


def prior_draws(rng, count, prior=PRIOR):
    """Draw the iSHM's variables, and the two group effects that some cases add."""

    def gamma(parameters, *shape):
        return rng.gamma(parameters[0], 1 / parameters[1], (count, *shape))

    gamma0, c0, b = gamma(prior.gamma0), gamma(prior.c0), gamma(prior.b, K)
    r = gamma((gamma0[:, None] / K, c0[:, None]), K)
    alpha = gamma((prior.alpha_shape, b[..., None]), K, 3)
    beta = rng.normal(size=alpha.shape) / np.sqrt(alpha)
    draws = {"log_r": np.log(r), "beta": beta, "b": b, "gamma0": gamma0, "c0": c0}
    centre = rng.normal(0, 0.5, count)
    return draws | {"centre": centre, "effect": rng.normal(centre[:, None], 0.5, (count, 2))}


def softplus(draws):
    return np.logaddexp(0, draws["beta"][..., :1] + draws["beta"][..., 1:] @ X.T)


def rates(draws):
    return (np.exp(draws["log_r"])[..., None] * softplus(draws)).sum(axis=-2)


def statistics(draws, y):
    """Return quantities with light tails that cover every variable, along the last axis."""
    rate, r, beta = rates(draws), np.exp(draws["log_r"]), draws["beta"]
    p = rate / (1 + rate)
    own = [draws["centre"], *np.moveaxis(draws["effect"], -1, 0)] if "effect" in draws else []
    shares = r / r.sum(axis=-1, keepdims=True)
    return np.stack(
        [
            *(p[..., row] for row in (0, 3, 7)),
            np.where(y, p, 1 - p).mean(axis=-1),
            np.abs(np.log1p(rate) - np.log1p(y)).mean(axis=-1),
            *own,
            *(each**2 for each in own),
            np.log(r.sum(axis=-1)),
            shares.max(axis=-1),
            np.log(draws["gamma0"]),
            np.log(draws["c0"]),
            np.log(draws["b"]).mean(axis=-1),
            (shares * np.log(draws["b"])).sum(axis=-1),
            (shares * np.tanh(beta[..., 0])).sum(axis=-1),
            (shares * np.log1p(beta**2).mean(axis=-1)).sum(axis=-1),
            np.log1p(beta**2 / draws["b"][..., None]).mean(axis=(-2, -1)),
        ],
        axis=-1,
    )
