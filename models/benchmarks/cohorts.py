"""Survival curves and hazard ratios in simulated cohorts whose truth is known.

python -m models.benchmarks.cohorts [--shapes ...] [--cohorts N] [--first SEED]

Each cohort has 600 subjects and three columns. Hazards are proportional, and a drug multiplies them
by 0.6. Curves are checked at 19 even times over the follow-up, and at three early ones.

in_band    The share of times at which the mean curve is inside Kaplan-Meier's 95% band.
covered    The share of the true curves of 200 subjects inside their 90% bands.
error      The mean absolute error of those curves.
from_cox   The log hazard ratio of the drug less Cox's, in Cox's standard errors.

Kaplan-Meier's estimate, with its log-log band, and Cox's, with Efron's ties, are statsmodels'.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import RESULTS, Ledger
from models.benchmarks.timing import seconds

SUBJECTS, CHECKED_SUBJECTS = 600, 200
SHARES = np.array([0.005, 0.01, 0.025, *np.arange(1, 20) / 20])


class Shape(NamedTuple):
    cumulative: Callable[[np.ndarray], np.ndarray]  # the baseline's cumulative hazard
    end: float  # of the follow-up
    start: float = 0.0  # subjects enter over the first half of the time from here, if it is not 0
    dropout: float = 0.5  # its cumulative hazard over the follow-up
    in_years: bool = False


SHAPES = {
    "rising": Shape(lambda t: (t / 7) ** 4, 10),
    "falling": Shape(lambda t: (t / 7) ** 0.4, 10),
    "bathtub": Shape(lambda t: 0.3 * -np.expm1(-3 * t) + (t / 9) ** 6, 10),
    "late entry": Shape(lambda t: np.exp((t - 85) / 9), 95, start=65),
    "whole years": Shape(lambda t: t / 4, 8, in_years=True),
    "day 0": Shape(lambda t: 0.2 + t / 300, 365),
    "heavy censoring": Shape(lambda t: (t / 25) ** 1.5, 10, dropout=2.0),
}


class Cohort(NamedTuple):
    X: pd.DataFrame  # of all who were alive at the start, of whom some die before they enter
    y: pd.DataFrame  # of those who entered
    times: np.ndarray
    truth: np.ndarray  # (subjects, times)


def simulated(name: str, seed: int) -> Cohort:
    cumulative, end, start, dropout, in_years = SHAPES[name]
    rng, n = np.random.default_rng([seed, list(SHAPES).index(name)]), SUBJECTS
    X = pd.DataFrame({"drug": rng.choice(["no", "yes"], n), "score": rng.normal(size=n)})
    X["useless"] = rng.normal(size=n)
    ratio = np.where(X["drug"] == "yes", 0.6, 1) * np.exp(0.5 * X["score"].to_numpy())
    before = cumulative(np.array(start)) if start else 0.0
    grid = start + (end - start) * np.linspace(0, 1, 20_001) ** 3
    life = np.interp(rng.exponential(size=n) / ratio, cumulative(grid) - before, grid, right=np.inf)
    entry = start + bool(start) * rng.uniform(-0.1, 0.5, n).clip(0) * (end - start)
    leaves = np.minimum(entry + rng.exponential((end - start) / dropout, n), end)
    times = start + (end - start) * SHARES
    if in_years:
        life, leaves, times = np.ceil(life), np.ceil(leaves), np.arange(1.0, end + 1)
    y = pd.DataFrame({"time": np.minimum(life, leaves), "event": life <= leaves, "entry": entry})
    truth = np.exp(-np.outer(ratio, cumulative(times) - before))
    return Cohort(X, y[life >= entry], times, truth)


def fitted(cohort: Cohort, seed: int) -> tuple[pb.PBDNSurvival, dict[str, float]]:
    """Fit one cohort. Return the model, and its checks against the truth."""
    X, y, times, truth = cohort
    model = pb.PBDNSurvival(random_state=seed, progressbar=False)
    taken = seconds(model.fit, X.loc[y.index], y)
    X, truth = X[:CHECKED_SUBJECTS], truth[:CHECKED_SUBJECTS]
    low, high = np.moveaxis(model.predict_interval(X, times), -1, 0)
    return model, {
        "covered": np.mean((low <= truth) & (truth <= high)),
        "error": np.abs(model.predict_survival(X, times) - truth).mean(),
        "seconds": taken,
    }


def beside_textbook(model: pb.PBDNSurvival, cohort: Cohort) -> dict[str, Any]:
    from statsmodels.duration.api import PHReg, SurvfuncRight

    X, y, times, _ = cohort
    seen, entry = X.loc[y.index], y["entry"].to_numpy() if y["entry"].any() else None
    km = SurvfuncRight(y["time"].to_numpy(), y["event"].to_numpy(), entry)
    # Before the first event, Kaplan-Meier's band has no width.
    places = np.searchsorted(km.surv_times, times, "right") - 1
    curve = model.predict_survival(X, times[places >= 0]).mean(axis=0)
    at, error = km.surv_prob[places[places >= 0]], km.surv_prob_se[places[places >= 0]]
    in_band = np.abs(np.log(np.log(curve) / np.log(at))) <= 1.96 * error / -(at * np.log(at))

    columns = seen.assign(drug=seen["drug"] == "yes").astype(float).to_numpy()
    cox = PHReg(y["time"].to_numpy(), columns, y["event"].to_numpy(), entry, ties="efron").fit()
    ours = np.log(model.hazard_ratio(seen, "drug", reference="no")["mean"].item())
    return {"in_band": in_band.mean(), "from_cox": (ours - cox.params[0]) / cox.bse[0]}


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--results", type=Path, default=RESULTS, help="folder to record in")
    options.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    options.add_argument("--cohorts", type=int, default=15)
    options.add_argument("--first", type=int, default=200, help="the first cohort's seed")
    args = options.parse_args()
    ledger = Ledger(args.results / "cohorts.csv")
    warnings.simplefilter("ignore")
    for seed in range(args.first, args.first + args.cohorts):
        for shape in args.shapes:
            if not ledger.has(shape=shape, seed=seed):
                with threadpool_limits(1):
                    model, found = fitted(cohort := simulated(shape, seed), seed)
                ledger.add(shape=shape, seed=seed, **found, **beside_textbook(model, cohort))
    runs = ledger.table().drop(columns="seed")
    runs["distance_from_cox"] = runs["from_cox"].abs()
    print(runs.groupby("shape", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
