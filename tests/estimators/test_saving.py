import datetime
import enum
import json
import os
import subprocess
import sys
from decimal import Decimal

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fixtures.make import FOLDER, QUICK_PBDN, answers, orchard
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

import pbdn_pymc as pb
from pbdn_pymc.estimators import saving
from pbdn_pymc.estimators.saved_types import ESTIMATORS, SAVED_TYPES
from pbdn_pymc.tables.roles import ColumnWarning

# Chains this short do not converge.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FIXTURES = sorted(FOLDER.glob("format_*/*.nc"))
SMALL = FOLDER / "format_1" / "anr_regressor.nc"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nc"


def round_trip(value, path):
    model = pb.load(SMALL)
    model.extra_ = value
    pb.save(model, path)
    return pb.load(path).extra_


def test_every_estimator_has_a_fixture():
    assert {type(pb.load(fixture)).__name__ for fixture in FIXTURES} == set(ESTIMATORS)


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda fixture: fixture.stem)
def test_a_committed_file_gives_its_recorded_answers(fixture):
    expected = json.loads(fixture.with_suffix(".json").read_text())
    found = answers(pb.load(fixture), pd.read_csv(fixture.with_name("rows.csv")))
    for method, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            assert_allclose(found[method], values, rtol=1e-5, atol=1e-6)  # BLAS builds differ
        else:
            assert found[method] == values


@pytest.fixture(scope="module")
def private():
    X, y = orchard(91, seed=2)
    X["grower"] = [f"Private Person {row}" for row in range(len(X))]
    X["customer_name"] = [f"Private Person {row // 6}" for row in range(len(X))]
    with pytest.warns(ColumnWarning, match="grower.*customer_name"):
        return pb.PBDNClassifier(**QUICK_PBDN).fit(X, y["grade"]), X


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
    assert vars(loaded).keys() == vars(model).keys()
    pd.testing.assert_frame_equal(loaded.selection_, model.selection_, check_exact=True)
    pd.testing.assert_frame_equal(loaded.diagnostics(), model.diagnostics(), check_exact=True)


def test_the_file_holds_no_training_rows(private, path):
    model, X = private
    pb.save(model, path)
    content = path.read_bytes()
    assert b"Private Person" not in content
    for dtype in (np.float32, np.float64):
        assert not any(value.tobytes() in content for value in X["width"].to_numpy(dtype))
    with xr.open_dataset(path, engine="h5netcdf") as dataset:
        manifest = dataset["manifest"].values.tobytes().decode()
    assert f'"shape":[{len(X)}' not in manifest
    assert not any(str(value) in manifest for value in X["width"])


@pytest.mark.parametrize(
    "value",
    [
        np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0),
        np.asfortranarray(np.eye(3, 2, dtype=np.float32)),
        np.empty((0, 3), np.int16),
        np.array([True, False]),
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


def test_plain_values_and_frames_come_back_as_they_were(path):
    value = (0.1, -np.inf, np.nan, np.float32(0.1), np.str_("a"), True, [None], {1: ("a",)})
    assert repr(round_trip(value, path)) == repr(value)
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", None], "c": [True, False], "d": [(1,), (2, 3)]})
    frames = (frame, frame.set_index("a"), frame.set_index(["a", "c"]), frame[["a", "b"]][:0])
    for loaded, original in zip(round_trip(frames, path), frames, strict=True):
        pd.testing.assert_frame_equal(loaded, original, check_exact=True)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_random_state_goes_on_where_it_was(make, path):
    generator = make(0)
    generator.normal()
    assert round_trip(generator, path).normal() == generator.normal()


def test_only_fitted_estimators_of_ours_are_saved(path):
    with pytest.raises(NotFittedError):
        pb.save(pb.ANRRegressor(), path)
    with pytest.raises(TypeError, match="got LogisticRegression"):
        pb.save(LogisticRegression(), path)
    with pytest.raises(TypeError, match="cannot hold a Colour"):
        round_trip(enum.Enum("Colour", "RED").RED, path)
    assert not path.exists()


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(failure, path, monkeypatch):
    def fail(descriptor):
        raise failure

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        pb.save(pb.load(SMALL), path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_overwriting_follows_a_link_and_keeps_the_permissions(path):
    path.touch(mode=0o600)
    link = path.with_name("latest.nc")
    link.symlink_to(path)
    pb.save(pb.load(SMALL), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert pb.load(path).widths_ == pb.load(SMALL).widths_


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_named(share, path):
    content = SMALL.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match="model.nc is truncated or damaged"):
        pb.load(path)


def test_a_changed_weight_is_noticed(path):
    path.write_bytes(SMALL.read_bytes())
    with h5netcdf.File(path, "a") as file:
        file.variables["float64"][0] += 1
    with pytest.raises(ValueError, match="damaged"):
        pb.load(path)


def test_foreign_files_are_named(path):
    path.write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="not a model saved by pbdn-pymc"):
        pb.load(path)
    xr.Dataset({"x": ("i", [1.0])}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a model saved by pbdn-pymc"):
        pb.load(path)


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saving, "FORMAT_VERSION", saving.FORMAT_VERSION + 1)
        pb.save(pb.load(SMALL), path)
    with pytest.raises(ValueError, match="newer .* Upgrade"):
        pb.load(path)


def test_a_class_outside_the_list_is_not_built(path, monkeypatch):
    model = pb.load(SMALL)
    model.extra_ = LogisticRegression()
    with monkeypatch.context() as patch:
        patch.setitem(SAVED_TYPES, "sklearn.linear_model.LogisticRegression", LogisticRegression)
        pb.save(model, path)
    with pytest.raises(ValueError, match="cannot read .*LogisticRegression"):
        pb.load(path)
