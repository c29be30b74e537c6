"""An exported model gives the estimator's own numbers in the real runtime."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from fixtures.make import FOLDER, orchard, pictures
from numpy.testing import assert_allclose

import pbdn_pymc as pb

pytestmark = pytest.mark.filterwarnings("ignore::pbdn_pymc.tables.unfamiliar.UnfamiliarRowWarning")

DENSE = [path for path in sorted(FOLDER.glob("format_*/*.nc")) if "convolution" not in path.name]


def awkward_rows():
    X = orchard(40, seed=5)[0].astype({"pruned": float}).assign(constant=1.0)
    X.loc[:5, "soil"] = ["peat", None, "LOAM", "NA", "Sand", "?"]
    X.loc[6:9, "width"] = [np.nan, 999999, -40, 25]
    X.loc[10] = np.nan
    return X


def feed(session, X):
    if isinstance(X, np.ndarray):
        return {"X": X}
    if "picked" in X:
        X = X.assign(picked=(pd.to_datetime(X["picked"]) - pd.Timestamp(0)).dt.days)
    return {
        each.name: X[each.name].to_numpy(object, na_value="")
        if each.type == "tensor(string)"
        else X[each.name].to_numpy(float)
        for each in session.get_inputs()
    }


def assert_served_alike(model, X, path):
    pb.to_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    predicted, *probabilities = session.run(None, feed(session, X))
    if probabilities:
        assert predicted.tolist() == model.predict(X).tolist()
        assert_allclose(probabilities[0], model.predict_proba(X), rtol=1e-5, atol=1e-7)
    else:
        assert_allclose(predicted, model.predict(X), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("fixture", DENSE, ids=lambda f: f"{f.parent.name}-{f.stem}")
def test_the_runtime_agrees_on_gaps_new_categories_and_far_values(fixture, tmp_path):
    model = pb.load(fixture)
    X = awkward_rows()
    if not model.encoder_.sources:
        X = pictures(20, seed=5)[0] * np.logspace(0, 3, 20)[:, None]
    model = model.compact() if hasattr(model, "compact") else model
    assert_served_alike(model, X, tmp_path / "model.onnx")


def test_rare_missing_and_numbered_levels_and_a_column_named_like_an_output(tmp_path):
    rng = np.random.default_rng(0)
    towns = np.append(rng.choice(["Köln", "Oslo", ""], 95), list("abcde"))
    X = pd.DataFrame({"label": towns, "zone": pd.Categorical(rng.choice(["1", "2"], 100))})
    model = pb.ANRClassifier(epochs=5, random_state=0).fit(X, rng.integers(3, size=100))
    assert {"label is rare", "label is missing"} < set(model.encoder_.names)
    new = pd.DataFrame({"label": ["KÖLN", "", "a", "Rome"], "zone": ["1.0", "2", "", "3"]})
    assert_served_alike(model, new, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("name", "message"), [("pbdn_gibbs", r"compact\(\)"), ("anr_convolution", "filters")]
)
def test_what_cannot_be_exported_is_refused(name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        pb.to_onnx(pb.load(FOLDER / "format_1" / f"{name}.nc"), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
