"""The iSHM in plain PyMC, beside the plugin's: the same posterior, by NUTS and by Gibbs.

python models/plain_ishm.py
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from sklearn.datasets import make_circles

import pbdn_pymc as pb


def plain_ishm(X: np.ndarray, y: np.ndarray, hyperplanes: int) -> pm.Model:
    """Declare what `pb.ishm_model` does, with its default prior. Every gamma is (shape, rate)."""
    with pm.Model() as model:
        gamma0, c0 = pm.Gamma("gamma0", 1, 1), pm.Gamma("c0", 1, 1)
        r = pm.Gamma("r", gamma0 / hyperplanes, c0, shape=hyperplanes)
        b = pm.Gamma("b", 1, 0.1, shape=hyperplanes)
        beta_raw = pm.StudentT("beta_raw", nu=2, sigma=1, shape=(hyperplanes, X.shape[1] + 1))
        beta = pm.Deterministic("beta", beta_raw * pt.sqrt(b)[:, None])
        rate = pt.softplus(beta[:, 0] + X @ beta[:, 1:].T) @ r
        pm.Bernoulli("y", logit_p=rate + pt.log1mexp(-rate), observed=y)
    return model


def main(draws: int = 500) -> None:
    X, inner = make_circles(100, noise=0.25, factor=0.4, random_state=0)
    models = {
        "plain PyMC": plain_ishm(X, 1 - inner, 5),
        "pbdn_pymc": pb.ishm_model(X, 1 - inner, max_hyperplanes=5),
    }
    for name, model in models.items():
        posterior = pm.sample(draws, tune=draws, chains=2, model=model, random_seed=0).posterior
        r, intercept = posterior["r"].values, posterior["beta"].values[..., 0]
        at_centre = (r * np.logaddexp(0, intercept)).sum(axis=-1)
        print(f"{name}: P(outer ring) at the centre is {1 - np.exp(-at_centre).mean():.2f}")


if __name__ == "__main__":
    main()
