"""Accuracy with default settings on tables as they come, beside histogram boosting.

python -m models.benchmarks.tables DATA_FOLDER [--sets ...]

The folder holds raw/penguins.csv, raw/titanic.csv, vehicle.npz and segment.npz. Each is scored by
stratified 5-fold cross-validation.
"""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, parser
from pbdn_pymc.tables.roles import ColumnWarning

TARGETS = {"penguins": "species", "titanic": "Survived"}
SETS = (*TARGETS, "vehicle", "segment")
IDENTIFIERS = ["PassengerId", "Name", "Ticket", "Cabin"]


def read(folder: Path, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    if name in TARGETS:
        table = pd.read_csv(folder / "raw" / f"{name}.csv")
        return table.drop(columns=TARGETS[name]), table[TARGETS[name]].to_numpy()
    with np.load(folder / f"{name}.npz") as file:
        return pd.DataFrame(file["X"]).add_prefix("x"), file["y"]


def build(method: str, columns: pd.Index, seed: int) -> Any:
    """Our classifier gets the table as it is. Boosting gets it tidied, as its user would."""
    if method == "pbdn":
        return pb.PBDNClassifier(random_state=seed, progressbar=False)
    text = make_column_selector(dtype_exclude="number")
    useful = make_column_transformer(
        ("drop", columns.intersection(IDENTIFIERS)),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    indicators = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text), remainder="passthrough"
    )
    return make_pipeline(useful, indicators, HistGradientBoostingClassifier(random_state=seed))


def run(folder: Path, name: str, ledger: Ledger) -> None:
    X, y = read(folder, name)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    for fold, (train, test) in enumerate(folds):
        for method in ("boosting", "pbdn"):
            if ledger.has(method=method, dataset=name, fold=fold):
                continue
            started = time.process_time()
            model = build(method, X.columns, fold).fit(X.iloc[train], y[train])
            ledger.add(
                method=method,
                dataset=name,
                fold=fold,
                seconds=time.process_time() - started,
                accuracy=100 * model.score(X.iloc[test], y[test]),
                log_loss=log_loss(y[test], model.predict_proba(X.iloc[test])),
            )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    args = options.parse_args()
    ledger = Ledger(args.results / "tables.csv")
    warnings.simplefilter("ignore", ColumnWarning)
    with threadpool_limits(1):
        for name in args.sets:
            run(args.data, name, ledger)
    accuracy = ledger.table().pivot_table("accuracy", index="dataset", columns="method")
    print(accuracy.assign(difference=accuracy["pbdn"] - accuracy["boosting"]).round(1))


if __name__ == "__main__":
    main()
