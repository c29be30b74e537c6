"""Monotone fits, beside free ones and monotone histogram boosting.

python -m models.benchmarks.monotone DATA_FOLDER [--cases ...] [--methods ...] [--seeds ...]

The tables, their splits and the loss are those of real_tables.py. "simulated" has a monotone truth
and 100 noisy training rows, and is scored against that truth. Boosting has its default settings.
Seconds are processor time for the fit, after a brief one that loads the compiled code.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.real_tables import scores, split
from models.benchmarks.records import Ledger, parser
from models.benchmarks.timing import seconds

METHODS = ("monotone", "free", "boosting")
CASES = {
    "diamonds": ("regression", {"carat": 1}),
    "Computers": ("regression", {"speed": 1, "hd": 1, "ram": 1, "screen": 1}),
    "Carseats": ("regression", {"Price": -1, "CompPrice": 1, "Advertising": 1}),
    "HMDA": ("binary", {"pirat": 1, "lvrat": 1, "chist": 1}),  # the chance of a refusal
    "credit_data": ("binary", {"Seniority": 1, "Income": 1, "Amount": -1}),  # of a good loan
    "simulated": ("regression", {"x0": 1, "x1": 1, "x2": -1}),
}


def rows(data: Path, name: str, seed: int) -> tuple[pd.DataFrame, np.ndarray, Any, Any]:
    """Return X, y, and the training and test rows."""
    if name != "simulated":
        X, y, train, test = split(data / "tables" / CASES[name][0] / f"{name}.parquet", seed)
        return X.astype(dict.fromkeys(X.select_dtypes("str"), "category")), y, train, test
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(6, 3100))
    y = np.tanh(2 * x[0]) + np.maximum(x[1], 0) * (1 + (x[3] > 0)) / 2 - 0.4 * x[2] + 0.5 * x[4]
    y[:100] += rng.normal(size=100)
    return pd.DataFrame(x.T).add_prefix("x"), y, slice(100), slice(100, None)


def build(method: str, name: str, seed: int) -> Any:
    task, signs = CASES[name]
    options = {"monotonic_cst": None if method == "free" else signs, "random_state": seed}
    if method == "boosting":
        kind = HistGradientBoostingClassifier if task == "binary" else HistGradientBoostingRegressor
        return kind(**options)
    return (pb.PBDNClassifier if task == "binary" else pb.PBDNRegressor)(
        progressbar=False, **options
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options.add_argument("--seeds", nargs="+", type=int, default=[1])
    args = options.parse_args()
    ledger = Ledger(args.results / "monotone.csv")
    warnings.simplefilter("ignore")
    for seed in args.seeds:
        for name in args.cases:
            X, y, train, test = rows(args.data, name, seed)
            for method in args.methods:
                if not ledger.has(case=name, method=method, seed=seed):
                    model = build(method, name, seed)
                    with threadpool_limits(1):
                        if method != "boosting":
                            clone(model).set_params(draws=1, tune=1).fit(X.iloc[train], y[train])
                        taken = seconds(model.fit, X.iloc[train], y[train])
                        loss = scores(model, CASES[name][0], X.iloc[test], y[test])["loss"]
                    ledger.add(case=name, method=method, seed=seed, loss=loss, seconds=taken)
    print(ledger.table().pivot_table(["loss", "seconds"], "case", "method").round(3).to_string())


if __name__ == "__main__":
    main()
