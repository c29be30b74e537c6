"""The scikit-learn contract, and the errors for bad options and input."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import pbdn_pymc as pb
from pbdn_pymc.anr.plan import MAP_CELLS

X = np.random.default_rng(0).normal(size=(40, 4))
Y = (X[:, 0] > 0).astype(int)


@pytest.mark.parametrize("name", ["ANRRegressor", "ANRClassifier"])
@pytest.mark.slow
def test_check_estimator(name):
    results = check_estimator(getattr(pb, name)(epochs=40), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"widths": 5}, "widths must be a tuple"),
        ({"widths": (0,)}, "Each entry of widths"),
        ({"widths": ()}, "both empty"),
        ({"widths": (9,), "max_width": 8}, "exceeds max_width"),
        ({"filters": (2,)}, "need image_shape"),
        ({"image_shape": (3, 3, 1)}, "needs 9 columns, but X has 4"),
        ({"max_shift": 1}, "max_shift=1 needs images"),
        ({"gamma": -1}, "gamma"),
        ({"gamma": None}, "gamma"),
        ({"weight_scale": "wide"}, "weight_scale"),
        ({"epochs": 0}, "epochs"),
        ({"rule": "greedy"}, "rule must be one of"),
        ({"inference": "gibbs"}, "inference must be one of"),
        ({"learning_rate": 1e30}, "diverged.*Lower learning_rate"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        pb.ANRRegressor(**{"epochs": 4, "random_state": 0} | options).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "inputs", "y", "message"),
    [
        ("ANRRegressor", np.where(X > 1, np.inf, X), Y, "X contains infinity at row"),
        ("ANRRegressor", X, ["a"] * 40, "needs numbers in y"),
        ("ANRClassifier", X, X[:, 0], "y is continuous"),
        ("ANRClassifier", X, Y * 0, "only one class"),
    ],
)
def test_bad_input_is_named(name, inputs, y, message):
    with pytest.raises(ValueError, match=message):
        getattr(pb, name)().fit(inputs, y)


@pytest.mark.parametrize(
    ("inputs", "y"),
    [(np.where(X > 1, np.inf, X), Y), (X[:, 0], Y), (X[:0], Y[:0]), (X, Y[1:]), (X, Y * 0)],
    ids=["infinity", "one axis", "no rows", "lengths", "one class"],
)
def test_bad_input_gets_the_same_error_as_from_pbdn(inputs, y):
    messages = set()
    for estimator in (pb.ANRClassifier, pb.PBDNClassifier):
        with pytest.raises(ValueError) as error:
            estimator(random_state=0).fit(inputs, y)
        messages.add(str(error.value).replace(estimator.__name__, ""))
    assert len(messages) == 1


def test_a_failed_fit_leaves_the_earlier_one():
    model = pb.ANRClassifier(epochs=4, random_state=0).fit(X, Y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate=1e30).fit(X[:, :2], Y + 5)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert model.classes_.tolist() == [0, 1]


def test_find_map_refuses_a_large_table():
    inputs = np.zeros((40, MAP_CELLS // 40 + 1), np.uint8)
    with pytest.raises(ValueError, match='Use inference="sgd"'):
        pb.ANRRegressor(inference="map", random_state=0).fit(inputs, Y)


def test_a_frame_with_text_and_gaps_fits_as_it_is():
    frame = pd.DataFrame({"size": np.where(X[:, 1] > 1, np.nan, X[:, 1]), "kind": Y})
    frame["kind"] = frame["kind"].map({0: "oak", 1: "ash"})
    model = pb.ANRClassifier(epochs=200, random_state=0).fit(frame, Y)
    assert model.score(frame, Y) == 1


def test_a_constant_target_is_predicted():
    model = pb.ANRRegressor(epochs=200, random_state=0).fit(X, np.full(40, 7.0))
    np.testing.assert_allclose(model.predict(X), 7, atol=0.05)
