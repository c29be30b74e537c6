from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.datasets import make_moons

import pbdn_pymc as pb
from pbdn_pymc.estimators.base import Estimator
from pbdn_pymc.estimators.preparing import prepare
from pbdn_pymc.numerics.draws import evenly
from pbdn_pymc.numerics.rows import dense
from pbdn_pymc.numerics.weights import Weights
from pbdn_pymc.outcomes.linked import Linked
from pbdn_pymc.results.fit import Fit, Target
from pbdn_pymc.tables.inputs import Inputs

SMALL = {"n_networks": 1, "draws": 40, "tune": 40, "random_state": 0}


@dataclass
class FormulaDraws(Weights):
    """Draws whose outputs are a known function of the features and of one number for each draw."""

    formula: object
    numbers: np.ndarray
    names: tuple[str, ...]

    @property
    def count(self):
        return len(self.numbers)

    def evaluate(self, inputs, most=None):
        features = dict(zip(self.names, inputs.T, strict=True))
        outputs = self.formula(features, self.numbers[evenly(self.count, most), None])
        return np.moveaxis(np.atleast_3d(outputs), -1, 0)


class ExactInputs(Inputs):
    """Keeps float64 for a long table too, so that a formula's answers are exact."""

    def expand(self, features, dtype=None):
        return super().expand(features)


class Formula(Estimator):
    """An estimator that predicts with `FormulaDraws`."""

    def __init__(self, formula, numbers):
        self.formula, self.numbers = formula, numbers

    def fit(self, X, classes=None):
        inputs, _, rows = prepare(X, np.arange(X.shape[0]) % 2)
        inputs = ExactInputs(inputs.encoder, inputs.given_names, dense(rows.matrix).mean(axis=0))
        weights = FormulaDraws(self.formula, np.asarray(self.numbers), inputs.encoder.names)
        if classes is None:
            self.fit_ = Fit(inputs, Linked(quantity="prediction"), weights)
        else:
            self.classes_ = np.array(classes)
            family = Linked(outputs=len(classes), quantity="probability")
            self.fit_ = Fit(inputs, family, weights, Target(self.classes_))
        return self

    def predict(self, X):
        return self.fit_.response_draws(self._read(X)).mean(axis=0)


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


@pytest.fixture(scope="session")
def moons():
    """A two-layer fit on columns far from standard, with text labels and an index."""
    X, y = make_moons(200, noise=0.25, random_state=0)
    X = pd.DataFrame(X * [100, 0.01] + [5000, -3], np.arange(200) + 1000, ["income", "dose"])
    y = np.array(["no", "yes"])[y]
    return pb.PBDNClassifier(depth=2, **SMALL).fit(X, y), X, y


@pytest.fixture(scope="session")
def clinic():
    """One layer, where "ill" has two planted subtypes: young smokers, and old non-smokers."""
    rng = np.random.default_rng(0)
    group = rng.permutation(np.repeat([0, 1, 2], [450, 300, 150]))
    smokes = rng.random(900) < np.array([0.5, 0.9, 0.1])[group]
    X = pd.DataFrame(
        {
            "age": np.array([50, 25, 75])[group] + 3 * rng.normal(size=900),
            "smoker": np.where(smokes, "yes", "no"),
            "weight": rng.normal(80, 10, 900),
            "ward": rng.choice(["east", "north", "west"], 900, p=[0.15, 0.7, 0.15]),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 60, 900), "D"),
        }
    )
    y = np.where(group > 0, "ill", "well")
    return pb.PBDNClassifier(depth=1, **SMALL).fit(X, y), X, y
