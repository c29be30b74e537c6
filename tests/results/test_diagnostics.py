import warnings

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pymc.step_methods import BlockedStep
from scipy import stats

import pbdn_pymc as pb
from pbdn_pymc.numerics import rows
from pbdn_pymc.results.convergence import check_chains
from pbdn_pymc.results.diagnosis import predictions_disagree
from pbdn_pymc.results.submodels import find_submodel
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.inputs import Inputs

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
    description = Inputs(TableEncoder.for_array(2)).described({"container": f"{prefix}X"})
    data = {f"{prefix}X": X, f"{prefix}description": description}
    return az.from_dict(
        {"posterior": drawn, "constant_data": data, "observed_data": {"y": Y}},
        dims={f"{prefix}r": [planes], f"{prefix}beta": [planes, f"{prefix}coefficient"]},
    )


def test_the_table_is_blind_to_labels_and_to_chunks(monkeypatch):
    ordered = pb.diagnostics(result(shuffle=False))
    monkeypatch.setattr(rows, "CHUNK_CELLS", 7000)
    pd.testing.assert_frame_equal(pb.diagnostics(result()), ordered, rtol=0.02)
    assert ordered.loc["active_hyperplanes", ["mean", "sd"]].tolist() == [2, 0]
    assert ordered["r_hat"].max() < 1.05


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
    with pytest.warns(pb.ChainWarning, match="differ by 0.1 on"):
        check_chains(drift, "")


def test_a_full_truncation_gets_a_warning():
    with pytest.warns(pb.TruncationWarning, match="2 of its 2.*Raise max_hyperplanes"):
        pb.diagnostics(result(shuffle=False).isel(hyperplane=[0, 1], missing_dims="ignore"))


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
    for group in ("posterior", "constant_data"):
        both[group] = both[group].to_dataset().merge(result()[group].to_dataset())
    with pytest.raises(ValueError, match=r"which submodel to read, among \['risk', ''\]"):
        pb.diagnostics(both)
    pd.testing.assert_frame_equal(pb.diagnostics(both, name="risk"), expected)
    assert pb.relabel(both, name="risk")["posterior"]["r"].equals(both["posterior"]["r"])


@pytest.mark.parametrize(
    ("dropped", "given", "message"),
    [
        ("X", {}, "does not hold X, so pass the training rows"),
        ("constant_data", {"X": X}, "lost the constant_data"),
        ("observed_data", {}, "pass the iSHM's labels as y"),
        ("posterior", {}, "no posterior group"),
        ("X", {"X": X[:, :1]}, "has 1 features, .* expecting 2"),
        ("X", {"X": X * np.nan}, "X contains NaN"),
        ("observed_data", {"y": Y[:5]}, "X has 120 rows"),
        ("observed_data", {"y": Y + 1}, "only 0 and 1"),
    ],
)
def test_errors_name_their_cause(dropped, given, message):
    idata = result().drop_nodes(dropped, errors="ignore")
    if dropped == "X":
        idata["constant_data"] = idata["constant_data"].to_dataset().drop_vars("X")
    with pytest.raises(ValueError, match=message):
        pb.diagnostics(idata, **given)


def test_a_classifier_is_pointed_to_its_own_method():
    with pytest.raises(TypeError, match=r"its own diagnostics\(\)"):
        pb.diagnostics(pb.PBDNClassifier())


def sample(draws=100, **options):
    defaults = {"chains": 2, "cores": 1, "random_seed": 0, "progressbar": False}
    return pm.sample(draws, tune=draws, **defaults | options)


EXPOSURE = np.linspace(0.2, 5, len(X))


@pytest.mark.parametrize("likelihood", [pb.BernoulliPoisson, pm.Poisson])
@pytest.mark.slow
def test_the_log_likelihood_is_the_models_own(likelihood):
    counts = np.random.default_rng(0).poisson(EXPOSURE * np.logaddexp(0, 2 * X[:, 0]))
    with pm.Model() as model:
        y = counts if likelihood is pm.Poisson else np.minimum(counts, 1)
        likelihood("y", pb.ishm("risk", X) * EXPOSURE, observed=y)
        idata = sample(compute_convergence_checks=False)
    r, beta = (idata.posterior[f"risk::{each}"].values for each in ("r", "beta"))
    rate = (r[..., None] * np.logaddexp(0, beta[..., :1] + beta[..., 1:] @ X.T)).sum(axis=2)
    mean = rate * EXPOSURE
    binary = np.where(y, np.log(-np.expm1(-mean)), -mean)
    trace = (stats.poisson.logpmf(y, mean) if likelihood is pm.Poisson else binary).sum(axis=-1)
    expected = [trace.mean(), az.rhat(trace), az.ess(trace), az.mcse(trace)]
    unrecorded = idata.drop_nodes("sample_stats")
    unrecorded["sample_stats"] = (
        idata["sample_stats"].to_dataset().rename(observed_logp="lp")[["lp"]]
    )
    for table in (pb.diagnostics(idata), pb.diagnostics(unrecorded, model=model)):
        found = table.loc["log_likelihood", ["mean", "r_hat", "ess_bulk", "mcse_mean"]]
        assert_allclose(found, [float(each) for each in expected], rtol=1e-3)
        assert "rate_worst_row" in table.index
    assert "log_likelihood" not in pb.diagnostics(unrecorded).index


