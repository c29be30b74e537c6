"""No combination of the summaries in a file may give a cell's value.

A number that does not change when a cell does says nothing of that cell's digits. So each test
changes every cell slightly, and asks for the same summaries.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pbdn_pymc as pb
from pbdn_pymc.files import container

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

QUICK = {"chains": 1, "draws": 4, "tune": 8, "random_state": 0}
SMALL = {"depth": 1, "max_hyperplanes": 6, **QUICK}
N = 400


def table(blur):
    """Return the same rows each time, with every number off by the share `blur` or so."""
    rng = np.random.default_rng(0)
    columns = {
        "salary": rng.lognormal(10.8, 0.5, N),
        "age": rng.uniform(20, 70, N),
        "paid": (rng.random(N) < 0.02) * rng.lognormal(8, 1, N),
        "y": rng.lognormal(size=N),
        "beside": rng.uniform(0.5, 2, N),
    }
    return pd.DataFrame(columns) * (1 + blur * rng.normal(size=(N, 5)))


FITS = {
    "flexible": lambda X, t: pb.PBDNRegressor("flexible", **SMALL).fit(X, t["y"]),
    "monotone": lambda X, t: pb.PBDNRegressor("normal", monotonic_cst={"salary": 1}, **SMALL).fit(
        X, t["y"]
    ),
    "amounts": lambda X, t: pb.PBDNRegressor("gamma", **SMALL).fit(X, t["y"], exposure=t["beside"]),
    "survival": lambda X, t: pb.PBDNSurvival(**SMALL).fit(
        X, pd.DataFrame({"time": t["y"], "event": t["beside"] > 1})
    ),
    "classes": lambda X, t: pb.PBDNClassifier(**SMALL).fit(X, t["y"] > t["age"] / 40),
    "anr": lambda X, t: pb.ANRRegressor(gamma=1.0, weight_scale=1.0, epochs=2, random_state=0).fit(
        X, t["y"]
    ),
}


def saved(kind, blur, path):
    rows = table(blur)
    pb.save(FITS[kind](rows[["salary", "age", "paid"]], rows), path)
    return container.read(path)


def numbers_in(part):
    if isinstance(part, dict | list | tuple):
        parts = part.values() if isinstance(part, dict) else part
        return np.concatenate([np.zeros(0), *map(numbers_in, parts)])
    return np.ravel(part) if np.asarray(part).dtype.kind == "f" else np.zeros(0)


def summaries(document):
    """Return all that is computed from the rows without the help of fitted weights."""
    fit = document["fit"]
    if "grown" in fit:
        scalings = [fit["grown"]["inputs"], fit["grown"]["outputs"]]
    else:
        scalings = [
            document["stages"]["stacks"][0]["layers"][0][key] for key in ("centre", "scale")
        ]
    return numbers_in([fit["inputs"], fit["family"], fit["terms"], scalings])


@pytest.mark.slow
@pytest.mark.parametrize("kind", FITS)
def test_no_summary_follows_the_last_digits_of_a_cell(kind, tmp_path):
    first, second = (saved(kind, blur, tmp_path / "model.nc") for blur in (0.0, 1e-7))
    assert len(summaries(first)) > 20
    assert_array_equal(summaries(first), summaries(second))

    # Averages over rows that the weights have picked are multiples of a step that hides any cell.
    subtypes = first.get("stages", {}).get("subtypes") or []
    averages = np.vstack([first["fit"]["portfolio"]["rows"], *(each["mean"] for each in subtypes)])
    steps = 2 ** np.floor(np.log2(table(0.0).std().to_numpy()[:3] / 32))
    assert not np.nan_to_num(averages % steps).any()
