"""Time `pbdn predict`, and saving and loading, beside their peers in the same run.

python -m models.benchmarks.command_line [--quick]

A command's time is the processor time of its process, and the best of several tries.
"""

import argparse
import resource
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import pbdn_pymc as pb
from models.benchmarks.records import RESULTS, Ledger
from models.benchmarks.timing import seconds

IMPORTS = "import pandas, sklearn"
SCRIPT = """
import sys, joblib, pandas
found = joblib.load(sys.argv[1]).predict_proba(pandas.read_csv(sys.argv[2]))
pandas.DataFrame(found).to_csv(sys.stdout, index=False)
"""


def table(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return 20 columns of numbers and one of categories, and a quantity that depends on them."""
    rng = np.random.default_rng(n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 20)).round(5)).add_prefix("x")
    y = X["x0"] * X["x1"] + X["x2"] + rng.normal(0, 0.3, n_rows)
    return X.assign(kind=rng.choice(list("abcde"), n_rows)), y.to_numpy()


def command_seconds(*words: Any) -> float:
    def clock() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    run = partial(subprocess.run, check=True, capture_output=True)
    return seconds(run, [sys.executable, *words], clock=clock)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, help="folder to record in")
    parser.add_argument("--quick", action="store_true", help="two models, one try, fewer rows")
    args = parser.parse_args()
    ledger, tries = Ledger(args.results / "command_line.csv"), 1 if args.quick else 3
    warnings.simplefilter("ignore")

    def compare(task: str, model: str, peer: str, ours: Callable, theirs: Callable) -> None:
        if not ledger.has(task=task, model=model):
            own, other = np.min([(ours(), theirs()) for _ in range(tries)], axis=0)
            times = {"seconds": own, "peer_seconds": other, "ratio": own / other}
            ledger.add(task=task, model=model, peer=peer, **times)

    X, y = table(500)
    default = pb.PBDNClassifier(random_state=0).fit(X, y > 0)
    models = {"classifier": default, "compact": default.compact()}
    if not args.quick:
        models["regressor"] = pb.PBDNRegressor(random_state=0).fit(X, y)
        models["anr"] = pb.ANRRegressor(epochs=50, random_state=0).fit(X, y)
    encoding = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    pipeline = make_pipeline(encoding, LogisticRegression()).fit(X, y > 0)

    with TemporaryDirectory() as folder:
        saved, pickled, rows = (Path(folder, name) for name in ("m.nc", "m.joblib", "rows.csv"))
        predict = partial(command_seconds, "-m", "pbdn_pymc.cli", "predict", saved, rows)
        table(5)[0].to_csv(rows, index=False)
        for name, model in models.items():
            save = partial(seconds, pb.save, model, saved)
            dump = partial(seconds, joblib.dump, model, pickled)
            save(), dump()
            compare("save", name, "joblib", save, dump)
            load = partial(seconds, pb.load, saved)
            compare("load", name, "joblib", load, partial(seconds, joblib.load, pickled))
            imports = partial(command_seconds, "-c", IMPORTS)
            compare("pbdn predict, 5 rows", name, IMPORTS, predict, imports)
        n_rows = 10_000 if args.quick else 100_000
        table(n_rows)[0].to_csv(rows, index=False)
        pb.save(models["compact"], saved)
        joblib.dump(pipeline, pickled)
        script = partial(command_seconds, "-c", SCRIPT, pickled, rows)
        compare(f"pbdn predict, {n_rows} rows", "compact", "logistic script", predict, script)


if __name__ == "__main__":
    main()
