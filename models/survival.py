"""A Weibull survival model whose log hazard ratio is a deep network of a raw frame.

python models/survival.py

The patients are simulated: the drug halves the hazard, and the risk is lowest in middle age. Each
has one term in the likelihood, so `az.loo` leaves out a whole patient at a time. For survival
curves without a model of your own, see `pb.PBDNSurvival`.
"""

from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import pbdn_pymc as pb


def patients(n_rows: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return a frame with text and gaps, the years of follow-up, and whether each patient died."""
    rng = np.random.default_rng(0)
    age, arm = rng.uniform(30, 85, n_rows), rng.choice(["placebo", "drug"], n_rows)
    weight = np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(78, 12, n_rows))
    ratio = np.exp(((age - 50) / 25) ** 2) * np.where(arm == "drug", 0.5, 1)
    death, leaves = 6 * rng.weibull(1.5, n_rows) / ratio ** (1 / 1.5), rng.uniform(2, 10, n_rows)
    X = pd.DataFrame({"age": age, "arm": arm, "weight": weight})
    return X, np.minimum(death, leaves), death <= leaves


def weibull_logp(time: Any, f: Any, shape: Any, event: Any) -> Any:
    """Everyone survived until their time, and those with an event add the hazard at it."""
    log_cumulative = f + shape * pm.math.log(time)
    return event * (log_cumulative + pm.math.log(shape / time)) - pm.math.exp(log_cumulative)


def survival(X: pd.DataFrame, time: np.ndarray, event: np.ndarray) -> pm.Model:
    """Declare the model. Time is in units of its mean, so that the network's output is near 0."""
    with pm.Model() as model:
        f, shape = pb.pbdn("f", X), pm.LogNormal("shape", 0, 0.5)
        pm.CustomDist("time", f, shape, event * 1.0, logp=weibull_logp, observed=time / time.mean())
    return model


def main(draws: int = 500) -> None:
    X, time, event = patients(400)
    with survival(X, time, event):
        idata = pm.sample(draws, tune=draws, chains=2, random_seed=0)
        pm.compute_log_likelihood(idata, progressbar=False)
    print(pb.summary(idata))
    print(az.loo(idata))
    print("Hazard ratios, with 90% intervals")
    for column, reference in (("arm", "placebo"), ("age", 50)):
        ratios = pb.effects(
            idata, X, column, grid=5, reference=reference, compare="ratio", link=np.exp
        )
        print(ratios.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
