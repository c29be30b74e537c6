import csv
import io
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from fixtures.interrupts import interrupting
from fixtures.make import FOLDER, QUICK_PBDN, orchard
from numpy.testing import assert_allclose

import pbdn_pymc as pb
from pbdn_pymc.cli import main
from pbdn_pymc.tables.unfamiliar import UnfamiliarRowWarning

SAVED = FOLDER / "format_1" / "anr_classifier.nc"
ROWS = FOLDER / "format_1" / "rows.csv"
QUICK = ["--set", *(f"{name}={value}" for name, value in QUICK_PBDN.items())]


@pytest.fixture
def pbdn(capsys, tmp_path, monkeypatch):
    """Run the command in a folder that holds data.csv; return its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    X, y = orchard(150, seed=3)
    X.assign(grade=y["grade"]).to_csv("data.csv", index=False)

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_fit_reports_and_predict_agrees_with_the_estimator(pbdn):
    table = pd.read_csv("data.csv")
    table.loc[:2, "grade"] = None
    table.insert(0, "tree", [f"T{row}" for row in table.index])
    table.to_csv("data.csv", index=False, sep=";")

    status, report, errors = pbdn("fit", "data.csv", "--target", "grade", "--out", "m.nc", *QUICK)
    model = pb.load("m.nc")
    assert status == 0
    assert "147 used, 3 left out for having no target" in report
    assert f"PBDNClassifier, depth {model.depth_}, widths" in report
    error, loss, n_rows = re.search(r"error (.*)%, log-loss (.*) on (\d+) rows", report).groups()
    assert float(error) < 35  # guessing gets over 60
    assert 0 < float(loss) < np.log(3)
    assert 28 <= int(n_rows) <= 31
    assert errors.count("pbdn: warning: Columns left out of the model: 'tree'") == 1

    status, output, errors = pbdn("predict", "m.nc", "data.csv")
    found = pd.read_csv(io.StringIO(output))
    assert (status, errors) == (0, "")
    assert list(found) == ["prediction", "probability_low", "probability_middle", "probability_top"]
    assert found["prediction"].tolist() == model.predict(table).tolist()
    assert_allclose(found.iloc[:, 1:], model.predict_proba(table), atol=1e-9)


def test_held_out_rows_are_not_trained_on(pbdn):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(100, 60))).assign(y=rng.integers(2, size=100))
    noise.to_csv("noise.csv", index=False)
    options = [
        "--model",
        "anr",
        "--holdout",
        "0.5",
        "--set",
        "rule=fixed",
        "widths=(32,)",
        "weight_scale=1",
        "epochs=200",
    ]
    report = pbdn("fit", "noise.csv", "--target", "y", "--out", "m.nc", *options)[1]
    assert pb.load("m.nc").score(noise.rename(columns=str), noise["y"]) > 0.9
    assert float(re.search("error (.*)%", report)[1]) > 25


@pytest.mark.slow
def test_counts_are_regressed_with_their_exposure(pbdn):
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=200), rng.uniform(0.5, 10, 200)
    table = pd.DataFrame({"x": x, "years": years, "claims": rng.poisson(years * np.exp(x))})
    table.to_csv("claims.csv", index=False)
    fit = ["fit", "claims.csv", "--target", "claims", "--exposure", "years", "--out", "m.nc"]
    report = pbdn(*fit, *QUICK)[1]
    model = pb.load("m.nc")
    assert (model.likelihood_, model.encoder_.names) == ("negative_binomial", ("x",))
    assert float(re.search(r"R2 (\S+)", report)[1]) > 0.6
    assert float(re.search(r"intervals hold (\d+)%", report)[1]) > 75

    found = pd.read_csv(io.StringIO(pbdn("predict", "m.nc", "claims.csv", "--interval")[1]))
    assert_allclose(found["prediction"], model.predict(table, exposure=years))
    assert_allclose(found[["lower", "upper"]], model.predict_interval(table, exposure=years))
    assert "claims, known in 200" in pbdn("report", "m.nc", "claims.csv")[1]


def test_the_report_finds_the_target_and_scores_its_known_rows(pbdn, tmp_path):
    table = pd.read_csv("data.csv").rename(columns={"grade": "<i>grade"}).assign(note="n")
    table.loc[:9, "<i>grade"] = None
    table.to_csv("rows.csv", index=False, sep=";", decimal=",")
    saved = SAVED.with_name("pbdn_gibbs.nc")
    status, output, _ = pbdn("report", saved, "rows.csv", "--out", "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert status == 0
    assert "<i>grade, known in 140 of 150 rows" in output
    assert "Calibration" in page
    assert "<i>grade" not in page
    assert "row 2: 'n' in column 'note'" in pbdn("report", saved, "rows.csv", "--target", "note")[2]


def test_unfamiliar_rows_get_the_same_warning_as_in_python(pbdn):
    saved = FOLDER / "format_2" / "anr_regressor.nc"
    rows = pd.read_csv(ROWS).set_axis(range(2, 8))  # numbered as the file's rows are
    rows.loc[3, "width"], rows.loc[5, "soil"] = 670, "peat"
    rows.to_csv("rows.csv", index=False)
    with pytest.warns(UnfamiliarRowWarning, match="row 3, 670 in column 'width'") as caught:
        pb.load(saved).predict(rows)
    expected = " ".join(str(caught[0].message).splitlines())
    assert pbdn("predict", saved, "rows.csv")[2] == f"pbdn: warning: {expected}\n"


def test_a_quantity_is_regressed_by_anr(pbdn):
    X, y = orchard(150, seed=3)
    X.assign(crop=y["crop"]).to_parquet("data.parquet")
    fit = ["fit", "data.parquet", "--target", "crop", "--out", "m.nc", "--model", "anr"]
    status, report, _ = pbdn(*fit, "--set", "epochs=150")
    assert status == 0
    assert "ANRRegressor, depth 1" in report
    assert float(re.search(r"R2 (\S+)", report)[1]) > 0.8
    assert pbdn("predict", "m.nc", "data.parquet", "--out", "out.csv") == (0, "", "")
    assert_allclose(pd.read_csv("out.csv")["prediction"], pb.load("m.nc").predict(X))
    assert "only to --model pbdn" in pbdn(*fit, "--likelihood", "poisson")[2]


COIN = ["fit", "coin.csv", "--target", "y", "--out", "m.nc", "--model", "anr", "--holdout", "0.5"]
MEMORISING = ["--set", "rule=fixed", "widths=(32,)", "weight_scale=1", "epochs=100"]


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_and_groups_stay_on_one_side_of_the_hold_out(pbdn, jitter):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(80), 5)
    X = rng.normal(size=(80, 40))[rows] + jitter * rng.normal(size=(400, 40))
    table = pd.DataFrame(X).assign(y=rng.integers(2, size=80)[rows], person=rows)
    table.to_csv("coin.csv", index=False)
    report = pbdn(*COIN, "--groups" if jitter else "--drop", "person", *MEMORISING)[1]
    assert float(re.search("error (.*)%", report)[1]) > 25
    assert "person" not in pb.load("m.nc").encoder_.sources


def test_weights_reach_the_fit_and_the_score(pbdn):
    x = np.random.default_rng(0).normal(size=200)
    true = np.arange(200) < 80  # the other rows have the opposite label, and hardly count
    table = pd.DataFrame({"x": x, "y": (x > 0) == true, "w": np.where(true, 1, 0.001)})
    table.to_csv("coin.csv", index=False)
    report = pbdn(*COIN, "--weight", "w", *MEMORISING)[1]
    assert float(re.search("error (.*)%", report)[1]) < 15
    assert pb.load("m.nc").predict(pd.DataFrame({"x": [-1, 1]})).tolist() == ["False", "True"]


def test_intervals_and_a_threshold(pbdn):
    saved = SAVED.with_name("pbdn_paper.nc")
    model, X = pb.load(saved), pd.read_csv("data.csv")
    p = model.predict_proba(X)
    output = pbdn("predict", saved, "data.csv", "--interval", "0.5", "--threshold", "0.1")[1]
    found = pd.read_csv(io.StringIO(output))
    assert found["prediction"].tolist() == (p[:, 1] >= 0.1).tolist() != model.predict(X).tolist()
    assert_allclose(found[["lower_True", "upper_True"]], model.predict_interval(X, 0.5)[:, 1])
    output = pbdn("predict", saved, "data.csv", "--threshold", "0.1", "--positive", "False")[1]
    assert pd.read_csv(io.StringIO(output))["prediction"].tolist() == (p[:, 0] < 0.1).tolist()


def test_long_integers_of_a_parquet_file_are_kept_exactly(pbdn):
    ids = pyarrow.array([2**53 + 1, None, 3, 4, 5, 6])
    table = pyarrow.Table.from_pandas(pd.read_csv(ROWS)).append_column("id", ids)
    pyarrow.parquet.write_table(table, "rows.parquet")
    lines = pbdn("predict", SAVED, "rows.parquet", "--keep", "id")[1].splitlines()
    assert [line.split(",")[0] for line in lines[:4]] == ["id", "9007199254740993", "", "3"]


def test_text_that_starts_like_a_formula_stays_text(pbdn):
    model = pb.load(SAVED)
    labels = np.array(["=1+1", "@top", "-high"], dtype=object)
    model.fit_ = replace(model.fit_, target=replace(model.fit_.target, labels=labels))
    pb.save(model, "m.nc")
    notes = ["=A1", "+x", "-1", "a\r=A1", "-1+1", "007"]
    pd.read_csv(ROWS).assign(**{"=note": notes}).to_parquet("rows.parquet")
    output = pbdn("predict", "m.nc", "rows.parquet", "--keep", "=note")[1]
    header, *rows = csv.reader(io.StringIO(output))
    assert header[:3] == ["'=note", "prediction", "probability_=1+1"]
    assert [row[0] for row in rows] == ["'=A1", "'+x", "-1", "a\n=A1", "'-1+1", "007"]
    assert [row[1] for row in rows] == ["'" + label for label in model.predict(pd.read_csv(ROWS))]


def test_columns_may_be_reordered_recased_or_added(pbdn):
    rows = pd.read_csv(ROWS).iloc[:, ::-1].rename(columns=str.upper).assign(other="1,5")
    rows.to_csv("rows.csv", index=False, sep="\t")
    assert pbdn("predict", SAVED, "rows.csv") == pbdn("predict", SAVED, ROWS)


def test_predictions_that_rest_on_averages_are_pointed_out(pbdn, tmp_path):
    header, *rows = ROWS.read_text().splitlines()
    (tmp_path / "rows.csv").write_text("\n".join([header, "-,-,,-,", *rows, "1,1,peat,,"]))
    status, output, errors = pbdn("predict", SAVED, "rows.csv")
    assert (status, len(output.splitlines())) == (0, 9)
    assert "In row 2, every column that the model uses has a gap" in errors
    assert "row 9, the model has no category 'peat' in column 'soil'" in errors


def test_a_model_fitted_on_an_array_reads_columns_by_position(pbdn, tmp_path):
    X = np.linspace(-1, 1, 20)[:, None]
    model = pb.ANRRegressor(epochs=2, random_state=0).fit(X, X[:, 0])
    pb.save(model, "m.nc")
    (tmp_path / "x.csv").write_text("x\n0.5\n-1\n")
    output = pbdn("predict", "m.nc", "x.csv")[1]
    assert_allclose(np.array(output.split()[1:], float), model.predict([[0.5], [-1]]))
    (tmp_path / "x.csv").write_text("0.5\n-1\n")
    assert "Add a header" in pbdn("predict", "m.nc", "x.csv")[2]
    assert "1 unnamed columns" in pbdn("predict", "m.nc", "data.csv")[2]


FIT = ["fit", "data.csv", "--target", "grade", "--out"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*FIT, "data.csv"], "would overwrite the input"),
        ([*FIT, "link.csv"], "would overwrite the input"),
        ([*FIT, "nowhere/m.nc"], "there is no folder"),
        ([*FIT, "."], "is a folder"),
        ([*FIT, "m.nc", "--holdout", "1"], "--holdout"),
        ([*FIT, "m.nc", "--set", "colour=1"], "Invalid parameter 'colour'"),
        ([*FIT, "m.nc", "--target", "price"], "no column 'price'"),
        ([*FIT, "m.nc", "--task", "regress"], "row 2.*--task classify"),
        (["fit", "absent.csv", *FIT[2:], "m.nc"], "absent.csv: No such file"),
        (["predict", SAVED, "data.csv", "--out", "data.csv"], "would overwrite the input"),
        (["predict", "data.csv", "data.csv"], "not a model"),
        (["predict", SAVED, "data.csv", "--threshold", "0.2"], "two classes.*3 classes"),
        (["predict", SAVED, "data.csv", "--interval"], "needs posterior draws"),
        (["predict", SAVED, "data.csv", "--interval", "90"], "between 0 and 1"),
        (["predict", SAVED, "data.csv", "--skip-rows", "1"], "no column 'width', 'height'"),
        (["demo", "--out", "data.csv"], "must name an image"),
        ([], "required"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(pbdn, tmp_path, words, message):
    (tmp_path / "link.csv").symlink_to("data.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, errors = pbdn(*words)
    assert status != 0
    assert re.fullmatch(f"pbdn: error: .*{message}.*\n", errors)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_predict_runs_as_a_program_without_pymc():
    command = [sys.executable, "-X", "importtime", "-m", "pbdn_pymc.cli", "predict", SAVED, ROWS]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert len(done.stdout.splitlines()) == 7
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "sklearn" in imported
    assert not imported & {"pymc", "pytensor", "numba", "xarray", "matplotlib"}


DEEP = [*FIT, "m.nc", *QUICK, "depth=2"]


def test_an_interrupted_fit_spares_the_old_model_and_can_be_resumed(pbdn, tmp_path):
    pbdn(*DEEP, "--holdout", "0")
    whole, predictions = (tmp_path / "m.nc").read_bytes(), pbdn("predict", "m.nc", "data.csv")
    with interrupting(layer=2):
        status, report, errors = pbdn(*DEEP)
    assert status == 130
    assert "Saved" not in report
    assert re.search(r"pbdn: error: interrupted.*--resume m.unfinished.nc\n$", errors)
    assert (tmp_path / "m.nc").read_bytes() == whole
    assert pb.load("m.unfinished.nc").depth_ == 1

    (tmp_path / "m.nc").unlink()
    resume = [*DEEP, "--holdout", "0", "--resume", "m.unfinished.nc"]
    assert "fitted with random_state=0, not 1" in pbdn(*resume, "--set", "random_state=1")[2]
    with interrupting(layer=1):  # which must not be fitted again
        assert pbdn(*resume)[0] == 0
    assert pbdn("predict", "m.nc", "data.csv") == predictions
    assert not pb.load("m.nc").warm_start


def test_an_interrupt_before_the_first_layer_is_finished_writes_nothing(pbdn, tmp_path):
    with interrupting(layer=1):
        assert pbdn(*DEEP)[::2] == (130, "pbdn: error: interrupted.\n")
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_an_interrupted_second_fit_is_not_scored(pbdn):
    with interrupting(layer=2, fewer_rows_than=150):
        status, report, _ = pbdn(*DEEP)
    assert status == 130
    assert "Held out" not in report
    assert pb.load("m.nc").depth_ == 2


@pytest.mark.slow
def test_the_demo_reports_and_draws(pbdn, tmp_path):
    status, report, errors = pbdn("demo")
    assert (status, errors) == (0, "")
    depths = re.findall(r"depth (\d+), widths \[\d", report)
    spirals, tumours = map(float, re.findall(r"error (\S+)%", report))
    assert int(depths[0]) > 1
    assert spirals < 8
    assert tumours < 8
    assert 80 <= int(re.search(r"intervals hold (\d+)%", report)[1]) <= 98
    assert (tmp_path / "pbdn_demo.png").read_bytes().startswith(b"\x89PNG")
