"""Treatments and monotone columns, from the command line to the report."""

import io
import re
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pbdn_pymc as pb
from pbdn_pymc.cli import main

QUICK = ["--set", "chains=2", "draws=10", "tune=10"]


def pbdn(*words):
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        main(list(map(str, words)))
    return said.getvalue()


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=120), rng.choice(["<b>drug", "placebo", "rest"], 120)
    table = pd.DataFrame({"x": x, "arm": arm, "y": rng.normal(x + 2 * (arm == "<b>drug"), 0.3)})
    table.to_csv("t.csv", index=False)
    return table


def fit(*options):
    return pbdn("fit", "t.csv", "--target", "y", "--out", "m.nc", *options)


def page():
    assert "error" not in pbdn("report", "m.nc", "t.csv")
    with open("pbdn_report.html", encoding="utf-8") as file:
        return file.read()


@pytest.mark.slow
def test_arms_are_fitted_predicted_and_reported(table):
    said = fit("--treatment", "arm", "--control", "placebo", *QUICK)
    assert float(re.search(r"Average: +<b>drug: (\S+)", said)[1]) == pytest.approx(2, abs=0.3)
    pbdn("predict", "m.nc", "t.csv", "--out", "p.csv")
    found, wanted = pd.read_csv("p.csv"), pb.load("m.nc").effect(table[["x"]])
    names = ["effect_rest", "lower_rest", "upper_rest"]
    assert_allclose(found[names], wanted.xs("rest", level="treatment"), atol=1e-4)
    html = page()
    assert {"Average effect", "Overlap", "Assumptions"} < set(re.findall("<h2>(.*?)<", html))
    assert 'alt="Overlap"' in html and "Calibration" not in html and "<b>" not in html


@pytest.mark.slow
def test_a_dose_with_a_yes_or_no_outcome_needs_only_the_columns_afterwards(table):
    table.assign(arm=table["y"].round(2), y=np.resize(["no", "yes"], 120)).to_csv(
        "t.csv", index=False
    )
    assert "on the chance of yes" in fit("--treatment", "arm", *QUICK)
    table[["x"]].to_csv("t.csv", index=False)
    assert "effect,lower,upper,has_counterpart" in pbdn("predict", "m.nc", "t.csv")
    assert "no counterpart" in (html := page()) and 'alt="Overlap"' not in html


@pytest.mark.slow
def test_a_constraint_is_fitted_and_named_in_the_report(table):
    fit("--monotonic", "X=+1", "--holdout", "0", *QUICK, "depth=1")
    assert pb.load("m.nc").monotonic_cst == {"x": 1}
    assert "never falls as x rises" in page()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--monotonic", "x=up"], "COLUMN=+1 or COLUMN=-1"),
        (["--monotonic", "z=1"], "no column 'z'"),
        (["--monotonic", "x=1", "--model", "anr"], "only to --model pbdn"),
        (["--monotonic", "x=1", "--treatment", "arm"], "takes no --monotonic"),
        (["--control", "rest"], "needs --treatment"),
        (["--treatment", "arm", "--control", "none"], "--control must be one of"),
    ],
)
def test_options_that_do_not_fit_are_refused(table, options, message):
    assert message in fit(*options)
