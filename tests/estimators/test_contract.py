"""The PBDN estimators among scikit-learn's tools, and on frames as people have them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fixtures.make import QUICK_PBDN, orchard
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_estimator

import pbdn_pymc as pb
from pbdn_pymc.tables.roles import ColumnWarning


def quick(**options):
    return pb.PBDNClassifier(**QUICK_PBDN | options)


TINY = {"depth": 1, "max_hyperplanes": 5, "chains": 1, "draws": 8, "tune": 15}


# These chains are too short to converge, and some checks fit labels that are noise.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        pb.PBDNClassifier(**TINY),
        pb.PBDNClassifier("sgd", batches=200, **TINY),
        pb.PBDNRegressor(**TINY),
    ],
    ids=["gibbs", "sgd", "regressor"],
)
@pytest.mark.slow
def test_scikit_learns_checks_pass(model):
    results = check_estimator(model, on_skip=None, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failed == {}
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize(
    "model",
    [pb.PBDNCausal(), pb.PBDNSurvival(monotonic_cst={"age": 1})],
    ids=["causal", "survival"],
)
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_get_params_invariance",
        "check_set_params",
        "check_do_not_raise_errors_in_init_or_set_params",
    ],
)
def test_estimators_that_need_more_than_y_pass_the_checks_that_do_not_fit(model, check):
    assert getattr(estimator_checks, check)(type(model).__name__, model) is None


def test_its_hidden_layer_lets_a_linear_model_in_a_pipeline_separate_circles():
    X, y = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    pipeline = make_pipeline(StandardScaler(), quick(), LogisticRegression())
    pipeline.set_output(transform="pandas").fit(X[:200], y[:200])
    assert pipeline.score(X[200:], y[200:]) > 0.95
    assert len(pipeline[-1].feature_names_in_) == pipeline[1].widths_[-1]


def test_a_grid_search_finds_that_a_ring_needs_several_hyperplanes():
    X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    search = GridSearchCV(
        quick(refine=False), {"max_hyperplanes": [1, 10]}, cv=2, error_score="raise"
    )
    with pytest.warns(pb.TruncationWarning, match="1 of its 1"):
        search.fit(X, y)
    assert search.best_params_ == {"max_hyperplanes": 10}
    assert search.best_score_ > 0.9


def test_a_frame_is_cross_validated():
    X, y = orchard(180, seed=0)
    scores = cross_val_score(quick(), X, y["grade"], cv=3, scoring="neg_log_loss")
    assert (scores > -np.log(3) / 2).all()


@pytest.mark.parametrize("inference", ["gibbs", "map", "sgd"])
@pytest.mark.slow
def test_each_of_several_classes_gets_a_machine_in_each_layer(inference):
    corners = [[0, 0], [6, 0], [0, 6], [6, 6]]
    X, codes = make_blobs(240, centers=corners, random_state=0)
    y = np.array(["west", "south", "north", "east"])[codes]
    model = quick(inference=inference, depth=2, batches=500).fit(X[:160], y[:160])
    assert model.classes_.tolist() == ["east", "north", "south", "west"]
    assert [len(head.sizes) for head in model.network_.heads] == [4, 4]
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X[160:], y[160:]) > 0.95


@pytest.fixture(scope="module")
def table():
    X, y = orchard(240, seed=4)
    X = X.astype({"soil": "category", "picked": "datetime64[us]"})
    X.insert(0, "tree", [f"Tree {row}" for row in X.index])
    with pytest.warns(ColumnWarning, match="'tree'"):
        return quick().fit(X[:160], y["grade"][:160]), X, y["grade"]


def test_a_mixed_frame_is_learnt_and_read_by_name(table):
    model, X, y = table
    assert model.score(X[160:], y[160:]) > 0.8
    rearranged = X.drop(columns="tree").iloc[:, ::-1].assign(note="anything")
    assert_array_equal(model.predict_proba(rearranged), model.predict_proba(X))


def test_polars_gives_what_pandas_gives(table):
    model, X, y = table
    frame = pl.from_pandas(X)
    with pytest.warns(ColumnWarning, match="'tree'"):
        again = quick().fit(frame[:160], pl.Series(y[:160]))
    assert_array_equal(again.predict_proba(frame), model.predict_proba(X))
    assert again.predict(frame).tolist() == model.predict(X).tolist()


def test_an_unseen_category_predicts_about_the_average_of_the_seen_ones(table):
    model, X, _ = table
    *seen, unseen = (model.predict_proba(X.assign(soil=s)) for s in ("clay", "loam", "sand", "ash"))
    assert np.abs(unseen - np.mean(seen, axis=0)).mean() < np.ptp(seen, axis=0).mean() / 2


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [-1.0, 7.0],
        [1, "other"],
        [datetime.date(2024, 1, 1), datetime.date(2025, 1, 1)],
        pd.cut([1, 5], [0, 2, 9]),
    ],
    ids=str,
)
def test_labels_of_any_type_come_back_as_given_also_from_a_file(labels, tmp_path):
    X, codes = make_blobs(40, centers=[[0, 0], [9, 9]], random_state=0)
    y = pd.Series(labels)[codes]
    pb.save(quick(chains=1, draws=5, tune=10).fit(X, y), tmp_path / "model.nc")
    predicted = pb.load(tmp_path / "model.nc").predict(X)
    assert list(map(repr, predicted.tolist())) == list(map(repr, y.tolist()))
