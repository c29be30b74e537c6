"""An iSHM inside a larger model, on the diabetes study that scikit-learn ships.

python models/hierarchical.py

The outcome is a whole-number score of how far the disease progressed in a year. An iSHM turns the
clinical measurements into a rate, and each group of one sex and decade of age multiplies it by a
factor of its own. `pm.sample` keeps Gibbs for the iSHM, and gives the other variables to NUTS.
"""

import pandas as pd
import pymc as pm
from sklearn.datasets import load_diabetes

import pbdn_pymc as pb


def hierarchical(X: pd.DataFrame, group: pd.Series, y: pd.Series) -> pm.Model:
    """Declare negative binomial outcomes with an effect for each group."""
    codes, names = pd.factorize(group, sort=True)
    with pm.Model(coords={"group": names}) as model:
        rate = pb.ishm("course", X)
        spread, unit = pm.HalfNormal("spread", 0.5), pm.Normal("unit", dims="group")
        effect = pm.Deterministic("effect", spread * unit, dims="group")
        mean = rate * pm.math.exp(effect[codes])
        pm.NegativeBinomial("y", mu=mean, alpha=pm.Gamma("alpha", 2, 0.1), observed=y)
    return model


def main(draws: int = 1000) -> None:
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    sex, decade = X.pop("sex").astype(int), X.pop("age").clip(20).astype(int) // 10 * 10
    with hierarchical(X, "sex " + sex.astype(str) + ", " + decade.astype(str) + "s", y):
        idata = pm.sample(draws, tune=draws, chains=2, random_seed=0)
    print(pb.summary(idata))


if __name__ == "__main__":
    main()
