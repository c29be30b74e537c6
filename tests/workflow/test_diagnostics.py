import warnings
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, make_circles

import pbdn_pymc as pb
from pbdn_pymc.diagnosis import fit_warnings as health
from pbdn_pymc.diagnosis.convergence import check_chains
from pbdn_pymc.network import rows

X = np.random.default_rng(0).normal(size=(120, 2))
Y = (X.max(axis=1) > 0.7).astype(int)
PLANES = np.array([[-2.0, 4.0, 0.0], [-4.0, 0.0, 4.0]])


def result(chains=2, noise=0.05, shift=0.0, prefix="", shuffle=True):
    """Draws of two hyperplanes and three idle slots. `shift` moves the later half of them."""
    rng, shape = np.random.default_rng(1), (chains, 100, 5)
    r = np.array([1, 1, 1e-9, 1e-9, 1e-9]) * np.exp(noise * rng.normal(size=shape))
    beta = 5 * rng.normal(size=(*shape, 3))
    beta[:, :, :2] = PLANES + noise * rng.normal(size=(chains, 100, 2, 3))
    beta.reshape(-1, 5, 3)[chains * 50 :, :2, 0] += shift
    order = rng.random(shape).argsort(axis=-1) if shuffle else np.indices(shape)[2]
    drawn = {
        f"{prefix}r": np.take_along_axis(r, order, axis=2),
        f"{prefix}beta": np.take_along_axis(beta, order[..., None], axis=2),
    }
    planes = f"{prefix}hyperplane"
    return az.from_dict(
        {"posterior": drawn, "constant_data": {"X": X}, "observed_data": {"y": Y}},
        dims={f"{prefix}r": [planes], f"{prefix}beta": [planes, f"{prefix}coefficient"]},
    )


def test_the_table_is_blind_to_labels_and_to_chunks(monkeypatch):
    ordered = pb.diagnostics(result(shuffle=False))
    monkeypatch.setattr(rows, "CHUNK_CELLS", 7000)
    pd.testing.assert_frame_equal(pb.diagnostics(result()), ordered, rtol=0.02)
    assert ordered.loc["active_hyperplanes", ["mean", "sd"]].tolist() == [2, 0]
    assert ordered["r_hat"].max() < 1.05


def test_the_statistics_are_arvizs_of_the_log_likelihood(moons):
    model, X, y = moons
    idata = model.idata(1, 0, X, y)
    trace = idata["log_likelihood"]["y"].sum("row")
    expected = [trace.mean(), az.rhat(trace), az.ess(trace), az.mcse(trace)]
    for table in (model.diagnostics().loc[1, "no"], pb.diagnostics(idata)):
        found = table.loc["log_likelihood", ["mean", "r_hat", "ess_bulk", "mcse_mean"]]
        assert_allclose(found, [float(each) for each in expected], rtol=0.01)


@pytest.mark.parametrize(("chains", "who"), [(2, "chains"), (4, "chains"), (1, "halves")])
def test_chains_in_different_places_get_a_warning_with_a_remedy(chains, who):
    with pytest.warns(pb.ChainWarning, match=f"{who}.* disagree.*Raise tune and draws") as caught:
        table = pb.diagnostics(result(chains, shift=2.0))
    assert caught[0].filename == __file__
    assert table.loc["probability_worst_row", "chain_gap"] > 0.3


def test_a_large_r_hat_with_no_effect_on_predictions_is_quiet():
    assert pb.diagnostics(result(noise=1e-4, shift=0.02))["r_hat"].max() > 1.5


def test_a_gap_that_the_posteriors_own_spread_explains_is_quiet():
    p = np.random.default_rng(0).random((2, 10, 300))
    assert np.abs(p[0].mean(axis=0) - p[1].mean(axis=0)).mean() > 0.08
    with warnings.catch_warnings(record=True) as caught:
        check_chains(p, "")
    assert not caught


def test_chains_that_are_still_drifting_get_a_warning():
    drift = np.linspace(0.1, 0.8, 20)[:, None] + np.array([0.0, 0.1])[:, None, None]
    with pytest.warns(pb.ChainWarning, match="differ by 0.10"):
        check_chains(drift, "")


def test_a_full_truncation_gets_a_warning():
    with pytest.warns(pb.TruncationWarning, match="2 of its 2.*Raise max_hyperplanes"):
        pb.diagnostics(result(shuffle=False).isel(hyperplane=[0, 1], missing_dims="ignore"))


