import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance

import pbdn_pymc as pb
from pbdn_pymc.explain.naming import decoded
from pbdn_pymc.explain.subtypes import subtypes_of
from pbdn_pymc.network import rows
from pbdn_pymc.network.layers import Layer, Side
from pbdn_pymc.network.machine import Machine


def steps_at(*edges):
    """A layer on one feature, whose sides fire steeply below 0 and above each edge."""
    below = Machine(np.ones(1), np.array([[0.0, -50.0]]))
    above = Machine(np.ones(len(edges)), np.array([[-50.0 * edge, 50.0] for edge in edges]))
    return Layer(rows.Scaling(np.zeros(1), np.ones(1)), (Side(below), Side(above)))


def test_planted_subtypes_are_found_in_the_users_units(clinic):
    model, X, _ = clinic
    table = model.subtypes()
    assert list(table.columns) == ["weight_", "share", *X.columns]
    young, old = table.loc["ill"].nlargest(2, "share").itertuples()
    assert (young.age, old.age) == pytest.approx((25, 75), abs=3)
    assert (young.share, old.share) == pytest.approx((2 / 3, 1 / 3), abs=0.1)
    assert (young.smoker, old.smoker, young.ward) == ("yes", "no", "north")
    assert abs(young.seen - X["seen"].mean()) < pd.Timedelta(days=7)
    assert young.weight == pytest.approx(80, abs=4)


def test_encoded_subtypes_give_the_share_of_every_level(clinic):
    table = clinic[0].subtypes(encoded=True)
    assert_allclose(table[["ward=east", "ward=north", "ward=west"]].sum(axis=1), 1)


def test_a_deep_subtype_is_the_papers_weighted_mean_of_the_original_features(moons):
    model, X, _ = moons
    table = model.subtypes()
    fires = -np.expm1(-model.transform(X) * table["weight"].to_numpy())
    assert_allclose(table[X.columns], fires.T @ X / fires.sum(axis=0)[:, None])


@pytest.mark.parametrize("layer", [0, 1])
def test_explanations_sum_to_one_and_average_to_the_shares(moons, layer):
    model, X, y = moons
    shares, table = model.explain(X, layer), model.subtypes(layer)
    assert shares.index.equals(X.index) and shares.columns.equals(table.index)
    for label in model.classes_:
        assert_allclose(shares[label].sum(axis=1), 1)
        assert_allclose(shares[label][y == label].mean(), table.loc[label, "share"])


def test_explain_names_the_subtype_that_a_row_belongs_to(clinic):
    model, X, y = clinic
    ill = X[y == "ill"]
    ages = model.subtypes().loc["ill", "age"][model.explain(ill)["ill"].idxmax(axis=1)]
    assert np.mean((ages.to_numpy() > 50) == (ill["age"] > 50)) > 0.98


def test_a_subtype_of_one_or_two_rows_is_withheld():
    X = np.append(np.linspace(-1, 1, 40), [7.0, 9.0])[:, None]
    found = subtypes_of([steps_at(0, 5, 8)], 0, X, (X[:, 0] > 0).astype(int))
    assert np.isnan(found["mean"][:, 0]).tolist() == [False, False, True, True]
    assert np.isfinite(found["share"]).all()


def test_a_withheld_subtype_is_a_gap_in_every_kind_of_column(clinic):
    encoder = clinic[0].encoder_
    assert decoded(np.full((1, len(encoder.names)), np.nan), encoder).isna().all(axis=None)


def test_sparse_rows_are_read_in_chunks_to_the_same_answer(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200_000, 1))
    layers, codes = [steps_at(0, 1)], (X[:, 0] > 0).astype(int)
    whole, stored = subtypes_of(layers, 0, X, codes), sparse.csr_array(X)
    monkeypatch.setattr(rows, "CHUNK_CELLS", 2**15)
    tracemalloc.start()
    try:
        chunked = subtypes_of(layers, 0, stored, codes)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2
    for name in whole:
        assert_allclose(chunked[name], whole[name])


def test_a_compact_model_explains_itself_in_the_same_way(moons):
    model, X, _ = moons
    pd.testing.assert_frame_equal(model.compact().subtypes(), model.subtypes())
    pd.testing.assert_frame_equal(model.compact().explain(X), model.explain(X))


def test_scikit_learns_inspection_tools_find_the_column_that_matters(clinic):
    model, X, y = clinic
    importance = permutation_importance(model, X, y, n_repeats=1, random_state=0)
    assert X.columns[importance.importances_mean.argmax()] == "age"
    curve = partial_dependence(model, X, ["age"], custom_values={"age": [25.0, 50.0, 75.0]})
    assert_allclose(curve["average"][0], [0, 1, 0], atol=0.2)


@pytest.mark.parametrize("layer", [2, -3, 0.0, True, "top"])
def test_a_layer_that_is_not_there_is_named(moons, layer):
    with pytest.raises(ValueError, match=r"layer must be an integer from -2 to 1 \(.*depth 2"):
        moons[0].subtypes(layer)


@pytest.mark.parametrize("method", ["subtypes", "polytope", "diagnostics", "idata", "summary"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(pb.PBDNClassifier(), method)()
