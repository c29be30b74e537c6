"""How often 90% intervals hold the true probability, on data simulated from known ones.

python -m models.benchmarks.coverage [--quick] [--repeats 5] [--truths ...] [--results FOLDER]
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.records import RESULTS, Ledger

ROWS, TEST_ROWS = 400, 1000
FITS = {"default": {}, "unrefined": {"refine": False}}


def machine(X: np.ndarray, rng: np.random.Generator, hyperplanes: int) -> np.ndarray:
    """An iSHM whose hyperplanes point in random directions."""
    slopes = rng.normal(size=(X.shape[1], hyperplanes))
    slopes *= 3 / np.linalg.norm(slopes, axis=0)
    return -np.expm1(-np.logaddexp(0, X @ slopes - 3).sum(axis=1))


def logistic(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return expit(X @ rng.normal(size=X.shape[1]))


def ring(X: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return expit(1.5 * (X**2).sum(axis=1) - 2.5)


def saddle(X: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return expit(2 * X[:, 0] * X[:, 1])


def wave(X: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return expit(2 * X[:, 1] + 2 * np.sin(2 * X[:, 0]))


def three_classes(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return softmax(X @ rng.normal(size=(X.shape[1], 3)), axis=1)


# Each truth: its features, and its probabilities. The first three are iSHMs, and the rest are not.
TRUTHS: dict[str, tuple[int, Callable[[np.ndarray, np.random.Generator], np.ndarray]]] = {
    "logistic": (5, logistic),
    "two_hyperplanes": (2, lambda X, rng: machine(X, rng, 2)),
    "four_hyperplanes": (5, lambda X, rng: machine(X, rng, 4)),
    "ring": (2, ring),
    "saddle": (2, saddle),
    "wave": (2, wave),
    "three_classes": (3, three_classes),
}


def simulate(name: str, repeat: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return standard normal X, labels, and the true probabilities (rows, classes)."""
    rng = np.random.default_rng([list(TRUTHS).index(name), repeat])
    n_features, truth = TRUTHS[name]
    X = rng.normal(size=(ROWS + TEST_ROWS, n_features))
    p = truth(X, rng)
    p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
    return X, rng.multinomial(1, p).argmax(axis=1), p


def run(name: str, repeat: int, ledger: Ledger) -> None:
    X, y, p = simulate(name, repeat)
    for fit, options in FITS.items():
        if ledger.has(truth=name, repeat=repeat, fit=fit):
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model = pb.PBDNClassifier(progressbar=False, random_state=repeat, **options)
            model.fit(X[:ROWS], y[:ROWS])
        low, high = np.moveaxis(model.predict_interval(X[ROWS:], prob=0.9), -1, 0)
        covered = (low <= p[ROWS:]) & (p[ROWS:] <= high)
        ledger.add(
            truth=name,
            repeat=repeat,
            fit=fit,
            layers=model.depth_,
            coverage=covered.mean(),
            width=np.mean(high - low),
            warned=any(issubclass(each.category, ConvergenceWarning) for each in caught),
        )


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--repeats", type=int, default=5, help="data sets for each truth")
    options.add_argument("--truths", nargs="+", choices=TRUTHS, default=list(TRUTHS))
    options.add_argument("--results", type=Path, default=RESULTS, help="folder to record in")
    options.add_argument("--quick", action="store_true", help="one data set for each truth")
    args = options.parse_args()
    ledger = Ledger(args.results / "coverage.csv")
    with threadpool_limits(1):
        for repeat in range(1 if args.quick else args.repeats):
            for name in args.truths:
                run(name, repeat, ledger)
    runs = ledger.table().groupby(["truth", "fit"], sort=False)
    table = runs.agg(
        coverage=("coverage", "mean"), error=("coverage", "sem"), width=("width", "mean")
    )
    print(table.round(3).to_string())
    print(table["coverage"].groupby("fit", sort=False).mean().round(3).to_string())
    print(f"{ledger.table()['warned'].sum()} of {len(ledger.table())} fits gave a warning.")


if __name__ == "__main__":
    main()
