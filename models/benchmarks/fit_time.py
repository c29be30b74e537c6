"""The time of a default fit, beside that of another release, in one run.

python -m models.benchmarks.fit_time DATA_FOLDER --other FOLDER [--quick] [--sets ...]

FOLDER holds the other release's pbdn_pymc, as `git archive` unpacks it. Each release fits in its
own process, and they take turns on each data set.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from models.benchmarks.records import SETS, Ledger, parser, splits
from models.benchmarks.timing import seconds

TABLES = {
    "binary": ("OJ", "credit_data", "mlc_churn", "wdbc"),
    "multiclass": ("Chile", "hpc_data", "penbased", "texture"),
}
FOLDERS = {name: task for task, names in TABLES.items() for name in names}
QUICK = ("breast_cancer", "OJ", "Chile")


def training_rows(folder: Path, name: str) -> tuple:
    if name in SETS:
        return next(splits(folder, name))[:2]
    table = pd.read_parquet(folder / "tables" / FOLDERS[name] / f"{name}.parquet")
    order = np.random.default_rng(0).permutation(len(table))
    table = table.iloc[order[: min(1500, 2 * len(table) // 3)]]
    return table.drop(columns="target"), table["target"]


def start(release: Path) -> None:
    """Import a release in this process, and let it compile."""
    sys.path.insert(0, str(release))
    warnings.simplefilter("ignore")
    fit_seconds(np.arange(60.0).reshape(30, 2), np.arange(30) > 12)


def fit_seconds(X: np.ndarray, y: np.ndarray) -> float:
    import pbdn_pymc as pb

    with threadpool_limits(1):
        return seconds(pb.PBDNClassifier(progressbar=False, random_state=0).fit, X, y)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--other", type=Path, required=True, help="folder of the other release")
    options.add_argument("--sets", nargs="+", choices=[*SETS, *FOLDERS], default=[*FOLDERS, *SETS])
    options.add_argument("--quick", action="store_true", help="three small sets")
    args = options.parse_args()
    ledger = Ledger(args.results / "fit_time.csv")
    this, other = (
        ProcessPoolExecutor(1, get_context("spawn"), start, (release,))
        for release in (Path(__file__).parents[2], args.other.resolve())
    )
    with this, other:
        for name in QUICK if args.quick else args.sets:
            if not ledger.has(dataset=name):
                X, y = training_rows(args.data, name)
                now, before = (pool.submit(fit_seconds, X, y).result() for pool in (this, other))
                shape = {"rows": len(y), "classes": len(set(y))}
                ledger.add(dataset=name, **shape, seconds=now, other=before, ratio=now / before)


if __name__ == "__main__":
    main()
