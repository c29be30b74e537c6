import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import bernoulli

import pbdn_pymc as pb
from pbdn_pymc.results import idata as module

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")


def probabilities(idata, X):
    r, beta = idata["posterior"]["r"].values, idata["posterior"]["beta"].values
    margins = beta[..., :1] + beta[..., 1:] @ np.asarray(X).T
    return -np.expm1(-(r[..., None] * np.logaddexp(0, margins)).sum(axis=2))


@pytest.mark.parametrize("side", [0, 1])
def test_the_posterior_is_in_the_users_names_and_units(moons, side):
    model, X, y = moons
    idata = model.idata(side=side, X=X, y=y)
    assert idata["posterior"]["coefficient"].values.tolist() == ["intercept", "income", "dose"]
    p, positive = probabilities(idata, X), y == model.classes_[side]
    assert_array_equal(idata["observed_data"]["y"], positive)
    assert_allclose(np.exp(idata["log_likelihood"]["y"]), bernoulli.pmf(positive, p), atol=1e-8)
    surplus = idata["posterior_predictive"]["y"].values - p
    assert abs(surplus.sum()) < 4 * np.sqrt((p * (1 - p)).sum())
    assert np.mean(surplus**2) == pytest.approx(np.mean(p * (1 - p)), rel=0.15)


def test_groups_follow_what_is_given(moons):
    model, X, _ = moons
    assert set(model.idata().children) == {"posterior", "sample_stats", "constant_data"}
    assert list(model.idata()["constant_data"].data_vars) == ["description"]
    assert "posterior_predictive" in model.idata(X=X).children
    assert "X" in model.idata(X=X)["constant_data"]
    assert "log_likelihood" not in model.idata(X=X).children


def test_changing_the_result_leaves_the_model_alone(moons):
    model = moons[0]
    idata, before = model.idata(), model.idata()["posterior"].to_dataset().copy(deep=True)
    for variable in idata["posterior"].data_vars.values():
        variable.values[:] = 0
    assert model.idata()["posterior"].to_dataset().equals(before)


def test_arviz_summarises_and_compares(moons):
    model, X, y = moons
    results = {f"layer {layer}": model.idata(layer, X=X, y=y) for layer in (0, 1)}
    assert "beta[0, income]" in az.summary(results["layer 0"]).index
    assert len(X) * np.log(0.5) < az.loo(results["layer 0"]).elpd < 0
    assert set(az.compare(results).index) == set(results)


def test_arviz_plots(moons):
    model, X, y = moons
    idata = model.idata(X=X, y=y)
    traces = az.plot_trace_dist(idata, backend="matplotlib")
    calibration = az.plot_ppc_pava(idata, backend="matplotlib")
    for drawn in (traces, calibration):
        figure = drawn.viz["figure"].item()
        assert all(ax.has_data() for ax in figure.axes)
        plt.close(figure)


def test_loo_works_where_a_row_is_certain_in_every_draw(clinic):
    model, X, y = clinic
    X, y = X.copy(), y.copy()
    X.loc[0, "age"], y[0] = 1e5, "ill"
    idata = model.idata(side=0, X=X, y=y)
    assert az.loo(idata, pointwise=True).elpd_i[0] == pytest.approx(0, abs=1e-9)


def test_a_fixed_hyperparameter_is_left_out_and_a_constant_column_has_no_effect(moons):
    _, X, y = moons
    options = {"depth": 1, "n_networks": 1, "draws": 5, "tune": 5, "random_state": 0}
    model = pb.PBDNClassifier(prior=pb.Prior(c0=1.0), **options)
    posterior = model.fit(np.column_stack([X, np.full(len(X), 7.0)]), y).idata()["posterior"]
    assert set(posterior.data_vars) == {"r", "beta", "gamma0"}
    assert (posterior["beta"].sel(coefficient="x2") == 0).all()


def test_errors_name_their_cause(moons, monkeypatch):
    model, X, y = moons
    with pytest.raises(ValueError, match=r"side must be .*position in \['no', 'yes'\]"):
        model.idata(side="yes")
    with pytest.raises(ValueError, match="needs the rows X"):
        model.idata(y=y)
    with pytest.raises(ValueError, match="X has 200 rows, but y has 5"):
        model.idata(X=X, y=y[:5])
    with pytest.raises(ValueError, match="y holds 1, which is not in classes_"):
        model.idata(X=X, y=[1] * len(X))
    with pytest.raises(ValueError, match="before compact"):
        model.compact().idata()
    monkeypatch.setattr(module, "MAX_POINTWISE", 1000)
    with pytest.raises(ValueError, match="Pass fewer rows"):
        model.idata(X=X)
