"""The names that we make up for an array's columns are never matched against the user's."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import pbdn_pymc as pb
from pbdn_pymc.plots.plane import Plane

X = np.random.default_rng(0).normal(size=(80, 3))
FRAME = pd.DataFrame(X, columns=["x1", "x2", "x3"])

pytestmark = pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")


@pytest.mark.parametrize("training", [X, np.ma.masked_greater(X, 2.2)], ids=["plain", "masked"])
@pytest.mark.parametrize("names", [["x1", "x2", "x3"], ["x2", "x0", "x1"], list("abc"), [1, 2, 3]])
def test_a_model_of_an_array_explains_a_frame_under_its_names(formula, training, names):
    model = formula(lambda x, slope: slope * (3 * x["x0"] + x["x1"]), [1.0]).fit(training)
    frame, texts = pd.DataFrame(X, columns=names), [str(name) for name in names]
    curve = model.effects(frame, names[0], grid=[0.0, 1.0])
    assert curve.columns[0] == texts[0]
    assert_allclose(curve["mean"], np.array([0, 3]) + X[:, 1].mean())
    assert list(model.importance(frame).index) == texts
    reasons = model.reasons(frame.head(1), background=np.zeros((1, 3))).loc[0].loc[texts]
    assert_allclose(reasons["value"].astype(float), X[0])
    assert_allclose(reasons["mean"], X[0] * [3, 1, 0], atol=1e-9)
    ax = pb.plots.effects(model, frame, names[0], ax=Figure().subplots())
    assert ax.get_xlabel() == texts[0]
    assert_allclose(np.polyfit(*ax.lines[0].get_data(), 1)[0], 3)
    plane = Plane.of(frame, None, 4, model)
    assert plane.places == [0, 1]
    assert_allclose(plane.points, X[:, :2])


def test_a_model_of_a_frame_maps_an_array_under_its_own_names(formula):
    model = formula(lambda x, slope: slope * (3 * x["x1"] + x["x2"]), [1.0]).fit(FRAME)
    plane = Plane.of(X, None, 4, model)
    assert [scale.name for scale in plane.scales] == ["x1", "x2"]
    assert_allclose(plane.points, X[:, :2])


def test_the_report_describes_subtypes_by_the_frames_names():
    model = pb.PBDNClassifier(inference="map", max_depth=1, random_state=0).fit(X, X[:, 0] > 0)
    page = pb.plots.report(model, FRAME)
    assert "high x1 (" in page and "high x0 (" not in page
