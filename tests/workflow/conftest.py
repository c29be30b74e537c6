import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons

import pbdn_pymc as pb

SMALL = {"n_networks": 1, "draws": 40, "tune": 40, "random_state": 0}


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
    group = rng.permutation(np.repeat([0, 1, 2], [150, 100, 50]))
    smokes = rng.random(300) < np.array([0.5, 0.9, 0.1])[group]
    X = pd.DataFrame(
        {
            "age": np.array([50, 25, 75])[group] + 3 * rng.normal(size=300),
            "smoker": np.where(smokes, "yes", "no"),
            "weight": rng.normal(80, 10, 300),
            "ward": rng.choice(["east", "north", "west"], 300, p=[0.15, 0.7, 0.15]),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 60, 300), "D"),
        }
    )
    y = np.where(group > 0, "ill", "well")
    return pb.PBDNClassifier(depth=1, **SMALL).fit(X, y), X, y
