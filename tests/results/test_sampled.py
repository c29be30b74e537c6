import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import pbdn_pymc as pb

QUIET = {
    "chains": 2,
    "cores": 1,
    "random_seed": 0,
    "quiet": True,
    "compute_convergence_checks": False,
}


@pytest.fixture(scope="module")
def planted():
    """An iSHM of labels whose positive rows form three groups, each high in its own feature."""
    rng = np.random.default_rng(0)
    group, values = rng.choice(4, 1000, p=[0.55, 0.2, 0.15, 0.1]), rng.normal(size=(1000, 5))
    values[np.arange(1000), group] += 5 * (group > 0)
    X = pd.DataFrame(values, np.arange(1000) + 1000, ["noise", "a", "b", "c", "more noise"])
    with pb.ishm_model(X, group > 0):
        return pm.sample(40, tune=100, **QUIET), X, group


def rate(idata, X, prefix=""):
    r, beta = (idata["posterior"][prefix + name].values for name in ("r", "beta"))
    hidden = np.logaddexp(0, beta[..., :1] + beta[..., 1:] @ X.to_numpy().T)
    return np.einsum("cdk,cdki->cdi", r, hidden).reshape(-1, len(X))


def test_three_planted_subtypes_are_found_and_supported(planted):
    idata, X, group = planted
    table, shares = pb.subtypes(idata), pb.shares(idata, X)
    assert [words.split()[:2] for words in table["description"]] == [["high", v] for v in "abc"]
    # Over 8 seeds the least support was 0.991 (sd 0.005), the shares were off by an sd of 0.004
    # at most, and the Rand index was 0.996 (sd 0.005). Each limit is 5 sd away.
    assert table["support"].min() > 0.966
    assert_allclose(table["share"], np.bincount(group)[1:] / np.sum(group > 0), atol=0.02)
    assert shares.index.equals(X.index) and shares.columns.equals(table.index)
    assert adjusted_rand_score(group[group > 0], shares.idxmax(axis=1)[group > 0]) > 0.97
    assert_allclose(pb.shares(idata, X.iloc[5:8, ::-1]), shares.iloc[5:8])


def test_labels_are_explained_as_probabilities(planted):
    idata, X, _ = planted
    p = -np.expm1(-rate(idata, X.assign(b=3.0))).mean(axis=1)
    curve = pb.effects(idata, X, "b", grid=[3.0], prob=0.5)
    ends = np.quantile(p, [0.25, 0.75], method="weibull")
    assert_allclose(curve.iloc[0], [3, p.mean(), *ends], rtol=1e-4)
    assert set(pb.importance(idata, X).index[-2:]) == {"noise", "more noise"}
    parts = pb.contributions(idata, X.head(5))
    assert_allclose(parts.sum(axis=1), -np.expm1(-rate(idata, X.head(5))).mean(axis=0), atol=1e-4)
    assert pb.plots.waterfall(idata, X, ax=Figure().subplots()).get_xlabel() == "probability"


def test_a_link_says_what_to_explain(planted):
    idata, X, _ = planted
    curve = pb.effects(idata, X, "a", grid=[2.0], link=lambda f: np.concatenate([f, 2 * f], -1))
    assert curve["output"].tolist() == [0, 1]
    assert_allclose(curve["mean"], rate(idata, X.assign(a=2.0)).mean() * np.array([1, 2]), 1e-4)
    with pytest.raises(ValueError, match=r"link must return .* \(draws, rows, outputs\)"):
        pb.importance(idata, X, link=np.mean)


def test_a_result_without_its_training_rows_asks_for_them(planted):
    idata, X, _ = planted
    bare = idata.copy()
    bare["constant_data"] = idata["constant_data"].to_dataset().drop_vars("X")
    with pytest.raises(ValueError, match="does not hold X, so pass the training rows"):
        pb.shares(bare, X)
    with pytest.raises(ValueError, match="as background="):
        pb.contributions(bare, X)
    pd.testing.assert_frame_equal(pb.subtypes(bare, X), pb.subtypes(idata))
    with pytest.raises(ValueError, match="lost the constant_data"):
        pb.subtypes(idata.drop_nodes("constant_data"), X)
    with pytest.raises(ValueError, match="needs are missing: 'a'"):
        pb.effects(idata, X.drop(columns="a"), "b")


