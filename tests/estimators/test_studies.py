"""A part of the benchmarks of known truths, for treatment effects and for survival."""

import numpy as np
import pandas as pd
import pytest

from models.benchmarks import cohorts, trials
from models.benchmarks.records import RESULTS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

# The limits come from the benchmarks' recorded runs, which have other seeds.
TRIALS, COHORTS = (
    pd.read_csv(RESULTS / f"{name}.csv").groupby("shape") for name in ("trials", "cohorts")
)


@pytest.mark.parametrize("shape", ["skewed spending", "small noisy arm", "ordered outcome"])
def test_the_average_effect_and_its_interval_are_right(shape):
    found, error = trials.checked(shape, seed=0), TRIALS["mean"].std()[shape]
    assert abs(found["mean"]) < 3 * error
    assert 0.7 < (found["upper"] - found["lower"]) / (3.29 * error) < 1.5


@pytest.mark.parametrize("shape", ["rising", "late entry", "whole years", "day 0"])
def test_the_curves_are_right_from_the_start(shape):
    model, found = cohorts.fitted(cohort := cohorts.simulated(shape, seed=0), seed=0)
    assert found["error"] < (COHORTS["error"].mean() + 4 * COHORTS["error"].std())[shape]
    # The deaths up to each time have about a Poisson's error, which is small early on.
    deaths = np.sum(1 - model.predict_survival(cohort.X, cohort.times), axis=0)
    seen, true = len(cohort.X) / (6 if shape == "late entry" else 1), np.sum(1 - cohort.truth, 0)
    assert (np.abs(np.sqrt(deaths) - np.sqrt(true)) < 1.5 * np.sqrt(len(cohort.X) / seen)).all()
    assert model.start_ == cohorts.SHAPES[shape].start
    assert ("Curves start at 65" in str(model.summary())) == (shape == "late entry")
