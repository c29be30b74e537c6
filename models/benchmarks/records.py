"""Benchmark data in, results out: one CSV row a run, so that a benchmark can resume."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results"
SMALL_SETS = ("banana", "breast_cancer", "titanic", "waveform", "german", "image")
SETS = (*SMALL_SETS, "ijcnn1", "a9a")


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def splits(folder: Path, name: str) -> Iterator[Split]:
    """Yield the published splits of a data set."""
    with np.load(folder / f"{name}.npz") as file:
        X, y, trains, tests = file["X"].astype(float), file["y"], file["train"], file["test"]
    for train, test in zip(trains, tests, strict=True):
        yield Split(X[train], y[train], X[test], y[test])


def present(folder: Path, names: Iterable[str]) -> Iterator[str]:
    """Yield the data sets that the folder holds, and name the others."""
    for name in names:
        if (folder / f"{name}.npz").exists():
            yield name
        else:
            print(f"{name}.npz is not in the data folder: skipped")


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the options that every benchmark takes."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="folder of .npz data sets")
    result.add_argument("--results", type=Path, default=RESULTS, help="folder to record in")
    return result


class Ledger:
    """A CSV file that grows by a row as each run ends."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def table(self) -> pd.DataFrame:
        return pd.read_csv(self.path) if self.path.exists() else pd.DataFrame()

    def has(self, **key: Any) -> bool:
        table = self.table()
        return not table.empty and bool((table[list(key)] == pd.Series(key)).all(axis=1).any())

    def add(self, **row: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        header = not self.path.exists()
        pd.DataFrame([row]).to_csv(
            self.path, mode="a", header=header, index=False, float_format="%.5g"
        )
        print({k: round(v, 4) if isinstance(v, float) else v for k, v in row.items()}, flush=True)