def test_a_fit_that_fills_its_truncation_warns_at_the_callers_line():
    X, y = make_circles(200, noise=0.1, factor=0.4, random_state=0)
    model = pb.PBDNClassifier(depth=1, n_networks=1, chains=1, draws=7, max_hyperplanes=2)
    with pytest.warns(pb.TruncationWarning, match="class '0' in layer 0") as caught:
        model.set_params(random_state=0).fit(X, y)
    assert caught[0].filename == __file__


def test_a_fit_whose_top_chains_disagree_warns(moons):
    model, X, y = moons
    stack = model.networks_[0]
    top = stack.layers[-1]
    mirror = np.array([1.0, -1.0])[:, None, None, None]
    sides = tuple(
        replace(side, posterior=replace(side.posterior, beta=side.posterior.beta * mirror))
        for side in top.sides
    )
    split = model.compact()
    split.networks_ = (replace(stack, layers=(stack.layers[0], replace(top, sides=sides))),)
    with pytest.warns(pb.ChainWarning, match="raise chains or n_networks"):
        split._describe_training(X.to_numpy(), (y == "yes").astype(int))
    assert health.predicted_by_chain(split.networks_, X.to_numpy()).shape == (2, 40, 200)


def test_a_default_fit_of_three_classes_is_quiet_and_has_a_row_for_each():
    model = pb.PBDNClassifier(random_state=0).fit(*load_iris(return_X_y=True))
    table = model.diagnostics()
    assert len(table) == model.depth_ * 3 * 5
    assert table.xs("probability_median_row", level="quantity")["chain_gap"].max() < 0.02


def test_a_point_estimate_has_subtypes_but_no_chains():
    model = pb.PBDNClassifier("sgd", depth=1, batches=300, random_state=0).fit(X, Y)
    assert_allclose(model.subtypes()["share"].groupby("class").sum(), 1)
    assert "chains" not in str(model.summary())
    with pytest.raises(ValueError, match='inference="gibbs"'):
        model.diagnostics()


def test_a_result_of_pm_sample_is_read_as_it_is():
    with pb.ishm_model(X, Y):
        idata = pm.sample(
            100,
            tune=100,
            chains=2,
            cores=1,
            random_seed=0,
            quiet=True,
            compute_convergence_checks=False,
        )
    assert 2 <= pb.diagnostics(idata).loc["active_hyperplanes", "mean"] < 5
    before, after = idata["posterior"], pb.relabel(idata)["posterior"]
    assert_allclose(after["r"], np.exp(after["log_r"]))
    assert_allclose(after["beta"], after["beta_raw"] * np.sqrt(after["b"]))
    assert_allclose(np.sort(after["r"]), np.sort(before["r"]))
    slopes = (
        after["beta"].sel(hyperplane=[0, 1], coefficient=["x0", "x1"]).median(["chain", "draw"])
    )
    assert sorted(slopes.argmax("coefficient").values) == [0, 1]


def test_relabelling_undoes_a_shuffle_and_leaves_its_argument_alone():
    shuffled = result()
    found, truth = pb.relabel(shuffled)["posterior"], result(shuffle=False)["posterior"]
    assert_allclose(found["beta"][:, :, :2], truth["beta"][:, :, :2])
    assert shuffled["posterior"].to_dataset().equals(result()["posterior"].to_dataset())


def test_a_submodel_is_found_by_name():
    both = result(prefix="risk::")
    expected = pb.diagnostics(both)
    both["posterior"] = both["posterior"].to_dataset().merge(result()["posterior"].to_dataset())
    with pytest.raises(ValueError, match=r"which iSHM to read, among \['risk', ''\]"):
        pb.diagnostics(both)
    pd.testing.assert_frame_equal(pb.diagnostics(both, name="risk"), expected)
    assert pb.relabel(both, name="risk")["posterior"]["r"].equals(both["posterior"]["r"])


@pytest.mark.parametrize(
    ("dropped", "given", "message"),
    [
        ("constant_data", {}, "pass the iSHM's inputs as X"),
        ("observed_data", {}, "pass the iSHM's labels as y"),
        ("posterior", {}, "no posterior group"),
        ("constant_data", {"X": X[:, :1]}, r"shape \(rows, 2\)"),
        ("constant_data", {"X": X * np.nan}, "must be finite"),
        ("observed_data", {"y": Y[:5]}, "X has 120 rows"),
        ("observed_data", {"y": Y + 1}, "only 0 and 1"),
    ],
)
def test_errors_name_their_cause(dropped, given, message):
    with pytest.raises(ValueError, match=message):
        pb.diagnostics(result().drop_nodes(dropped), **given)


def test_a_classifier_is_pointed_to_its_own_method(moons):
    with pytest.raises(TypeError, match=r"its own diagnostics\(\)"):
        pb.diagnostics(moons[0])
