"""Error, log-loss, calibration, fit time and prediction cost on the eight sets, beside peers.

python -m models.benchmarks.accuracy DATA_FOLDER [--quick] [--methods ...] [--sets ...]
"""

import warnings
from itertools import islice
from typing import Any

import numpy as np
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.peers import peers, prediction_cost
from models.benchmarks.records import SETS, SMALL_SETS, Ledger, Split, parser, splits
from models.benchmarks.timing import seconds

OURS = {
    "gibbs": lambda: pb.PBDNClassifier(),
    "map": lambda: pb.PBDNClassifier(inference="map"),
    "sgd": lambda: pb.PBDNClassifier(inference="sgd"),
    "paper_gibbs": lambda: pb.PBDNClassifier.paper(),
    "paper_sgd": lambda: pb.PBDNClassifier.paper(inference="sgd"),
}


def split_count(method: str, name: str) -> int | None:
    """Return how many splits a method runs on: all (None), or fewer where it is slow."""
    if method == "bart":
        return 3 if name in SMALL_SETS else 1
    return 0 if method == "paper_gibbs" and name not in SMALL_SETS else None


def calibration_error(y: np.ndarray, p: np.ndarray) -> float:
    """Return the row-weighted gap between frequency and mean probability in ten equal bins."""
    gaps = np.bincount(np.minimum((p * 10).astype(int), 9), weights=y - p)
    return float(np.abs(gaps).sum() / len(y))


def scores(method: str, model: Any, split: Split) -> dict[str, float]:
    p = model.predict_proba(split.X_test)[:, 1]
    return {
        "error": 100 * np.mean((p > 0.5) != split.y_test),
        "log_loss": log_loss(split.y_test, p.clip(1e-6, 1 - 1e-6)),
        "calibration": calibration_error(split.y_test, p),
        "cost": prediction_cost(method, model, split.X_test),
        "depth": getattr(model, "depth_", np.nan),
    }


def build(method: str, seed: int) -> Any:
    if method in OURS:
        return OURS[method]().set_params(random_state=seed, progressbar=False)
    return peers(seed)[method]


def run(method: str, name: str, index: int, split: Split, ledger: Ledger) -> None:
    model = build(method, index)
    taken = seconds(model.fit, split.X, split.y)
    fitted = {"compact": model.compact()} if method == "gibbs" else {}
    for label, each in (fitted | {method: model}).items():
        ledger.add(
            method=label, dataset=name, split=index, seconds=taken, **scores(label, each, split)
        )


def main() -> None:
    methods = [*OURS, *peers(0)]
    options = parser(__doc__)
    options.add_argument("--methods", nargs="+", choices=methods, default=methods)
    options.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options.add_argument("--quick", action="store_true", help="the first split of the small sets")
    options.add_argument("--splits", type=int, help="at most this many of each set")
    args = options.parse_args()
    ledger = Ledger(args.results / "accuracy.csv")
    warnings.simplefilter("ignore")
    for method in args.methods:
        warm = False
        for name in [each for each in args.sets if each in SMALL_SETS or not args.quick]:
            count = 1 if args.quick else split_count(method, name)
            wanted = islice(splits(args.data, name), count)
            for index, split in enumerate(islice(wanted, args.splits)):
                if ledger.has(method=method, dataset=name, split=index):
                    continue
                with threadpool_limits(1):
                    if not warm:  # keeps imports and compilation out of the fit times
                        build(method, 0).fit(split.X[:60], split.y[:60])
                        warm = True
                    run(method, name, index, split, ledger)


if __name__ == "__main__":
    main()