def test_unstandardised_inputs_are_named_when_declared_and_when_judged():
    raw = pd.DataFrame({"age": 50 + 10 * X[:, 0], "dose": X[:, 1]})
    with pytest.warns(pb.ScaleWarning, match="not standardised: age has mean") as caught:
        model = pb.ishm_model(raw.to_numpy(), Y, feature_names=list(raw))
    assert caught[0].filename == __file__ and "dose" not in str(caught[0].message)
    idata = sample(5, model=model, quiet=True)
    with pytest.warns(pb.ScaleWarning, match="age"):
        pb.diagnostics(idata)


def alarms(caplog):
    return [line for line in caplog.messages if "rhat" in line]


def test_a_healthy_sample_raises_no_alarm_about_label_switching(caplog):
    with caplog.at_level("INFO", "pymc"), pb.ishm_model(X, Y):
        idata = sample(400)
    raw = az.rhat(idata, var_names=["log_r", "beta"])
    assert max(raw["log_r"].max(), raw["beta"].max()) > 1.01  # where PyMC's own alarm starts
    assert not alarms(caplog)


@pytest.mark.slow
def test_the_alarm_stands_if_predictions_disagree(caplog):
    step = pb.Gibbs(augmentation="counts", sweeps=1, model=(model := pb.ishm_model(X, Y)))
    with caplog.at_level("INFO", "pymc"):
        sample(model=model, step=step)
    assert alarms(caplog)


def test_the_alarm_stands_for_the_users_own_variable(caplog):
    with caplog.at_level("INFO", "pymc"), pb.ishm_model(X, Y):
        sample(400, step=Drifting([pm.Normal("drifting")]))
    assert alarms(caplog)


class Drifting(BlockedStep):
    def __init__(self, variables):
        self.vars = [pm.modelcontext(None).rvs_to_values[each] for each in variables]
        self.rng = np.random.default_rng(0)

    def step(self, point):
        return point | {"drifting": np.array(point["drifting"] + 1)}, [{}]


def network_result(shift=0.0, active=3):
    """Draws of a network of four units near one point, with the units shuffled in each draw."""
    with pm.Model() as model:
        pm.Normal("y", pb.pbdn("f", X, widths=[4]), observed=X[:, 0])
    rng, start = np.random.default_rng(0), model.initial_point()
    raw = rng.normal(size=19) + 0.02 * rng.normal(size=(2, 100, 19))
    raw[1, :, -3] += shift
    order = rng.random((2, 100, 4)).argsort(axis=-1)
    units = np.take_along_axis(raw[..., :12].reshape(2, 100, 4, 3), order[..., None], axis=2)
    raw[..., :12] = units.reshape(2, 100, 12)
    raw[..., 12:16] = np.take_along_axis(raw[..., 12:16], order, axis=2)
    drawn = {"f::raw": raw, "f::log_scale": np.zeros((2, 100, len(start["f::log_scale"])))}
    drawn |= {"f::relevance": np.ones((2, 100, 2)), "f::unit_weight": np.ones((2, 100, 4))}
    groups = {"posterior": drawn, "sample_stats": {"active_units": np.full((2, 100), active)}}
    dims = {name: list(each) for name, each in model.named_vars_to_dims.items()}
    constants = {"f::X": X, "f::description": model["f::description"].get_value()}
    data = {"constant_data": constants, "observed_data": {"y": X[:, 0]}}
    coords = {dim: list(labels) for dim, labels in model.coords.items()}
    return az.from_dict(groups | data, coords=coords, dims=dims), model


def test_a_deep_network_is_judged_on_what_the_order_of_its_units_cannot_affect():
    idata, model = network_result()
    table = pb.diagnostics(idata, model=model)
    assert list(table.index[:3]) == ["log_likelihood", "active_units", "output_median_row"]
    assert table["r_hat"].max() < 1.05 and not predictions_disagree(idata, model)
    outputs = find_submodel(idata).fit().response_draws(X)[..., 0]
    assert outputs.std(axis=0).mean() < 0.2 * outputs.std()
    expected = stats.norm.logpdf(X[:, 0], outputs).sum(axis=-1).mean()
    assert table.loc["log_likelihood", "mean"] == pytest.approx(expected)


def test_a_deep_network_gets_the_warnings():
    idata, model = network_result(shift=3.0)
    with pytest.warns(pb.ChainWarning, match="predicted outputs differ"):
        pb.diagnostics(idata)
    assert predictions_disagree(idata, model)
    with pytest.warns(pb.TruncationWarning, match="4 of its 4.*Raise widths"):
        pb.diagnostics(network_result(active=4)[0])
    with pytest.raises(ValueError, match="is a pbdn"):
        pb.relabel(idata)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [pb.PBDNClassifier, pb.PBDNRegressor])
def test_an_estimators_posterior_gets_the_table_of_its_fit(estimator):
    frame = pd.DataFrame({"age": 50 + 10 * X[:, 0], "side": np.where(X[:, 1] > 0, "left", "right")})
    y = Y if estimator is pb.PBDNClassifier else X.sum(axis=1)
    model = estimator(max_depth=1, draws=20, tune=20, random_state=0).fit(frame, y)
    idata, own = model.posterior(frame, y), model.diagnostics().tail(3)  # the joint network's
    table = pb.diagnostics(idata)
    assert list(table.index) == list(own.index.get_level_values("quantity"))
    assert_allclose(table[["mean", "sd", "chain_gap"]], own[["mean", "sd", "chain_gap"]], 1e-4)
    assert pb.diagnostics(model.posterior(frame)).equals(table.iloc[1:])
    with pytest.raises(ValueError, match=r"Make it with posterior\(X, y\)"):
        pb.diagnostics(model.posterior())
    with pytest.raises(ValueError, match="Pass the estimator itself"):
        pb.importance(idata, X)
