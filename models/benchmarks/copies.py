"""Test log-loss when the training rows are repeated, beside the fit to single rows.

python -m models.benchmarks.copies DATA_FOLDER [--quick] [--methods ...]

"exact" repeats every row five times, and "uneven" from one to nine times, as a join would.
"noisy" makes five copies, each moved by a tenth of a standard deviation, and passes `groups`.
"unrelated" passes `groups` that put together five rows which have nothing in common.
"""

import time
import warnings
from itertools import islice
from typing import Any

import numpy as np
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import Ledger, Split, parser, present, splits

SETS = ("breast_cancer", "banana", "waveform")
METHODS = {"pbdn": pb.PBDNClassifier, "anr": pb.ANRClassifier}
CASES = ("single", "exact", "uneven", "noisy", "unrelated")
NOISE = 0.1


def arguments(case: str, split: Split, rng: np.random.Generator) -> dict[str, Any]:
    """Return the arguments of `fit`."""
    n_rows = len(split.y)
    copies = {"exact": 5, "noisy": 5, "uneven": rng.integers(1, 10, n_rows)}.get(case, 1)
    rows = np.arange(n_rows).repeat(copies)
    X = split.X[rows]
    if case == "noisy":
        X = X + NOISE * X.std(axis=0) * rng.normal(size=X.shape)
    groups = {"noisy": rows, "unrelated": rng.permutation(n_rows) // 5}.get(case)
    return {"X": X, "y": split.y[rows], "groups": groups}


def run(name: str, index: int, split: Split, method: str, ledger: Ledger) -> None:
    for case in CASES:
        key = {"method": method, "dataset": name, "split": index, "case": case}
        if ledger.has(**key):
            continue
        started = time.process_time()
        model = METHODS[method](random_state=index, progressbar=False)
        model.fit(**arguments(case, split, np.random.default_rng(index)))
        seconds = time.process_time() - started
        loss = log_loss(split.y_test, model.predict_proba(split.X_test))
        ledger.add(**key, log_loss=loss, seconds=seconds)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options.add_argument("--quick", action="store_true", help="one split of the first set")
    args = options.parse_args()
    ledger = Ledger(args.results / "copies.csv")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in present(args.data, SETS[:1] if args.quick else SETS):
            for index, split in enumerate(islice(splits(args.data, name), 1 if args.quick else 2)):
                for method in args.methods:
                    run(name, index, split, method, ledger)
    losses = ledger.table().pivot_table("log_loss", ["method", "dataset"], "case")
    print(losses.div(losses["single"], axis="index")[list(CASES[1:])].round(3))


if __name__ == "__main__":
    main()
