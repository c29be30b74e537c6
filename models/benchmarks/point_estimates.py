"""MAP and SGD on real tables beside CatBoost, and SGD on long tables beside histogram boosting.

python -m models.benchmarks.point_estimates DATA_FOLDER [--quick] [--measures ...]

"tables" reads tables/binary/*.parquet, each with a column "target", and CatBoost's log-loss on the
same split from tables/losses.csv. "long" reads ijcnn1.npz.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, Split, parser
from models.benchmarks.timing import seconds

METHODS = {"tables": ("map", "sgd"), "long": ("boosting", "sgd")}


def shuffled_split(X: pd.DataFrame, y: np.ndarray, n_train: int, n_test: int) -> Split:
    rows = np.random.default_rng(0).permutation(len(y))
    train, test = rows[:n_train], rows[n_train : n_train + n_test]
    return Split(X.take(train, axis=0), y[train], X.take(test, axis=0), y[test])


def tables(folder: Path) -> Iterator[tuple[str, Split]]:
    for path in sorted((folder / "tables" / "binary").glob("*.parquet")):
        X = pd.read_parquet(path)
        y = pd.factorize(X.pop("target"), sort=True)[0]
        yield path.stem, shuffled_split(X, y, min(1500, 2 * len(y) // 3), 3000)


def long(folder: Path) -> Iterator[tuple[str, Split]]:
    with np.load(folder / "ijcnn1.npz") as file:
        yield "ijcnn1", shuffled_split(file["X"].astype(float), file["y"], 120_000, 30_000)
    X, y = make_classification(230_000, 50, n_informative=15, flip_y=0.05, random_state=0)
    yield "simulated", shuffled_split(X, y, 200_000, 30_000)


def run(method: str, split: Split) -> dict[str, float]:
    if method == "boosting":
        model = HistGradientBoostingClassifier(random_state=0)
    else:
        model = pb.PBDNClassifier(method, random_state=0, progressbar=False)
    taken = seconds(model.fit, split.X, split.y)
    p = model.predict_proba(split.X_test)[np.arange(len(split.y_test)), split.y_test]
    constant = (np.bincount(split.y) / len(split.y))[split.y_test]
    return {
        "seconds": taken,
        "log_loss": -np.log(p.clip(1e-3)).mean(),
        "constant": -np.log(constant).mean(),
        "depth": getattr(model, "depth_", np.nan),
    }


def report(results: pd.DataFrame, folder: Path) -> None:
    for measure, table in results.groupby("measure"):
        wide = table.pivot(index="dataset", columns="method")
        if measure == "long":
            times = wide["seconds"]["sgd"] / wide["seconds"]["boosting"]
            print(wide[["log_loss", "seconds"]].assign(times=times).round(4))
        else:
            peer = pd.read_csv(folder / "tables" / "losses.csv", index_col="dataset")["catboost"]
            ratios = wide["log_loss"].div(peer[wide.index], axis=0)
            ratios.loc["score"] = np.exp(np.log(ratios.clip(0.5, 2)).mean())
            print(f"Log-loss over CatBoost's\n{ratios.round(3)}")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--measures", nargs="+", choices=METHODS, default=list(METHODS))
    options.add_argument("--quick", action="store_true", help="the first data set of each measure")
    args = options.parse_args()
    ledger = Ledger(args.results / "point_estimates.csv")
    warnings.simplefilter("ignore")
    pb.PBDNClassifier("map", depth=1).fit(*pb.two_spirals(200, 0))  # imports and compiles
    for measure in args.measures:
        for name, split in {"tables": tables, "long": long}[measure](args.data):
            for method in METHODS[measure]:
                if not ledger.has(dataset=name, method=method):
                    with threadpool_limits(1):
                        ledger.add(
                            measure=measure, dataset=name, method=method, **run(method, split)
                        )
            if args.quick:
                break
    report(ledger.table(), args.data)


if __name__ == "__main__":
    main()
