"""Treatments that cannot be studied are refused, and ordinary ones are not."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pbdn_pymc as pb
from pbdn_pymc.causal.reading import check_not_determined, read_treatment
from pbdn_pymc.estimators.preparing import prepare

rng, N = np.random.default_rng(0), 400
X = pd.DataFrame({"age": rng.normal(size=N), "site": rng.choice(list("abcdef"), N)})
Y, Z = rng.normal(size=N), rng.integers(2, size=N)
RARE = 1.0 * (np.arange(N) % 150 == 7)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"treatment": None}, "needs the treatment"),
        ({"treatment": np.ones(N)}, "never varies"),
        ({"sample_weight": Z}, "never varies"),
        ({"treatment": np.arange(N) % 3, "sample_weight": np.arange(N) % 3}, "weight"),
        ({"treatment": Z[1:]}, "treatment"),
        ({"treatment": np.where(Z, np.nan, 1)}, "treatment"),
        ({"treatment": X["age"] > 0.3}, "'age' determines"),
        ({"treatment": X["age"].abs() > 1}, "'age' determines"),
        ({"treatment": 2 * X["age"]}, "'age' determines"),
        ({"treatment": X["site"].isin(["a", "d"])}, "'site' determines"),
        ({"X": X.assign(copy=Z)}, "'copy' determines"),
        ({"X": X.assign(copy=Z)[:20], "y": Y[:20], "treatment": Z[:20]}, "'copy' determines"),
        ({"X": X.assign(copy=RARE), "treatment": RARE}, "'copy' determines"),
        ({"X": sparse.eye_array(N, 5001, format="csr")}, "the limit"),
        ({"propensity": 1.0}, "strictly between"),
        ({"propensity": [0.5] * 3}, "shape"),
    ],
)
def test_a_treatment_that_cannot_be_studied_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        pb.PBDNCausal().fit(**{"X": X, "y": Y, "treatment": Z} | given)


@pytest.mark.filterwarnings("ignore::pbdn_pymc.tables.roles.ColumnWarning")
@pytest.mark.parametrize("n_rows", [30, 400])
@pytest.mark.parametrize("share", [0.01, 0.05, 0.5])
def test_ordinary_columns_are_not_said_to_determine_the_treatment(n_rows, share):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        z = np.arange(n_rows) < max(2, share * n_rows)  # the treated come first
        table = pd.DataFrame(
            {
                "number": rng.permutation(n_rows) + 1000,
                "shop": [f"shop {k}" for k in rng.integers(n_rows // 6, size=n_rows)],
                "risk": z + rng.normal(size=n_rows),
                "flag": rng.random(n_rows) < 0.1,
            }
        )
        inputs, _, rows = prepare(table, rng.normal(size=n_rows), extras={"treatment": 1 * z})
        assert check_not_determined(inputs, rows) is None


@pytest.mark.parametrize(
    ("treatment", "arms"),
    [
        ([True, False], [False, True]),
        (["b", "a"], ["a", "b"]),
        ([10, 2, 0], [0, 2, 10]),
        ([Decimal(10), Decimal(2)], [2, 10]),
    ],
)
def test_the_control_is_the_least_label(treatment, arms):
    for given in (treatment, pd.Series(treatment, dtype=object)):
        found, codes = read_treatment(given)
        assert found.tolist() == arms and found[codes].tolist() == treatment
