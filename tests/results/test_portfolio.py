"""The rows that an explanation compares with by default, and the reasons of `pbdn predict`."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pbdn_pymc as pb
from pbdn_pymc.cli import main


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["debt", "=age"])
    X["home"] = rng.choice(["own", "=rent"], 400)
    risk = 3 * X["debt"] + X["=age"] + 2 * (X["home"] == "=rent") - 3
    y = np.where(risk + rng.logistic(size=400) > 0, "late", "fine")
    return pb.PBDNClassifier(inference="map", depth=1, random_state=0).fit(X, y), X


def test_the_baseline_is_the_average_prediction_and_is_saved(loans, tmp_path):
    model, X = loans
    pb.save(model, tmp_path / "model.nc")
    for each in (model, model.compact(), pb.load(tmp_path / "model.nc")):
        table, risk = each.contributions(X[:5]), each.predict_proba(X)[:, 1]
        assert_allclose(table["baseline"], risk.mean(), atol=0.015)
        assert_allclose(table.sum(axis=1), risk[:5])
    assert not np.isin(model.fit_.portfolio.rows, X["debt"]).any()


def test_the_baseline_holds_where_a_bands_mean_is_unlike_its_rows():
    X = np.random.default_rng(0).normal(size=(400, 3))
    model = pb.ANRRegressor(gamma=1.0, weight_scale=1.0, random_state=0).fit(X, (X**2).sum(axis=1))
    assert_allclose(model.contributions(X[:1])["baseline"], model.predict(X).mean(), rtol=0.05)


def test_a_value_that_is_alone_in_its_band_is_not_kept():
    X = np.column_stack([np.linspace(-2, 2, 120), np.zeros(120)])
    X[10::20, 1] = np.linspace(1, 2, 6)
    model = pb.ANRRegressor(gamma=1.0, weight_scale=1.0, random_state=0).fit(X, X[:, 0])
    kept = model.fit_.portfolio
    assert_allclose(kept.shares @ kept.rows[:, 1], 0, atol=1e-12)


def test_the_command_adds_the_leading_reasons_as_text(loans, tmp_path, capsys):
    model, X = loans
    pb.save(model, tmp_path / "model.nc")
    X[:6].to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", str(tmp_path / "model.nc"), str(tmp_path / "new.csv"), "--reasons"]
    main([*command, "9", "--positive", "fine"])
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    leading = model.reasons(X[:6], label="fine").groupby("row").head(1)
    assert_allclose(table["contribution_1"], leading["mean"])
    assert set(table["reasons_for"]) == {"fine"} and "reason_4" not in table
    assert set(table.filter(like="reason_").stack()) == {"debt", "'=age", "home"}
    assert "'=rent" in set(table.filter(like="value_").stack())
    for bad in ("0", "-1", "two"):
        with pytest.raises(SystemExit):
            main([*command, bad])
        assert "not a whole number of at least 1" in capsys.readouterr().err
