"""An iSHM inside a larger model: each site multiplies the rate by its own factor.

python models/hierarchical.py

The changed rate is no longer conjugate, so `pm.sample` gives the whole model to NUTS.
"""

import arviz as az
import numpy as np
import pymc as pm

import pbdn_pymc as pb


def hierarchical(X: np.ndarray, site: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model(coords={"site": range(site.max() + 1)}) as model:
        effect = pm.ZeroSumNormal("effect", sigma=pm.HalfNormal("spread"), dims="site")
        rate = pb.ishm("risk", X, max_hyperplanes=4, prior=pb.Prior(gamma0=2.0))
        pb.BernoulliPoisson("y", rate * pm.math.exp(effect[site]), observed=y)
    return model


def main(draws: int = 500) -> None:
    rng = np.random.default_rng(0)
    X, site, effect = rng.normal(size=(300, 2)), np.arange(300) % 3, np.array([-1.0, 0.0, 1.0])
    rate = np.logaddexp(0, 3 * X - 3).sum(axis=1) * np.exp(effect[site])
    with hierarchical(X, site, rng.poisson(rate) > 0):
        idata = pm.sample(draws, tune=draws, chains=2, random_seed=0)
    print(f"The true effects are {effect}:")
    print(az.summary(idata, var_names="effect"))


if __name__ == "__main__":
    main()
