"""Treatment effects, beside stochtree's Bayesian causal forest (BCF).

python -m models.benchmarks.causal DATA_FOLDER [--cases ...] [--methods ...] [--sets N]

"ihdp" (25 sets) and "acic2016" (5) are in DATA_FOLDER/causal. They are fitted on the training rows,
and scored on the test rows by the RMSE of each row's effect and the coverage of its 90% interval.
"confounded" (40 sets) has 400 simulated rows, 20 columns, poor overlap and an effect of 0.5.
It is scored by the error of the average effect, whose mean is the bias, and by its coverage.
BCF has 10 grow-from-root, 100 burn-in and 300 kept iterations. Each method fits its own propensity.
Seconds are processor time for the fit, after a small fit that loads the compiled code.
"""

import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, parser

SETS = {"ihdp": 25, "acic2016": 5, "confounded": 40}


class Study(NamedTuple):
    X: pd.DataFrame
    treatment: np.ndarray
    y: np.ndarray
    X_test: pd.DataFrame
    effect: np.ndarray  # of the test rows


def published(folder: Path, name: str, number: int) -> Study:
    with np.load(folder / f"{name}.npz") as file:
        X = pd.DataFrame(file["X"]) if "X" in file else pd.read_parquet(folder / f"{name}.parquet")
        y, effect, train, test = (file[key][number] for key in ("y", "effect", "train", "test"))
        treatment = np.broadcast_to(file["treatment"], file["y"].shape)[number]
    X = X.rename(columns=str).astype(dict.fromkeys(X.select_dtypes("str"), "category"))
    return Study(X.iloc[train], treatment[train], y[train], X.iloc[test], effect[test])


def simulated(number: int) -> Study:
    rng = np.random.default_rng(number)
    X = pd.DataFrame(rng.normal(size=(400, 20))).add_prefix("x")
    score = X.to_numpy().sum(axis=1) / np.sqrt(20)
    treatment = rng.binomial(1, expit(2.5 * score))
    return Study(X, treatment, rng.normal(0.5 * treatment - score), X, np.full(400, 0.5))


def pbdn(study: Study, seed: int) -> tuple[np.ndarray, float]:
    """Return draws (draws, test rows) of the effect, and the seconds of the fit."""
    model, started = pb.PBDNCausal(random_state=seed, progressbar=False), time.process_time()
    model.fit(study.X, study.y, treatment=study.treatment)
    taken = time.process_time() - started
    return model.effect_draws(study.X_test).to_numpy().reshape(-1, len(study.X_test)), taken


def bcf(study: Study, seed: int) -> tuple[np.ndarray, float]:
    from stochtree import BCFModel

    X, X_test = (np.array(pd.get_dummies(each), dtype=float) for each in (study.X, study.X_test))
    options: dict[str, Any] = {"num_gfr": 10, "num_burnin": 100, "num_mcmc": 300}
    options["general_params"] = {"random_seed": seed, "num_threads": 1}
    model, started = BCFModel(), time.process_time()
    model.sample(X, study.treatment.astype(float), study.y, **options)
    taken = time.process_time() - started
    return model.predict(X_test, np.ones(len(X_test)), terms="cate").T, taken


METHODS = {"pbdn": pbdn, "bcf": bcf}


def scores(draws: np.ndarray, truth: np.ndarray, average: bool) -> dict[str, float]:
    if average:
        draws, truth = draws.mean(axis=1, keepdims=True), truth.mean(keepdims=True)
    errors, (low, high) = draws.mean(axis=0) - truth, np.quantile(draws, [0.05, 0.95], axis=0)
    covered = np.mean((low <= truth) & (truth <= high))
    return {"rmse": np.sqrt(np.mean(errors**2)), "bias": errors.mean(), "coverage": covered}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=SETS, default=list(SETS))
    options.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    options.add_argument("--sets", type=int, default=40, help="the most sets of each case")
    args = options.parse_args()
    ledger, folder = Ledger(args.results / "causal.csv"), args.data / "causal"
    warnings.simplefilter("ignore")
    if "pbdn" in args.methods:
        pbdn(simulated(0), 0)
    for name in args.cases:
        for number in range(min(SETS[name], args.sets)):
            made_up = name == "confounded"
            study = simulated(number) if made_up else published(folder, name, number)
            for method in args.methods:
                key = {"case": name, "method": method, "set": number + 1}
                if not ledger.has(**key):
                    draws, taken = METHODS[method](study, number)
                    ledger.add(**key, **scores(draws, study.effect, made_up), seconds=taken)
    print(ledger.table().drop(columns="set").groupby(["case", "method"]).mean().round(3))


if __name__ == "__main__":
    main()
