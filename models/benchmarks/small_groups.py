"""Many classes, or many categories, with few rows of each, beside logistic regression.

python -m models.benchmarks.small_groups [--results FOLDER]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import pbdn_pymc as pb
from models.benchmarks.records import RESULTS, Ledger


def classes(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, int]:
    """26 Gaussian classes in 10 dimensions, with 15 training rows each."""
    y = np.arange(26 * 115) % 26
    return pd.DataFrame(rng.normal(size=(26, 10))[y] + rng.normal(size=(len(y), 10))), y, 26 * 15


def categories(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray, int]:
    """One column of 200 categories, with 10 training rows each, and one number."""
    level, x = np.arange(200 * 30) % 200, rng.normal(size=200 * 30)
    y = rng.random(len(x)) < expit(1.5 * rng.normal(size=200)[level] + 0.5 * x)
    return pd.DataFrame({"shop": [f"shop {each}" for each in level], "x": x}), y, 200 * 10


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--results", type=Path, default=RESULTS, help="folder to record in")
    ledger = Ledger(options.parse_args().results / "small_groups.csv")
    warnings.simplefilter("ignore")
    for simulate in (classes, categories):
        X, y, size = simulate(np.random.default_rng(0))
        models = {
            "pbdn": (pb.PBDNClassifier(random_state=0, progressbar=False), X),
            "logistic": (LogisticRegression(max_iter=1000), pd.get_dummies(X)),
        }
        for method, (model, table) in models.items():
            if not ledger.has(case=simulate.__name__, method=method):
                p = model.fit(table[:size], y[:size]).predict_proba(table[size:])
                auc = roc_auc_score(y[size:], p[:, 1] if p.shape[1] == 2 else p, multi_class="ovr")
                loss = log_loss(y[size:], p)
                ledger.add(case=simulate.__name__, method=method, log_loss=loss, auc=auc)


if __name__ == "__main__":
    main()
