"""The regressor on simulated tables whose truth is known: shapes of outcome by shapes of column.

python -m models.benchmarks.truths [--outcomes ...] [--columns ...] [--seeds ...]

Each table has a special column x, which raises a signal, and three ordinary ones. An outcome is
drawn from that signal. The cases take turns at no option, sample weights and a constraint on x.
Every fit gets the same checks:

total          The predicted less the observed total of the training rows, in standard errors.
error          The root mean squared error against the true mean, over that mean's spread.
outcomes       The share of new outcomes inside their 90% intervals.
means          The share of true means inside their 90% intervals.
*_fifth        The lowest such share among the fifths of the prediction.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import RESULTS, Ledger
from models.benchmarks.timing import seconds

type Rng = np.random.Generator

ROWS, NEW_ROWS = 1000, 4000
VISITS, SUBJECT_SPREAD = 5, 0.5
OPTIONS = ("none", "weights", "constraint")


def _heaped(amounts: np.ndarray, rng: Rng) -> np.ndarray:
    usual = np.array([5, 10, 15, 25, 50, 100])
    nearest = usual[np.abs(np.log(amounts[:, None] / usual)).argmin(axis=1)]
    return np.where(rng.random(len(amounts)) < 0.7, nearest, amounts.round(2))


def _gifts(s: np.ndarray, x: Any, rng: Rng) -> np.ndarray:
    return (rng.random(len(s)) < expit(s - 0.5)) * _heaped(rng.lognormal(2.7 + s / 4, 0.7), rng)


def _mostly_zero(s: np.ndarray, x: Any, rng: Rng) -> np.ndarray:
    change = rng.normal(s)
    return np.sign(change) * np.maximum(np.abs(change) - 1.2, 0)


def _claims(s: np.ndarray, x: Any, rng: Rng) -> np.ndarray:
    return (rng.random(len(s)) < expit(0.8 * s - 2.8)) * rng.lognormal(7 + 0 * s, 1.0)


OUTCOMES: dict[str, Callable[[np.ndarray, Any, Rng], np.ndarray]] = {
    "normal": lambda s, x, rng: rng.normal(s, 0.7),
    "pile at 0": lambda s, x, rng: 40 * rng.normal(s, 0.8).clip(0),
    "pile at a minimum": lambda s, x, rng: np.maximum(rng.lognormal(2 + s / 2, 0.5), 7.5),
    "pile at a cap": lambda s, x, rng: np.minimum(rng.normal(85 + 12 * s, 10), 100),
    "pile in the middle": _mostly_zero,
    "heaps": _gifts,
    "stars": lambda s, x, rng: rng.normal(4.8 + s, 1.3).round().clip(1, 5),
    "items from 1": lambda s, x, rng: 1.0 + rng.poisson(rng.gamma(2, np.exp(0.6 * s - 1.2))),
    "long upper tail": lambda s, x, rng: rng.lognormal(0.6 * s, 0.8),
    "long lower tail": lambda s, x, rng: s - rng.lognormal(0 * s, 0.8),
    "two long tails": lambda s, x, rng: s + 0.6 * rng.standard_t(3, len(s)),
    "shares": lambda s, x, rng: rng.beta(3 * expit(s), 3 * expit(-s)),
    "rare large claims": _claims,
    "two peaks": lambda s, x, rng: rng.normal(s / 2, 0.3) + rng.choice([-2, 2], len(s)),
    "growing noise": lambda s, x, rng: rng.normal(s, 0.7 * np.exp(0.6 * x)),
    "no noise": lambda s, x, rng: 50 + 10 * s,
}
"""Each takes the signal and x's part in it, of spread about 1. Its mean reads only the first."""


def _mostly_zero_column(n: int, rng: Rng) -> tuple[Any, np.ndarray]:
    days = (rng.random(n) < 0.2) * np.ceil(rng.lognormal(2.5, 1.2, n))
    return days, 2.5 * np.minimum(days, 5) / 5 - 0.5


def _with_gaps(n: int, rng: Rng) -> tuple[Any, np.ndarray]:
    x, gaps = rng.normal(size=n), rng.random(n) < 0.25
    return np.where(gaps, np.nan, x), np.where(gaps, 0.5, x)


def _levels(n: int, rng: Rng) -> tuple[Any, np.ndarray]:
    codes = rng.integers(40, size=n)
    return pd.Categorical.from_codes(codes, [f"L{k}" for k in range(40)], True), codes / 12 - 1.6


COLUMNS: dict[str, Callable[[int, Rng], tuple[Any, np.ndarray]]] = {
    "plain": lambda n, rng: (x := rng.normal(size=n), x),
    "mostly zero": _mostly_zero_column,
    "long-tailed": lambda n, rng: (x := rng.lognormal(0, 1.5, n), np.log(x) / 1.5),
    "few-valued": lambda n, rng: (x := rng.integers(4, size=n), np.take([-1.5, 0, 0.3, 1.2], x)),
    "many-levelled": _levels,
    "with gaps": _with_gaps,
    "useless": lambda n, rng: (x := rng.normal(size=n), x),
    "repeated": lambda n, rng: (x := rng.normal(size=n), x),
}
"""Each gives the cells of x and its part in the signal. "useless" adds 20 columns of noise, and in
"repeated" each subject has several similar rows, a hidden effect and a group."""


class Case(NamedTuple):
    outcome: str
    columns: str
    option: str
    seed: int


