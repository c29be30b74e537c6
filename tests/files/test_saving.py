"""What a model file keeps, and what it must not."""

import datetime
import enum
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from fixtures.make import FOLDER, QUICK_PBDN, answers, orchard, rows_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import pbdn_pymc as pb
from pbdn_pymc.estimators.saving import ESTIMATORS
from pbdn_pymc.files import container, format1
from pbdn_pymc.tables.roles import ColumnWarning

FIXTURES = sorted(FOLDER.glob("format_*/*.nc"))
SECRET = 183250.75


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


def saved_again(model, path):
    pb.save(model, path)
    return pb.load(path)


def round_trip(value, path):
    container.write({"value": value}, path)
    return container.read(path)["value"]


def test_every_estimator_has_a_fixture():
    assert {type(pb.load(fixture)).__name__ for fixture in FIXTURES} == set(ESTIMATORS)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda f: f"{f.parent.name}-{f.stem}")
def test_a_committed_file_gives_its_recorded_answers_also_when_saved_again(fixture, path):
    model = pb.load(fixture)
    rows = rows_for(model, fixture.parent)
    found = answers(model, rows)
    for method, values in json.loads(fixture.with_suffix(".json").read_text()).items():
        if np.asarray(values).dtype.kind == "f":
            assert_allclose(found[method], values, rtol=1e-5, atol=1e-6)  # BLAS builds differ
        else:
            assert found[method] == values
    assert json.dumps(answers(saved_again(model, path), rows)) == json.dumps(found)


def test_a_format_1_model_opens_whole(path):
    model = saved_again(pb.load(FOLDER / "format_1" / "pbdn_deep.nc"), path)
    assert (model.widths_, model.max_hyperplanes) == ((3, 3, 3), 3)
    assert model.selection_["chosen"].tolist() == [False, False, True]
    assert (model.selection_["sides_log_likelihood"] < 0).all()
    assert set(model.diagnostics().index.get_level_values("class")) == {"low", "middle", "top"}
    assert model.idata(layer=2).posterior.sizes["draw"] == 4
    assert "depth 3" in str(model.summary())
    assert pb.load(FOLDER / "format_1" / "pbdn_sgd.nc").prior == pb.Prior(1.0, 1.0, 2.0)
    assert len(pb.load(FOLDER / "format_1" / "anr_regressor.nc").history_) == 20


@pytest.mark.parametrize("old", sorted(FOLDER.glob("format_1/*.nc")), ids=lambda old: old.stem)
def test_what_format_1_stored_is_kept_or_recomputed(old, path):
    stored, model = format1.read(old.read_bytes(), old), saved_again(pb.load(old), path)
    assert model.encoder_.names == stored["encoder_"]["names"]
    for name in stored.keys() & {"depth_", "widths_", "n_parameters_", "prediction_cost_"}:
        assert getattr(model, name) == pytest.approx(stored[name])
    for name in stored.keys() & {"history_", "diagnostics_"}:
        if stored[name] is not None:
            pd.testing.assert_frame_equal(getattr(model, name), stored[name])
    if "selection_" in stored:
        renamed = stored["selection_"].rename(columns={"log_likelihood": "sides_log_likelihood"})
        pd.testing.assert_frame_equal(model.selection_.drop(columns="log_likelihood"), renamed)


def test_unusual_labels_of_format_1_survive(path):
    model = saved_again(pb.load(FOLDER / "format_1_labels.nc"), path)
    labels = [Decimal("0.10"), (1, datetime.date(2024, 1, 31)), pd.Interval(0, 2)]
    assert model.classes_.tolist() == labels
    assert model.random_state.normal() == np.random.RandomState(0).normal()


@pytest.fixture(scope="module")
def private():
    X, y = orchard(91, seed=2)
    X["grower"] = [f"Private Person {row}" for row in range(len(X))]
    X["customer_name"] = [f"Private Person {row // 6}" for row in range(len(X))]
    X["payout"] = np.where(X.index == 7, SECRET, 0.0)
    with pytest.warns(ColumnWarning, match="grower.*customer_name"):
        return pb.PBDNClassifier(refine=True, **QUICK_PBDN).fit(X, y["grade"]), X


FRESH_PROCESS = """
import json, sys
import pandas as pd
import pbdn_pymc as pb
from fixtures.make import answers

model = pb.load(sys.argv[1])
print(json.dumps(answers(model, pd.read_parquet(sys.argv[2]))))
print(repr(model.subtypes().to_csv()))
print([name for name in ("pymc", "pytensor") if name in sys.modules])
"""


@pytest.mark.slow
def test_a_fresh_process_gives_identical_answers_without_pymc(private, path):
    model, X = private
    pb.save(model, path)
    X.to_parquet(path.with_name("rows.parquet"))
    command = [sys.executable, "-c", FRESH_PROCESS, path, path.with_name("rows.parquet")]
    output = subprocess.check_output(command, cwd=FOLDER.parent, text=True).splitlines()
    assert output[0] == json.dumps(answers(model, X))
    assert output[1] == repr(model.subtypes().to_csv())
    assert output[2] == "[]"


