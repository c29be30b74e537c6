"""Survival, ordered classes and amounts, from the command line to the plots and the report."""

import io
import re
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import pbdn_pymc as pb
from pbdn_pymc.cli import main

pytestmark = pytest.mark.slow
GRADES = ["low", "middle", "high"]
OPTIONS = {
    "months": ["--event", "<i>died", "--entry", "joined"],
    "grade": ["--ordered", *GRADES, "--holdout", "0"],
    "paid": ["--exposure", "years", "--holdout", "0"],
}


def pbdn(*words):
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        main(list(map(str, words)))
    return said.getvalue()


def texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """For each target: the paths of the model and the table, the table, and what the fit said."""
    rng, n, folder = np.random.default_rng(0), 200, tmp_path_factory.mktemp("outcomes")
    x, years, joined = rng.normal(size=n), rng.uniform(0.5, 4, n), rng.uniform(0, 1, n)
    life = rng.exponential(2 * np.exp(-x))
    columns = {
        "months": {
            "months": joined + life.clip(0, years),
            "<i>died": life < years,
            "joined": joined,
        },
        "grade": {"grade": np.take(GRADES, np.digitize(3 * x + rng.logistic(size=n), [-1, 2]))},
        "paid": {"paid": rng.gamma(rng.poisson(years * np.exp(x) / 2), 100), "years": years},
    }
    found = {}
    for target, options in OPTIONS.items():
        model, data = folder / f"{target}.nc", folder / f"{target}.csv"
        (table := pd.DataFrame({"x": x} | columns[target])).to_csv(data, index=False)
        quick = ["--set", "depth=1", "chains=2", "draws=7", "tune=10"]
        said = pbdn("fit", data, "--target", target, "--out", model, *options, *quick)
        found[target] = model, data, table, said
    return found


def test_survival_is_scored_and_predicted_at_times(fitted):
    path, data, table, said = fitted["months"]
    model = pb.load(path)
    assert model.encoder_.names == ("x",)
    assert float(re.search(r"concordance (\S+),", said)[1]) > 0.6
    found = pd.read_csv(io.StringIO(pbdn("predict", path, data, "--times", 1, 2.5, "--interval")))
    assert_allclose(found[["survival_1", "survival_2.5"]], model.predict_survival(table, [1, 2.5]))
    assert_allclose(found[["lower_2.5", "upper_2.5"]], model.predict_interval(table, [2.5])[:, 0])


def test_survival_plots_show_the_models_curves_and_chances(fitted):
    model, table = pb.load(fitted["months"][0]), fitted["months"][2]
    ax = pb.plots.survival(model, table, [3, 7], ax=Figure().subplots())
    times, curve = ax.lines[1].get_data()
    assert texts(ax) == ["row 3", "row 7"] and len(ax.collections) == 2
    assert_allclose(curve, model.predict_survival(table.iloc[[7]], times)[0], atol=1e-5)
    y = pd.DataFrame({"time": table["months"], "event": 1})
    ax = pb.plots.survival_calibration(model, table, y, 2, bins=1, ax=Figure().subplots())
    expected = [1 - model.predict_survival(table, [2]).mean(), np.mean(y["time"] <= 2)]
    assert_allclose(ax.lines[1].get_xydata()[0], expected)


def test_ordered_classes_are_shown_from_the_lowest(fitted):
    path, data, table, said = fitted["grade"]
    model, X = pb.load(path), table[["x"]]
    assert re.search("'low' .* < 'middle' .* < 'high'", said)
    found = pd.read_csv(io.StringIO(pbdn("predict", path, data, "--interval")))
    assert list(found)[1:4] == [f"probability_{each}" for each in GRADES]
    assert found["prediction"].tolist() == model.predict(X).tolist()
    assert_allclose(found[["lower_high", "upper_high"]], model.predict_interval(X)[:, 0])
    assert model.subtypes().index.unique("class").tolist() == GRADES
    assert (
        texts(pb.plots.reliability(model, X, table["grade"], ax=Figure().subplots()))[1:] == GRADES
    )
    assert texts(pb.plots.effects(model, X, "x", grid=3, ax=Figure().subplots())) == GRADES


def test_amounts_are_drawn_in_bands_and_effects_against_a_reference(fitted):
    model, table = pb.load(fitted["paid"][0]), fitted["paid"][2]
    left, right = Figure().subplots(2)
    pb.plots.predictions(model, table, table["paid"], exposure=table["years"], ax=left)
    top = table.iloc[np.argsort(model.predict(table))[-20:]].sum()
    assert left.lines[1].get_ydata()[9] == pytest.approx(top["paid"] / top["years"])
    pb.plots.effects(model, table, "x", grid=3, reference=0, compare="ratio", ax=right)
    assert right.get_ylabel().endswith("ratio to x = 0") and right.lines[-1].get_ydata()[0] == 1


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ("months", [], ["&lt;i&gt;died", "joined", "concordance", "Survival curves"]),
        (
            "grade",
            ["--label", "low"],
            ["low &lt; middle &lt; high", "probability of low", "ranked"],
        ),
        ("paid", [], ["tweedie", "years", "deviance", "log density"]),
    ],
)
def test_the_report_says_what_was_fitted(fitted, tmp_path, target, options, words):
    pbdn("report", *fitted[target][:2], "--out", tmp_path / "page.html", *options)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    words = [*words, f"<td>{target}<", "Training rows</th><td>200<", "lift in the top"]
    assert [each for each in words if each not in page] == []
    assert "<i>" not in page and "linear models" not in page


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("months", ["--event", "joined"], "row 2: column 'joined' holds 0.*must be 1 or 0"),
        ("months", ["--entry", "joined"], "needs --event"),
        ("months", ["--event", "<i>died", "--likelihood", "gamma"], "takes no --likelihood"),
        ("grade", ["--ordered", "low", "high"], "lacks 'middle'"),
        ("grade", ["--ordered", "--model", "anr"], "only to --model pbdn"),
    ],
)
def test_a_wrong_option_is_named(fitted, tmp_path, target, options, message):
    said = pbdn("fit", fitted[target][1], "--target", target, "--out", tmp_path / "m.nc", *options)
    assert re.search(f"pbdn: error: .*{message}", said)
