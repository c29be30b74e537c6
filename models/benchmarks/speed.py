"""Time and memory: each row of the results holds a figure and what it is compared with.

python -m models.benchmarks.speed DATA_FOLDER [--measures ...]

Times are CPU seconds on one thread, except in "million" and "cores", which need an idle machine.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import dump, load
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import pbdn_pymc as pb
from models.benchmarks.accuracy import build
from models.benchmarks.records import Ledger, parser, splits
from models.benchmarks.timing import seconds

type Rows = Iterator[tuple[str, float, str, float]]
"""The case, its figure, what it is compared with, and that figure."""

COLD_START = """
from time import process_time as now
import pbdn_pymc as pb
model, data = pb.PBDNClassifier(random_state=0, progressbar=False), pb.two_spirals(200, 0)
pb.Gibbs
print(now())
for _ in range(2):
    started = now()
    model.fit(*data)
    print(now() - started)
"""


def best(job: Callable[..., Any], *arguments: Any, repeats: int = 4) -> float:
    """Return the least of a few timings, after a call that loads whatever the job needs."""
    job(*arguments)
    return min(seconds(job, *arguments) for _ in range(repeats))


def peak_megabytes(job: Callable[..., Any], *arguments: Any) -> float:
    """Return the most that NumPy, numba and Python hold at once, beyond what they held before."""
    tracemalloc.start()
    job(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def simulated(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Return rows whose label is 1 beyond any of three hyperplanes, with noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    return X, X[:, :3].max(axis=1) + 0.2 * rng.standard_normal(n_rows) > 0.8


def sweeps(X: np.ndarray, y: np.ndarray, warm_up: int, count: int) -> tuple[float, float]:
    """Return the seconds of one sweep after warm-up, and the mean active hyperplanes."""
    model = pb.ishm_model((X - X.mean(axis=0)) / X.std(axis=0), y)
    step, point = pb.Gibbs(model=model, sweeps=warm_up, rng=0), model.initial_point()
    point, _ = step.step(point)
    step.stop_tuning()
    step.sweeps, active, started = 10, [], time.process_time()
    for _ in range(count // 10):
        point, (stats,) = step.step(point)
        active.append(stats["active_hyperplanes"])
    return (time.process_time() - started) / count, float(np.mean(active))


def sweep(data: Path) -> Rows:
    gamma = partial(np.random.default_rng(0).standard_gamma, 0.5, 10**5)
    for name in ("banana", "waveform", "german", "image", "ijcnn1"):
        split = next(splits(data, name))
        each, active = sweeps(split.X, split.y, 200, 10**6 // len(split.y) // 10 * 10)
        variate = sum(seconds(gamma) for _ in range(50)) / 50 / 10**5
        yield name, 1e9 * each / active / len(split.y), "gamma variate, ns", 1e9 * variate


def leapfrog_seconds(X: np.ndarray, y: np.ndarray) -> float:
    """Return the time of one gradient in `NetworkStep`, with all that the step does round it."""
    model, leapfrogs = pb.pbdn_model(X, y, likelihood="bernoulli"), 128 if len(y) < 10**4 else 32
    step, point = (
        pb.NetworkStep(model=model, leapfrogs=leapfrogs, trajectories=1, rng=0),
        model.initial_point(),
    )
    step.tunings[0].step = 1e-4  # so that no trajectory is cut short
    step.stop_tuning()
    return best(step.step, point) / leapfrogs


def gradient(data: Path) -> Rows:
    for name, n_rows in (("waveform", 400), ("ijcnn1", 15_000)):
        split = next(splits(data, name))
        X, y = split.X_test[:n_rows], split.y_test[:n_rows]
        X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
        rng, size = np.random.default_rng(0), X.shape[1] + 1
        nodes = rng.standard_normal((size + 48, n_rows), np.float32)
        shapes = ((32, size), (16, size + 32), (1, size + 48))
        weights = [0.1 * rng.standard_normal(shape, np.float32) for shape in shapes]
        alone = best(products_and_softplus, weights, nodes, size, repeats=50)
        yield f"{n_rows} rows", leapfrog_seconds(X, y), "NumPy's products and softplus", alone


def products_and_softplus(weights: list[np.ndarray], nodes: np.ndarray, features: int) -> None:
    for matrix in weights:
        margins = matrix @ nodes[: matrix.shape[1]]
        if len(matrix) > 1:
            np.log(1 + np.exp(margins))
        margins @ nodes[: matrix.shape[1]].T
        matrix[:, features:].T @ margins


def rows(data: Path) -> Rows:
    many, few = simulated(50_000, 10), simulated(5_000, 10)
    (slow, wide), (quick, narrow) = sweeps(*many, 300, 200), sweeps(*few, 300, 2000)
    yield "sweep, 50,000 rows", slow, "5,000", quick
    yield "active hyperplanes, 50,000 rows", wide, "5,000", narrow
    yield "leapfrog, 50,000 rows", leapfrog_seconds(*many), "5,000", leapfrog_seconds(*few)


def sgd(data: Path) -> Rows:
    X, y = simulated(1_000_000, 50)
    fit = build("sgd", 0).fit
    fit(X[:100], y[:100])
    few = X[:100_000], y[:100_000]
    yield "seconds, 1,000,000 rows", seconds(fit, X, y), "100,000", seconds(fit, *few)
    yield "megabytes, 1,000,000 rows", peak_megabytes(fit, X, y), "the data", X.nbytes / 1e6


def million(data: Path) -> Rows:
    """The default fit on all the cores, in elapsed time."""
    X, y = simulated(1_020_000, 50)
    model, times, (train, test) = build("gibbs", 0), [], (slice(10**6), slice(10**6, None))
    model.fit(X[:100], y[:100])

    def fit() -> None:
        times.append(seconds(model.fit, X[train], y[train], clock=time.perf_counter))

    with threadpool_limits(os.cpu_count()):
        yield "megabytes, 1,000,000 rows", peak_megabytes(fit), "the data", X[train].nbytes / 1e6
    boosting = build("boosting", 0)
    yield "seconds", times[0], "boosting", seconds(boosting.fit, X[train], y[train])
    ours, theirs = (log_loss(y[test], each.predict_proba(X[test])) for each in (model, boosting))
    yield "log-loss", ours, "boosting", theirs


def long(data: Path) -> Rows:
    with np.load(data / "ijcnn1.npz") as file:
        X, y = file["X"].astype(float), file["y"]
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [120_000])
    models = build("gibbs", 0), build("boosting", 0)
    models[0].fit(X[train[:100]], y[train[:100]])
    ours, theirs = (seconds(model.fit, X[train], y[train]) for model in models)
    yield "fit, 120,000 rows", ours, "boosting", theirs
    ours, theirs = (log_loss(y[test], model.predict_proba(X[test])) for model in models)
    yield "log-loss", ours, "boosting", theirs


def prediction(data: Path) -> Rows:
    """Every model reads the same frame, the peers through a scikit-learn encoder."""
    for name in ("credit_data", "OJ"):
        X = pd.read_parquet(data / "tables" / "binary" / f"{name}.parquet")[:1500]
        y, many = X.pop("target"), X.sample(100_000, replace=True, random_state=0)
        encoder = make_column_transformer(
            (SimpleImputer(), make_column_selector(dtype_include="number")),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        logistic, forest = (
            make_pipeline(clone(encoder), build(each, 0)).fit(X, y)
            for each in ("logistic", "forest")
        )
        model = build("gibbs", 0).fit(X, y)
        calls = {
            "compact": (model.compact().predict_proba, "logistic", logistic),
            "predict_proba": (model.predict_proba, "forest", forest),
            "predict_interval": (model.predict_interval, "forest", forest),
        }
        for (call, (ours, label, peer)), table in product(calls.items(), (X[:1], many)):
            case = f"{name}, {call}, {len(table):,} rows"
            yield (
                case,
                best(ours, table, repeats=2),
                label,
                best(peer.predict_proba, table, repeats=2),
            )
        with tempfile.TemporaryDirectory() as folder:
            mine, theirs = Path(folder, "model.nc"), Path(folder, "forest.joblib")
            yield f"{name}, save", best(pb.save, model, mine), "forest", best(dump, forest, theirs)
            yield f"{name}, load", best(pb.load, mine), "forest", best(load, theirs)


def cores(data: Path) -> Rows:
    X, y, *_ = next(splits(data, "image"))
    elapsed = {}
    for n_jobs in (2, 1):
        model = build("gibbs", 0).set_params(n_jobs=n_jobs)
        model.fit(X[:60], y[:60])  # starts the workers
        elapsed[n_jobs] = min(seconds(model.fit, X, y, clock=time.perf_counter) for _ in range(2))
    yield "image, n_jobs=2", elapsed[2], "n_jobs=1", elapsed[1]


def cold_start(data: Path) -> Rows:
    with tempfile.TemporaryDirectory() as cache:
        caches = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        command = [sys.executable, "-W", "ignore", "-c", COLD_START]
        cold, cached = (
            subprocess.check_output(command, env=os.environ | caches).split() for _ in range(2)
        )
    for case, first, second in zip(("import", "fit", "next fit"), cold, cached, strict=True):
        yield case, float(first), "cached on disk", float(second)


MEASURES = {
    each.__name__: each
    for each in (sweep, gradient, rows, sgd, long, million, prediction, cores, cold_start)
}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    args = options.parse_args()
    ledger = Ledger(args.results / "speed.csv")
    warnings.simplefilter("ignore")
    for name in [each for each in args.measures if not ledger.has(measure=each)]:
        with threadpool_limits(1):
            found = list(MEASURES[name](args.data))
        for case, value, against, other in found:
            ledger.add(
                measure=name,
                case=case,
                value=value,
                against=against,
                other=other,
                ratio=value / other,
            )


if __name__ == "__main__":
    main()
