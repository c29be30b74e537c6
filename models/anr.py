"""Grow a regression network, then sample its posterior at the learned width.

python models/anr.py
"""

import arviz as az
import numpy as np
import pymc as pm

import pbdn_pymc as pb


def main(draws: int = 300) -> None:
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, size=(200, 1))
    y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.2, size=200)

    regressor = pb.ANRRegressor(random_state=0).fit(X, y)
    print(f"widths {regressor.widths_} at gamma {regressor.gamma_:.2g}")

    with regressor.pymc_model(X, y):
        idata = pm.sample(
            draws, tune=draws, chains=2, nuts_sampler="pymc", init="adapt_diag", random_seed=0
        )
    print("The noise had a standard deviation of 0.2:")
    print(az.summary(idata, var_names="sigma"))


if __name__ == "__main__":
    main()
