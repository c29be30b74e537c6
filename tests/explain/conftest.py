import numpy as np
import pandas as pd
import pytest
from pbdn_pymc.estimators.explaining import Explaining
from pbdn_pymc.estimators.inputs import TableEstimator
from scipy.special import expit, softmax

from pbdn_pymc.numerics.rows import dense


class Formula(Explaining, TableEstimator):
    """An estimator whose draws are a known function of the features and of a number a draw."""

    def __init__(self, formula, numbers):
        self.formula, self.numbers = formula, numbers

    def fit(self, X, classes=None):
        self.average_ = dense(self._training(X, np.arange(X.shape[0]) % 2).matrix).mean(axis=0)
        if classes is not None:
            self.classes_ = np.array(classes)
        return self

    def predict(self, X):
        return self._response_draws(self._read(X)).mean(axis=0)

    def _average_row(self):
        return self.average_

    def _response_draws(self, matrix, most=None):
        count = len(self.numbers)
        kept = np.linspace(0, count - 1, min(most or count, count)).round().astype(int)
        features = dict(zip(self.encoder_.names, dense(matrix).T, strict=True))
        return np.atleast_3d(self.formula(features, np.asarray(self.numbers)[kept, None]))


@pytest.fixture(scope="session")
def formula():
    return Formula


@pytest.fixture(scope="session")
def people():
    """Whole numbers, text, dates as text, a flag, gaps and an identifier, under an index."""
    rng, n = np.random.default_rng(0), 200
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D")
    X = pd.DataFrame(
        {
            "name": [f"person {i}" for i in range(n)],
            "age": rng.integers(20, 80, n),
            "town": rng.choice(["Hull", "Leeds", "York"], n),
            "seen": days.strftime("%Y-%m-%d"),
            "smokes": rng.random(n) < 0.3,
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.normal(30, 5, n)),
            "noise": rng.normal(size=n),
        },
        index=np.arange(n) + 1000,
    )
    return X.assign(town=X["town"].mask(rng.random(n) < 0.1))


def score(x, slope):
    steady = 2 * x["town=York"] + x["smokes"] + (x["seen"] - 18400) / 200 + x["income is missing"]
    return slope * (x["age"] - 50) / 10 + steady + (slope - 1) * x["noise"] / 5


SLOPES = np.linspace(0.5, 1.5, 21)


@pytest.fixture(scope="session")
def linear(people):
    """A regressor in which a decade of age adds 0.5 to 1.5, and noise adds nothing on average."""
    with pytest.warns(UserWarning, match="left out"):
        return Formula(score, SLOPES).fit(people)


@pytest.fixture(scope="session")
def binary(people):
    def both(x, slope):
        return expit(score(x, slope)[..., None] * [-1, 1])

    with pytest.warns(UserWarning, match="left out"):
        return Formula(both, SLOPES).fit(people, ["no", "yes"])


@pytest.fixture(scope="session")
def three(people):
    def each(x, slope):
        return softmax(score(x, slope)[..., None] * [-1, 0, 1] + [0, 1, -1], axis=-1)

    with pytest.warns(UserWarning, match="left out"):
        return Formula(each, SLOPES).fit(people, ["low", "middle", "high"])
