"""The time that explanations take, their error, and the stability of subtypes across seeds.

    python -m models.benchmarks.explaining DATA

DATA holds german.npz, titanic.npz, raw/titanic.csv and tables/binary/saheart.parquet.
"""

import warnings
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, parser, splits
from models.benchmarks.timing import seconds

SEEDS = range(4)


def mixed_table(n_rows: int = 1500) -> tuple[pd.DataFrame, np.ndarray]:
    """Return 30 columns, of which 5 are text, 1 is dates and 2 have gaps, and a score of 7."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 24))).add_prefix("number ")
    for index in range(5):
        X[f"text {index}"] = rng.choice(list("abcd"), n_rows)
    X["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D")
    x = X.iloc[:, :6].to_numpy().T
    score = 1.5 * x[0] + x[1] * x[2] + np.abs(x[3]) - x[4] + 0.5 * x[5] + (X["text 0"] == "a") - 1
    X.iloc[::20, [4, 7]] = np.nan
    return X, score.to_numpy()


def time_explanations(ledger: Ledger) -> None:
    """Record the processor time of each explanation on 1,500 rows of 30 columns."""
    (X, score), rng = mixed_table(), np.random.default_rng(1)
    targets = {
        pb.PBDNClassifier: rng.random(len(X)) < expit(score),
        pb.PBDNRegressor: score + 0.5 * rng.normal(size=len(X)),
        pb.ANRRegressor: score + 0.5 * rng.normal(size=len(X)),
    }
    for kind, y in targets.items():
        if not ledger.has(model=kind.__name__):
            model = kind(random_state=0).fit(X, y)
            ledger.add(model=kind.__name__, **times_of(model, X, y), **errors_of(model, X))


def times_of(model: Any, X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    pb.plots.importance(model, X.head(2))  # loads kernels and fonts
    jobs = {
        "effects": lambda: model.effects(X, "number 0"),
        "map": lambda: model.effects(X, ("number 1", "number 2")),
        "importance": lambda: model.importance(X),
        "contributions": lambda: model.contributions(X),
        "waterfall": lambda: pb.plots.waterfall(model, X).figure.canvas.draw(),
        "report": lambda: pb.plots.report(model, X, y),
    }
    return {f"{name}_seconds": seconds(job) for name, job in jobs.items()}


def errors_of(model: Any, X: pd.DataFrame) -> dict[str, float]:
    """Compare contributions with those of 300 orders, and noise columns with the others."""
    default, precise = (model.contributions(X.head(20), orders=n).iloc[:, :-1] for n in (None, 300))
    importance = model.importance(X)["mean"]
    signal = [*X.columns[:6], "text 0"]
    return {
        "shapley_relative_error": (default - precise).abs().sum(axis=None)
        / precise.abs().sum(axis=None),
        "weakest_signal": importance[signal].min() / importance.max(),
        "strongest_noise": importance.drop(signal).max() / importance.max(),
    }


def planted(n_rows: int = 900) -> tuple[np.ndarray, np.ndarray]:
    """Return 8 features and each row's group. Groups 1 to 3 each have their own high feature."""
    rng = np.random.default_rng(0)
    group, X = rng.choice(4, n_rows, p=[0.55, 0.2, 0.15, 0.1]), rng.normal(size=(n_rows, 8))
    X[np.arange(n_rows), group] += 3.5 * (group > 0)
    return X, group


def subtype_sets(folder: Path) -> Iterator[tuple[str, Any, np.ndarray, np.ndarray | None]]:
    """Yield each set's name, rows, labels and, if they are known, its true groups."""
    X, group = planted()
    yield "planted", X, (group > 0).astype(int), group
    heart = pd.read_parquet(folder / "tables" / "binary" / "saheart.parquet")
    yield "saheart", heart.drop(columns="target"), heart["target"].to_numpy(), None
    passengers = pd.read_csv(folder / "raw" / "titanic.csv")
    yield (
        "titanic.csv",
        passengers.drop(columns="Survived"),
        passengers["Survived"].to_numpy(),
        None,
    )
    for name in ("german", "titanic"):
        split = next(splits(folder, name))
        yield name, np.vstack([split.X, split.X_test]), np.append(split.y, split.y_test), None
    yield "titanic, 150 rows", split.X, split.y, None


def agreement(members: list[np.ndarray]) -> np.ndarray:
    return np.array([adjusted_rand_score(*pair) for pair in combinations(members, 2)])


def measure_subtypes(ledger: Ledger, folder: Path, quick: bool) -> None:
    """Record the adjusted Rand index between seeds of each class's subtypes, merged and not."""
    for name, X, y, truth in list(subtype_sets(folder))[: 2 if quick else None]:
        if ledger.has(data=name):
            continue
        models = [
            pb.PBDNClassifier(random_state=s).fit(X, y) for s in SEEDS[: 2 if quick else None]
        ]
        for label in models[0].classes_:
            rows = y == label
            merged, apart = (
                [m.explain(X[rows], merge=merge)[label].to_numpy().argmax(axis=1) for m in models]
                for merge in (True, False)
            )
            found = (
                [np.nan] if truth is None else [adjusted_rand_score(truth[rows], m) for m in merged]
            )
            ledger.add(
                data=name,
                label=label,
                subtypes=" ".join(str(len(m.subtypes().loc[label])) for m in models),
                mean_ari=agreement(merged).mean(),
                least_ari=agreement(merged).min(),
                unmerged_mean_ari=agreement(apart).mean(),
                least_ari_with_truth=min(found),
            )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--quick", action="store_true", help="two sets, two seeds, and no times")
    arguments = options.parse_args()
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")
    measure_subtypes(Ledger(arguments.results / "subtypes.csv"), arguments.data, arguments.quick)
    if not arguments.quick:
        time_explanations(Ledger(arguments.results / "explaining.csv"))


if __name__ == "__main__":
    main()
