"""A part of the benchmark of known truths: each shape of column once, with an awkward outcome."""

import numpy as np
import pandas as pd
import pytest

import pbdn_pymc as pb
from models.benchmarks.records import RESULTS
from models.benchmarks.truths import cases, checked

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

PAIRS = [
    ("two peaks", "plain"),
    ("heaps", "mostly zero"),
    ("pile at a minimum", "long-tailed"),
    ("rare large claims", "few-valued"),
    ("stars", "many-levelled"),
    ("pile in the middle", "with gaps"),
    ("long upper tail", "useless"),
    ("items from 1", "repeated"),
]
CASES = [case for case in cases(seed=0) if (case.outcome, case.columns) in PAIRS]

# The benchmark's recorded errors come from another seed, and from eight tables for each outcome.
ERRORS = (
    pd.read_csv(RESULTS / "truths.csv").query("likelihood == 'auto'").groupby("outcome")["error"]
)
MOST_ERROR = ERRORS.mean() + 4 * ERRORS.std()


@pytest.mark.parametrize("case", CASES, ids=lambda case: ", ".join(case[:3]))
def test_the_default_regressor_finds_the_truth(case):
    found = checked(case)
    assert abs(found["total"]) < 2
    assert found["error"] < MOST_ERROR[case.outcome]
    assert found["outcomes"] >= 0.86 and found["outcomes_fifth"] >= 0.8


def test_a_subjects_rows_are_held_out_together():
    errors = []
    for seed in (0, 1):
        rng = np.random.default_rng(seed)
        subjects, groups = rng.normal(size=(60, 6)), np.repeat(np.arange(60), 8)
        X = subjects[groups] + 0.05 * rng.normal(size=(480, 6))
        y = X[:, 0] + rng.normal(size=60)[groups] + 0.1 * rng.normal(size=480)
        model = pb.PBDNRegressor("normal", random_state=0).fit(X, y, groups=groups)
        new = rng.normal(size=(2000, 6))
        errors.append(np.sqrt(np.mean((model.predict(new) - new[:, 0]) ** 2)))
    assert np.mean(errors) < 0.58
