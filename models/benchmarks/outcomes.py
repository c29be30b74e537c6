"""Survival, ordered classes and amounts, beside the usual tools.

python -m models.benchmarks.outcomes DATA_FOLDER [--cases ...] [--methods ...]

"metabric" and "gbsg" need scikit-survival. They use the published split, Harrell's concordance, and
the integrated Brier score over 30 times between the 5% and 90% quantiles of the test times.
"wine_red" and "grades" (simulated) give the ranked probability score. "gamma" and "tweedie" are
simulated claims, scored by the mean deviance. Every method has its default settings, except that
a GLM has almost no penalty, boosting stops early, and the forest has 200 trees with leaves of 15.
"""

import time
import warnings
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, Split, parser, splits

SEEDS = 3
type Scores = dict[str, float]


def survival(name: str, data: Path, method: str, seed: int) -> Scores:
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.metrics import concordance_index_censored, integrated_brier_score
    from sksurv.util import Surv

    with np.load(data / "survival" / f"{name}.npz") as file:
        X, y = file["X"].astype(float), Surv.from_arrays(file["event"] > 0, file["time"])
        train, test = file["train"][0], file["test"][0]
    model = {
        "pbdn": pb.PBDNSurvival(random_state=seed),
        "cox": CoxPHSurvivalAnalysis(),
        "forest": RandomSurvivalForest(200, min_samples_leaf=15, random_state=seed),
    }[method].fit(X[train], y[train])
    times = np.linspace(*np.quantile(y["time"][test], [0.05, 0.9]), 30)
    curves = [curve(times) for curve in model.predict_survival_function(X[test])]
    risk = model.predict(X[test])
    return {
        "concordance": concordance_index_censored(y["event"][test], y["time"][test], risk)[0],
        "integrated_brier": integrated_brier_score(y, y[test], curves, times),
    }


def grades(seed: int) -> Split:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5500, 6))
    latent = 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + rng.logistic(size=len(X))
    y = np.digitize(latent, [-3, -1, 0.5, 2, 3.5])
    return Split(X[:500], y[:500], X[500:], y[500:])


def ordered(name: str, data: Path, method: str, seed: int) -> Scores:
    X, y, X_test, y_test = (
        grades(seed) if name == "grades" else next(islice(splits(data, name), seed, None))
    )
    model = pb.PBDNClassifier(ordered=method == "ordered", random_state=seed).fit(X, y.astype(int))
    gaps = model.predict_proba(X_test).cumsum(axis=1) - (y_test[:, None] <= model.classes_)
    return {"ranked_probability": np.mean(gaps[:, :-1] ** 2)}


def amounts(name: str, data: Path, method: str, seed: int) -> Scores:
    """Claim sizes, or the totals of policies. Boosting has no Tweedie loss, and takes Poisson's."""
    rng, n_rows = np.random.default_rng(seed), 23_000
    age, power = rng.uniform(18, 80, n_rows), rng.lognormal(4.5, 0.3, n_rows)
    region, years = rng.integers(5, size=n_rows), rng.uniform(0.2, 1, n_rows)
    risk = np.exp(np.exp((18 - age) / 12) * power / 90 + ((age - 50) / 45) ** 2 + 0.15 * region)
    if name == "gamma":
        y, years, exponent = rng.gamma(2, 500 * risk), np.ones(n_rows), 2.0
    else:
        y, exponent = rng.gamma(2 * rng.poisson(0.2 * years * risk), 500), 1.5
    X = pd.DataFrame({"age": age, "power": power, "region": pd.Categorical(region)})
    train, test = slice(3000), slice(3000, None)
    if method == "pbdn":
        model = pb.PBDNRegressor(name, random_state=seed)
        model.fit(X[train], y[train], exposure=years[train])
    else:
        loss = "gamma" if name == "gamma" else "poisson"
        model = HistGradientBoostingRegressor(loss=loss, early_stopping=True, random_state=seed)
        if method == "glm":
            model, X = TweedieRegressor(power=exponent, alpha=1e-6), pd.get_dummies(X, dtype=float)
            X = (X - X.mean()) / X.std()
        model.fit(X[train], (y / years)[train], sample_weight=years[train])
    rates, weights = (y / years)[test], {"sample_weight": years[test], "power": exponent}
    return {"deviance": mean_tweedie_deviance(rates, model.predict(X[test]), **weights)}


CASES: dict[str, tuple[Callable[..., Scores], dict[str, int]]] = {  # the runs of each method
    **dict.fromkeys(["metabric", "gbsg"], (survival, {"pbdn": 2 * SEEDS, "cox": 1, "forest": 1})),
    "wine_red": (ordered, {"ordered": SEEDS, "unordered": SEEDS}),
    "grades": (ordered, {"ordered": 1, "unordered": 1}),
    **dict.fromkeys(["gamma", "tweedie"], (amounts, {"pbdn": 1, "boosting": 1, "glm": 1})),
}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options.add_argument("--methods", nargs="+", help="by default, all")
    args = options.parse_args()
    warnings.simplefilter("ignore")
    for name in args.cases:
        score, runs = CASES[name]
        ledger = Ledger(args.results / f"outcomes_{score.__name__}.csv")
        for method, seed in ((each, seed) for each in runs for seed in range(runs[each])):
            if method in (args.methods or runs) and not ledger.has(
                case=name, method=method, seed=seed
            ):
                started = time.process_time()
                found = score(name, args.data, method, seed)
                ledger.add(
                    case=name,
                    method=method,
                    seed=seed,
                    **found,
                    seconds=time.process_time() - started,
                )


if __name__ == "__main__":
    main()
