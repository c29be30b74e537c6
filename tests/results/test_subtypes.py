import copy
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance

import pbdn_pymc as pb
from pbdn_pymc.numerics import rows
from pbdn_pymc.results.subtypes.membership import averages
from pbdn_pymc.results.subtypes.table import Subtypes
from pbdn_pymc.stacking.heads import NoisyOr
from pbdn_pymc.stacking.layers import Layer
from pbdn_pymc.stacking.stack import Network
from pbdn_pymc.tables.user_columns import columns_of


def steps_at(*edges):
    """A layer on one feature, whose sides fire steeply below 0 and above each edge."""
    beta = np.array([[0.0, -50.0], *([-50.0 * edge, 50.0] for edge in edges)])
    head = NoisyOr(np.ones(len(beta)), np.array([1, len(edges)]))
    return Network((Layer(rows.Scaling(np.zeros(1), np.ones(1)), beta),), (head,))


def test_planted_subtypes_are_found_in_the_users_units(clinic):
    model, X, _ = clinic
    table = model.subtypes()
    assert list(table.columns) == ["weight_", "share", "support", "supported", "description", *X]
    young, old = table.loc["ill"].itertuples()
    # Over 8 seeds the supports and the shares were right to 0.001. The sd was 0.23 for an age,
    # 0.46 for the weight and 0.54 days for the date, and those limits are about 5 sd away.
    assert young.support > 0.99 and old.support > 0.99 and table["supported"].all()
    assert young.description.startswith("low age (2") and "smoker = yes" in young.description
    assert old.description.startswith("high age (7") and "ward" not in old.description
    assert (young.age, old.age) == pytest.approx((25, 75), abs=1.2)
    assert (young.share, old.share) == pytest.approx((2 / 3, 1 / 3), abs=0.01)
    assert (young.smoker, old.smoker, young.ward) == ("yes", "no", "north")
    assert abs(young.seen - X["seen"].mean()) < pd.Timedelta(days=3)
    assert young.weight == pytest.approx(80, abs=2.3)


def test_encoded_subtypes_give_the_share_of_every_level(clinic):
    table = clinic[0].subtypes(encoded=True)
    assert_allclose(table[["ward=east", "ward=north", "ward=west"]].sum(axis=1), 1)


def test_a_deep_subtype_is_the_papers_weighted_mean_of_the_original_features(moons):
    model, X, _ = moons
    table = model.subtypes(-1, merge=False)
    fires = -np.expm1(-model.transform(X) * table["weight"].to_numpy())
    rounding = (table[X.columns] - (fires.T @ X / fires.sum(axis=0)[:, None]).to_numpy()) / X.std()
    assert_allclose(rounding, 0, atol=1 / 32)


@pytest.mark.parametrize(("layer", "merge"), [(0, True), (1, True), (0, False)])
def test_explanations_sum_to_one_and_average_to_the_shares(moons, layer, merge):
    model, X, y = moons
    shares, table = model.explain(X, layer, merge=merge), model.subtypes(layer, merge=merge)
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
    means = averages(steps_at(0, 5, 8), 0, X, np.ones(len(X)))
    assert np.isnan(means[:, 0]).tolist() == [False, False, True, True]


def test_a_subtype_that_one_heavy_row_dominates_is_withheld():
    X, weights = np.linspace(-1, 1, 40)[:, None], np.append(np.ones(39), 100)
    assert np.isnan(averages(steps_at(0), 0, X, weights)[:, 0]).tolist() == [False, True]


def test_merging_sums_weights_and_leaves_out_withheld_averages(clinic):
    model, X, _ = clinic
    first, second = model._read(X)[:2]
    found = {
        "mean": np.array([first, np.nan * first, second, np.nan * first]),
        "share": np.array([0.6, 0.1, 0.2, 0.1]),
        "group": np.array([0, 0, 0, 3]),
        "group_support": np.array([0.9, 0.9, 0.9, 0.8]),
    }
    subtypes = Subtypes(found, np.array([1.0, 2, 3, 4]), pd.RangeIndex(4), merge=True)
    table = subtypes.table(columns_of(model.fit_.inputs), model.network_.layers[0].scaling)
    assert_allclose(
        table.loc[[0, 3], ["weight_", "share", "support"]], [[6, 0.9, 0.9], [4, 0.1, 0.8]]
    )
    assert_allclose(subtypes.means[0], 0.75 * first + 0.25 * second)
    assert table.loc[3, X.columns].isna().all() and table.loc[3, "description"] == "(too few rows)"


def test_a_fit_that_measured_no_support_shows_the_top_layers_hyperplanes_as_unsupported(moons):
    old = copy.copy(moons[0])
    facts = tuple({key: each[key] for key in ("mean", "share")} for each in old.subtypes_)
    old.stages_ = replace(old.stages_, subtypes=facts)
    table = old.subtypes()
    assert table["support"].isna().all() and not table["supported"].any()
    expected = moons[0].subtypes(-1, merge=False, encoded=True)
    pd.testing.assert_frame_equal(old.subtypes(encoded=True), expected)


def test_sparse_rows_are_read_in_chunks_to_the_same_answer(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200_000, 1))
    network, weights = steps_at(0, 1), np.ones(len(X))
    whole, stored = averages(network, 0, X, weights), sparse.csr_array(X)
    monkeypatch.setattr(rows, "CHUNK_CELLS", 2**15)
    tracemalloc.start()
    try:
        chunked = averages(network, 0, stored, weights)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_allclose(chunked, whole)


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