def test_a_deep_network_is_explained_by_its_value_in_the_model(planted):
    X = planted[1].head(60)
    with pm.Model():
        f = pm.Deterministic("value", pb.pbdn("f", X, depth=2, outputs=2))
        pb.ishm("other", X)
        prior = pm.sample_prior_predictive(30, random_seed=0)
    idata = xr.DataTree.from_dict(
        {"posterior": prior["prior"], "constant_data": prior["constant_data"]}
    )
    parts = pb.contributions(idata, X, label=1, name="f")
    assert_allclose(parts.sum(axis=1), prior["prior"][f.name].values[0, ..., 1].mean(axis=0), 1e-5)
    with pytest.raises(ValueError, match="name must say which submodel"):
        pb.importance(idata, X)
    with pytest.raises(ValueError, match="Only an ishm has subtypes"):
        pb.subtypes(idata, name="f")


def drawn_from(model):
    """A result whose posterior is the prior, which is quick and serves as well."""
    prior = pm.sample_prior_predictive(10, model=model, random_seed=0)
    groups = {"posterior": prior["prior"], "constant_data": prior["constant_data"]}
    return xr.DataTree.from_dict(groups)


RAW = np.random.default_rng(0).normal([50, 20, 5], [10, 5, 1], (40, 3))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "prepare",
    [lambda X: (X - RAW.mean(axis=0)) / RAW.std(axis=0), lambda X: X[10:, ::-1] / 20],
    ids=["scaled", "sliced"],
)
@pytest.mark.slow
def test_the_users_container_is_never_taken_for_the_inputs(prepare):
    with pm.Model() as model:
        pm.Deterministic("rate", pb.ishm("f", prepare(pm.Data("X", RAW)), max_hyperplanes=3))
    idata, Z = drawn_from(model), prepare(RAW)
    with pytest.raises(ValueError, match="as background="):
        pb.contributions(idata, Z)
    for function in (pb.subtypes, pb.shares, pb.diagnostics, pb.relabel):
        with pytest.raises(ValueError, match="scaled as the submodel read them"):
            function(idata)
    baseline = rate(idata, pd.DataFrame(Z.mean(axis=0)[None]), "f::").mean()
    subtypes, table = pb.subtypes(idata, Z), pb.diagnostics(idata, Z)
    with model:
        pm.set_data({"X": RAW[:20] + 100})  # the rows that were sampled still count
        assert_allclose(pb.contributions(idata, Z, link=np.abs)["baseline"], baseline, rtol=1e-4)
        pd.testing.assert_frame_equal(pb.subtypes(idata), subtypes)
        assert_allclose(pb.diagnostics(idata).iloc[-1], table.iloc[-1])


def test_a_submodel_of_an_array_reads_a_frame_by_position_under_its_names():
    Z = (RAW - RAW.mean(axis=0)) / RAW.std(axis=0)
    with pm.Model() as model:
        pb.ishm("f", Z, max_hyperplanes=3)
    idata, frame = drawn_from(model), pd.DataFrame(Z, columns=["x1", "x2", "x3"])
    assert_allclose(pb.effects(idata, frame, "x1"), pb.effects(idata, Z, 0))
    assert pb.reasons(idata, frame.head(1)).loc[0, "value"].to_dict() == frame.iloc[0].to_dict()
    assert list(pb.subtypes(idata, frame).columns[-3:]) == ["x1", "x2", "x3"]
    with pytest.raises(ValueError, match="by name or by position"):
        pb.importance(idata, frame.set_axis(["x2", "x1", "x0"], axis=1))
