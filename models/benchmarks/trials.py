"""The average effect of a treatment in simulated studies whose truth is known.

python -m models.benchmarks.trials [--shapes ...] [--trials N] [--first SEED]

Each study has 400 rows and three columns, and the model is not told the propensity. All are
randomised except "confounded". The truth is the mean of the rows' own effects. For each shape:

bias       The mean error, over the errors' standard deviation.
coverage   The share of the 90% intervals that hold the truth.
ratio      The root mean squared error, over that of the difference in means.
"""

import argparse
import warnings
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import RESULTS, Ledger
from models.benchmarks.timing import seconds

type Rng = np.random.Generator

ROWS = 400


class Study(NamedTuple):
    treatment: Any
    y: Any
    effect: Any  # of each row, or of all
    compared: tuple = (True, False)


def _skewed(s: np.ndarray, rng: Rng) -> Study:
    z, usual = rng.random(ROWS) < 0.5, 50 * np.exp(0.3 * s)
    return Study(z, usual * (1 + z / 2) * rng.lognormal(0, 0.8, ROWS), usual / 2 * np.exp(0.32))


def _responders(s: np.ndarray, rng: Rng) -> Study:
    z = rng.random(ROWS) < 0.5
    return Study(z, rng.normal(s) + 10 * z * (rng.random(ROWS) < 0.1), 1.0)


def _small_noisy_arm(s: np.ndarray, rng: Rng) -> Study:
    z = rng.random(ROWS) < 0.15
    return Study(z, rng.normal(s + z / 2, 1 + 1.5 * z), 0.5)


def _mostly_zero_dose(s: np.ndarray, rng: Rng) -> Study:
    dose = (rng.random(ROWS) < 0.2) * rng.choice([5, 10, 15, 20, 25, 30, 50], ROWS)
    y = rng.normal(s + 1.5 * (dose > 0) + np.log1p(dose) / 3)
    return Study(np.array([*map(Decimal, dose.tolist())]), y, 1.5 + np.log(21) / 3, (20, 0))


def _ordered_outcome(s: np.ndarray, rng: Rng) -> Study:
    z = rng.random(ROWS) < 0.5
    codes = 1 * (rng.random(ROWS) < expit(s - 1 + z))
    y = pd.Series(pd.Categorical.from_codes(codes, ["low", "high"], ordered=True))
    return Study(z, y, expit(s) - expit(s - 1))


def _no_effect(s: np.ndarray, rng: Rng) -> Study:
    spends = rng.random(ROWS) < expit(s - 0.5)
    return Study(rng.random(ROWS) < 0.5, spends * rng.gamma(2, 20, ROWS).round(), 0.0)


def _confounded(s: np.ndarray, rng: Rng) -> Study:
    z = rng.random(ROWS) < expit(s)
    return Study(z, rng.normal(s + z * (1 + s / 2)), 1 + s / 2)


SHAPES: dict[str, Callable[[np.ndarray, Rng], Study]] = {
    "skewed spending": _skewed,
    "a tenth respond": _responders,
    "small noisy arm": _small_noisy_arm,
    "dose mostly 0": _mostly_zero_dose,
    "ordered outcome": _ordered_outcome,
    "no effect": _no_effect,
    "confounded": _confounded,
}
"""Each takes the signal that the columns give, of spread about 1."""


def checked(shape: str, seed: int) -> dict[str, float]:
    """Fit one study. Return the errors of the estimate, its interval and the raw difference."""
    rng = np.random.default_rng([seed, list(SHAPES).index(shape)])
    a, b, kind = rng.normal(size=ROWS), rng.uniform(-2, 2, ROWS), rng.choice(["u", "v"], ROWS)
    X = pd.DataFrame({"a": a, "b": b, "kind": kind})
    z, y, effect, (treated, control) = SHAPES[shape](0.8 * a + np.abs(b) - 1, rng)
    model = pb.PBDNCausal(random_state=seed, progressbar=False)
    taken = seconds(model.fit, X, y, z)
    found = model.average_effect(X, treatment=treated, control=control).iloc[0]
    y = y.cat.codes if isinstance(y, pd.Series) else y
    found["difference"] = y[z == treated].mean() - y[z == control].mean()
    return dict(found - np.mean(effect)) | {"seconds": taken}


def report(runs: pd.DataFrame) -> None:
    def summary(some: pd.DataFrame) -> pd.Series:
        return pd.Series(
            {
                "trials": len(some),
                "bias": some["mean"].mean() / some["mean"].std(),
                "coverage": np.mean((some["lower"] <= 0) & (some["upper"] >= 0)),
                "ratio": np.linalg.norm(some["mean"]) / np.linalg.norm(some["difference"]),
                "seconds": some["seconds"].mean(),
            }
        )

    print(runs.groupby("shape", sort=False).apply(summary).round(2).to_string())


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--results", type=Path, default=RESULTS, help="folder to record in")
    options.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    options.add_argument("--trials", type=int, default=100)
    options.add_argument("--first", type=int, default=100, help="the first trial's seed")
    args = options.parse_args()
    ledger = Ledger(args.results / "trials.csv")
    warnings.simplefilter("ignore")
    for seed in range(args.first, args.first + args.trials):
        for shape in args.shapes:
            if not ledger.has(shape=shape, seed=seed):
                with threadpool_limits(1):
                    ledger.add(shape=shape, seed=seed, **checked(shape, seed))
    report(ledger.table())


if __name__ == "__main__":
    main()
