"""Loss with default settings on real data frames, beside CatBoost, stochtree and a forest.

python -m models.benchmarks.real_tables DATA_FOLDER [--methods ...] [--sets ...] [--seeds ...]

DATA_FOLDER/tables has the folders binary, multiclass, regression and count. Each Parquet file in
them has a column "target". A seed shuffles the rows: the first min(1500, 2n/3) train, and the next
3,000 test. The loss is log-loss with probabilities floored at 0.001, or RMSE over the test targets'
standard deviation. A score is the geometric mean of loss over CatBoost's, each held in [0.5, 2].
DATA_FOLDER/long has longer copies of some tables, of which 10,000 rows train and the rest test.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, parser
from models.benchmarks.stochtree_peer import Stochtree
from models.benchmarks.timing import seconds

CLASSES = ("binary", "multiclass")
METHODS = ("catboost", "forest", "stochtree", "pbdn")

UNTUNED = slice(2, None, 3)
"""These tables, in the order of their paths, were left out when the defaults were chosen."""


def task_of(path: Path) -> str:
    return next(path.parents[1].glob(f"tables/*/{path.name}"), path).parent.name


def split(path: Path, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """Return X, y with classes as codes, and the training and test rows."""
    X = pd.read_parquet(path)
    y = X.pop("target")
    y = pd.factorize(y, sort=True)[0] if task_of(path) in CLASSES else y.to_numpy(float)
    rows, size = np.random.default_rng(seed).permutation(len(y)), min(1500, 2 * len(y) // 3)
    if path.parent.name == "long":
        return X, y, rows[:10_000], rows[10_000:]
    return X, y, rows[:size], rows[size : size + 3000]


def as_numbers(X: pd.DataFrame, train: np.ndarray) -> pd.DataFrame:
    numbers = pd.get_dummies(X, dtype=float).astype(float)
    return numbers.fillna(numbers.iloc[train].median()).set_axis(range(numbers.shape[1]), axis=1)


def build(method: str, task: str, X: pd.DataFrame, train: np.ndarray, seed: int) -> tuple:
    """Return the unfitted model, and the table as it needs it."""
    if method == "catboost":
        import catboost

        text = X.select_dtypes(exclude=["number", "bool"]).columns
        kind = catboost.CatBoostClassifier if task in CLASSES else catboost.CatBoostRegressor
        options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
        model = kind(border_count=64, one_hot_max_size=64, cat_features=list(text), **options)
        return model, X.assign(**X[text].astype(object).fillna("").astype(str))
    if method == "forest":
        kind = RandomForestClassifier if task in CLASSES else RandomForestRegressor
        return kind(200, random_state=seed), as_numbers(X, train)
    if method == "stochtree":
        return Stochtree(task == "binary", seed), as_numbers(X, train)
    model = pb.PBDNClassifier() if task in CLASSES else pb.PBDNRegressor()
    return model.set_params(random_state=seed, progressbar=False), X


def scores(model: Any, task: str, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    found = {"coverage": np.nan, "cost": getattr(model, "prediction_cost_", np.nan)}
    if task in CLASSES:
        p = model.predict_proba(X)[np.arange(len(y)), y]
        return {"loss": -np.log(p.clip(1e-3)).mean()} | found
    if getattr(model, "joint_", None) is not None:
        low, high = model.predict_interval(X, prob=0.9).T
        found["coverage"] = np.mean((low <= y) & (y <= high))
    return {"loss": np.sqrt(np.mean((model.predict(X) - y) ** 2)) / y.std()} | found


def report(runs: pd.DataFrame, untuned: list[str]) -> None:
    losses = runs.pivot_table("loss", ["task", "dataset", "seed"], "method")
    logs = np.log(losses.div(losses["catboost"], axis=0))
    print(np.exp(logs.groupby(["task", "dataset"]).mean()).round(3).to_string())
    logs = logs.clip(np.log(0.5), np.log(2)).assign(
        compact_over_pbdn=logs["compact"] - logs["pbdn"]
    )
    short = logs.query("task != 'long'")
    for some in (logs, short.query("dataset in @untuned", local_dict={"untuned": untuned})):
        means = some.groupby("task").mean().T.assign(all=some.query("task != 'long'").mean())
        print(np.exp(means).round(3).to_string())
    print(runs.pivot_table(["seconds", "coverage"], "method", "task").round(3).to_string())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options.add_argument("--sets", nargs="+", help="by default, all in the folder")
    options.add_argument("--seeds", nargs="+", type=int, default=[1])
    args = options.parse_args()
    ledger = Ledger(args.results / "real_tables.csv")
    warnings.simplefilter("ignore")
    paths = sorted((args.data / "tables").glob("*/*.parquet"))
    for seed in args.seeds:
        for path in [
            each
            for each in [*paths, *sorted(args.data.glob("long/*.parquet"))]
            if each.stem in (args.sets or [each.stem])
        ]:
            task, (X, y, train, test) = task_of(path), split(path, seed)
            for method in [
                each for each in args.methods if (each, task) != ("stochtree", "multiclass")
            ]:
                key = {
                    "method": method,
                    "task": path.parent.name,
                    "dataset": path.stem,
                    "seed": seed,
                }
                if not ledger.has(**key):
                    model, table = build(method, task, X, train, seed)
                    with threadpool_limits(1):
                        taken = seconds(model.fit, table.iloc[train], y[train])
                    small = {"compact": model.compact()} if method == "pbdn" else {}
                    for name, each in (small | {method: model}).items():
                        found = scores(each, task, table.iloc[test], y[test])
                        ledger.add(**key | {"method": name}, seconds=taken, **found)
    report(ledger.table(), [path.stem for path in paths[UNTUNED]])


if __name__ == "__main__":
    main()