class Table(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    mean: np.ndarray
    groups: np.ndarray


def cases(seed: int) -> Iterator[Case]:
    """Yield every outcome with every shape of column. Three seeds give each pair every option."""
    for row, outcome in enumerate(OUTCOMES):
        for place, columns in enumerate(COLUMNS):
            yield Case(outcome, columns, OPTIONS[(row + place + seed) % len(OPTIONS)], seed)


def simulated(case: Case, n: int, rng: Rng) -> Table:
    repeats = case.columns == "repeated"
    groups = np.arange(n) // (VISITS if repeats else 1)
    cells, part = (each[groups] for each in COLUMNS[case.columns](n, rng))
    a = rng.normal(size=n)[groups] + 0.05 * repeats * rng.normal(size=n)
    b, kind = rng.uniform(-2, 2, n)[groups], rng.choice(["u", "v", "w"], n)[groups]
    X = pd.DataFrame({"x": cells, "a": a, "b": b, "kind": kind})
    if case.columns == "useless":
        X = X.join(pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("noise_"))
    signal = 0.7 * part + 0.6 * (np.abs(b) - 1) + np.tanh(a) * np.where(kind == "u", 1.2, 0.4)

    outcome = OUTCOMES[case.outcome]
    hidden = SUBJECT_SPREAD * (repeats and case.outcome != "no noise")
    y = outcome(signal + hidden * rng.normal(size=n)[groups], part, rng)
    # The true mean is simulated on a grid of signals, with the same random numbers at each.
    grid, others = np.linspace(signal.min(), signal.max(), 40), rng.normal(0, hidden, 100_000)
    means = [outcome(s + others, 0.0, np.random.default_rng(0)).mean() for s in grid]
    return Table(X, y, np.interp(signal, grid, means), groups)


def checked(case: Case, likelihood: str = "auto") -> dict[str, Any]:
    """Fit one case, and return its checks."""
    places = list(OUTCOMES).index(case.outcome), list(COLUMNS).index(case.columns)
    rng = np.random.default_rng([case.seed, *places])
    (X, y, _, groups), new = simulated(case, ROWS, rng), simulated(case, NEW_ROWS, rng)
    weights = rng.lognormal(0, 0.5, ROWS) if case.option == "weights" else np.ones(ROWS)
    model = pb.PBDNRegressor(likelihood, random_state=case.seed, progressbar=False)
    model.set_params(monotonic_cst={"x": 1} if case.option == "constraint" else None)
    taken = seconds(model.fit, X, y, weights, groups if case.columns == "repeated" else None)

    misses, predicted = np.bincount(groups, weights * (model.predict(X) - y)), model.predict(new.X)
    found = {
        "fitted": model.likelihood_,
        "seconds": taken,
        "total": misses.sum() / (misses.std() * np.sqrt(len(misses))),
        "error": np.sqrt(np.mean((predicted - new.mean) ** 2)) / new.mean.std(),
    }
    fifths = pd.qcut(predicted.argsort().argsort(), 5, labels=False)
    for kind, truth in (("outcome", new.y), ("mean", new.mean)):
        low, high = model.predict_interval(new.X, kind=kind).T
        inside = pd.Series((low <= truth) & (truth <= high))
        found |= {f"{kind}s": inside.mean(), f"{kind}s_fifth": inside.groupby(fifths).mean().min()}
    return found


def report(runs: pd.DataFrame) -> None:
    """Print each shape's figures: means over its cases, and then the worst single case."""
    runs = runs.set_index(list(Case._fields))
    normal = runs.query("likelihood == 'normal'")["error"]
    for likelihood, some in runs.query("likelihood != 'normal'").groupby("likelihood"):
        some = some.assign(ratio=np.log(some["error"] / normal.reindex(some.index)))
        some = some.assign(flexible=some["fitted"] == "flexible", size=some["total"].abs())
        shown = ["flexible", "total", "error", "ratio", "outcomes", "outcomes_fifth"]
        for by in ("outcome", "columns", "option"):
            shapes = some.groupby(by, sort=False)
            table = shapes[[*shown, "means", "means_fifth", "seconds"]].mean()
            table = table.assign(
                ratio=np.exp(table["ratio"]),
                worst_total=shapes["size"].max(),
                worst_ratio=np.exp(shapes["ratio"].max()),
                worst_outcomes=shapes["outcomes"].min(),
                worst_fifth=shapes["outcomes_fifth"].min(),
            )
            print(likelihood, table.round(2).to_string(), sep="\n")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--results", type=Path, default=RESULTS, help="folder to record in")
    options.add_argument("--likelihoods", nargs="+", default=["auto", "normal"])
    options.add_argument("--outcomes", nargs="+", choices=OUTCOMES, default=OUTCOMES)
    options.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    options.add_argument("--seeds", nargs="+", type=int, default=[2])
    args = options.parse_args()
    ledger = Ledger(args.results / "truths.csv")
    warnings.simplefilter("ignore")
    for case in (case for seed in args.seeds for case in cases(seed)):
        for likelihood in args.likelihoods:
            key = case._asdict() | {"likelihood": likelihood}
            wanted = case.outcome in args.outcomes and case.columns in args.columns
            if wanted and not ledger.has(**key):
                # The normal likelihood is the yardstick, even where it would be refused.
                with (
                    threadpool_limits(1),
                    patch("pbdn_pymc.estimators.fitting.check_not_collapsed"),
                ):
                    ledger.add(**key, **checked(case, likelihood))
    report(ledger.table())


if __name__ == "__main__":
    main()
