"""The model of `pb.PBDNCausal` for a yes-or-no treatment, written with `pb.pbdn`.

python models/causal.py

The patients are simulated. The frail are treated more often and fare worse, so a plain comparison
hides the effect, which is 1 on average and larger for the young. One output of the network is the
outcome to expect, and the other is how the effect varies. The treatment is centred on its
propensity, so that what the prior shrinks from the first output is not credited to the treatment.
"""

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import pbdn_pymc as pb


def patients(n_rows: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return a frame, whether each patient was treated, and the outcome."""
    rng = np.random.default_rng(0)
    age, frailty = rng.uniform(30, 80, n_rows), rng.normal(size=n_rows)
    treated = rng.binomial(1, expit(1.5 * frailty))
    y = rng.normal(treated * (1 + (55 - age) / 40) - frailty, 0.7)
    return pd.DataFrame({"age": age, "frailty": frailty}), treated, y


def causal(X: pd.DataFrame, treated: np.ndarray, propensity: np.ndarray, y: np.ndarray) -> pm.Model:
    """Declare the model. The average effect has a weak prior, and the variation is shrunk."""
    with pm.Model() as model:
        g = pb.pbdn("g", X.assign(propensity=propensity), outputs=2, intercept=False)
        level, constant = pm.Normal("level"), pm.Normal("constant", sigma=3)
        effect = pm.Deterministic("effect", y.std() * (constant + g[:, 1]))
        mean = y.mean() + y.std() * (level + g[:, 0]) + effect * (treated - propensity)
        pm.Normal("y", mean, pm.HalfNormal("sigma", y.std()), observed=y)
    return model


def main(draws: int = 500) -> None:
    X, treated, y = patients(400)
    propensity = pb.PBDNClassifier(depth=1, random_state=0).fit(X, treated).predict_proba(X)[:, 1]
    with causal(X, treated, propensity, y):
        idata = pm.sample(draws, tune=draws, chains=2, random_seed=0)
    effects = idata.posterior["effect"].to_numpy().reshape(-1, len(X))
    print(f"plain difference: {y[treated == 1].mean() - y[treated == 0].mean():.2f}")
    for name, rows in {"all": X["age"] > 0, "young": X["age"] < 55, "old": X["age"] >= 55}.items():
        average = effects[:, rows].mean(axis=1)
        low, high = np.quantile(average, [0.05, 0.95])
        print(f"effect on {name}: {average.mean():.2f} (90% interval {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