def test_parameters_and_tables_come_back(private, path):
    model, _ = private
    pb.save(model, path)
    loaded = pb.load(path)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() >= vars(model).keys()
    pd.testing.assert_frame_equal(loaded.selection_, model.selection_, check_exact=True)
    pd.testing.assert_frame_equal(loaded.diagnostics(), model.diagnostics(), check_exact=True)


def leaves(part):
    if isinstance(part, dict | list | tuple):
        for each in part.values() if isinstance(part, dict) else part:
            yield from leaves(each)
    else:
        yield np.asarray(part)


@pytest.mark.parametrize("kind", ["pbdn", "anr"])
def test_no_stored_number_is_one_rows_value(private, kind, path):
    model, X = private
    if kind == "anr":
        with pytest.warns(ColumnWarning):
            model = pb.ANRRegressor(epochs=2, random_state=0).fit(X, X["height"].fillna(0))
    pb.save(model, path)
    assert b"Private Person" not in path.read_bytes()
    stored = [leaf for leaf in leaves(container.read(path)) if leaf.dtype.kind == "f"]
    assert not any(leaf.shape[:1] == (len(X),) for leaf in stored)
    numbers = np.unique(np.concatenate([leaf.ravel() for leaf in stored]).astype(float))
    assert len(numbers) > 20
    n = len(X)  # the secret could hide in a range, a mean or a standard deviation
    for factor in (1, 2, n, n / np.sqrt(n - 1), np.sqrt(n)):
        assert not np.isclose(factor * numbers, SECRET, rtol=1e-6).any()
    for value in X[["width", "height"]].stack().dropna():
        assert not np.isclose(numbers, value, rtol=1e-12, atol=0).any()


@pytest.mark.parametrize(
    "value",
    [
        np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0),
        np.asfortranarray(np.eye(3, 2, dtype=np.float32)),
        np.empty((0, 3), np.int16),
        np.array([True, False]),
        np.array([2**63 + 1, 1], np.uint64),
        np.array([1, 2], np.float16),
        np.array([1, 2], np.longdouble),
        np.array([1, 2], "timedelta64[ns]"),
        np.array(["=a", "größe\n"]),
        np.array([b"a", b"\xff"]),
        np.array(["2024-01-31"], "datetime64[D]"),
        np.array([1, "1", 2**70, None, Decimal("0.10"), datetime.date(2024, 1, 31)], object),
        np.asarray(pd.to_datetime(["2024-01-31"], utc=True)),
        np.asarray(pd.cut([1, 5], [0, 2, 9])),
        np.asarray(pd.period_range("2024-01", periods=2, freq="M")),
        np.fromiter([(1, 2), (3, 4)], object),
    ],
)
def test_arrays_keep_their_values_type_and_memory_order(value, path):
    loaded = round_trip(value, path)
    assert_array_equal(loaded, value, strict=True)
    assert value.size == 0 or loaded.strides == value.strides


def test_plain_values_come_back_as_they_were(path):
    value = (0.1, -np.inf, np.nan, np.float32(0.1), np.str_("a"), True, [None], {1: ("a",)})
    value += ({"$": "tuple", "größe": 1}, datetime.time(1, 2), datetime.datetime(2024, 1, 31, 1))
    assert repr(round_trip(value, path)) == repr(value)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_random_state_goes_on_where_it_was(make, path):
    generator = make(0)
    generator.normal()
    assert round_trip(generator, path).normal() == generator.normal()


def test_the_choice_of_output_is_kept(path):
    model = pb.load(FOLDER / "format_1" / "pbdn_map.nc").set_output(transform="pandas")
    hidden = saved_again(model, path).transform(rows_for(model, FOLDER / "format_1"))
    assert list(hidden.columns) == list(model.get_feature_names_out())


def test_only_fitted_estimators_of_ours_are_saved(path):
    with pytest.raises(NotFittedError):
        pb.save(pb.ANRRegressor(), path)
    with pytest.raises(TypeError, match="got LogisticRegression"):
        pb.save(LogisticRegression(), path)
    with pytest.raises(TypeError, match="cannot hold a set"):
        round_trip({1}, path)
    assert not path.exists()


@pytest.mark.parametrize("kind", [enum.Enum, enum.StrEnum, enum.IntEnum])
def test_enum_labels_are_saved_as_their_values(kind, path):
    low, high = kind("Grade", ["low", "high"])
    X = np.random.default_rng(0).normal(size=(80, 1))
    y = [high if each > 0 else low for each in X[:, 0]]
    options = {"gamma": 0.01, "weight_scale": 1.0, "epochs": 5, "class_weight": {low: 2, high: 1}}
    model = pb.ANRClassifier(**options, random_state=0).fit(X, y)
    loaded = saved_again(model, path)
    assert loaded.predict(X).tolist() == [type(low)(v).value for v in model.predict(X)]
    assert loaded.class_weight == {low.value: 2, high.value: 1}
    assert "error rate" in pb.plots.report(loaded, X, y)
