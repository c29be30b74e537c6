"""The iSHM as an ordinary PyMC model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats
from sklearn.datasets import make_circles

import pbdn_pymc as pb

X, inner = make_circles(200, noise=0.1, factor=0.4, random_state=0)
X, y = X / X.std(), 1 - inner
UNCOMPILED = {"mode": "FAST_COMPILE"}
SHORT = {"draws": 60, "tune": 60, "chains": 2, "cores": 1, "random_seed": 0, "quiet": True}


def probabilities(posterior, rows):
    r, beta = posterior["r"].values, posterior["beta"].values
    soft = np.logaddexp(0, beta[..., :1] + beta[..., 1:] @ rows.T)
    return -np.expm1(-(r[..., None] * soft).sum(axis=-2))


def error(posterior):
    rows, inside = make_circles(2000, noise=0.1, factor=0.4, random_state=1)
    return np.mean((probabilities(posterior, rows / rows.std()).mean(axis=(0, 1)) > 0.5) == inside)


@pytest.fixture(scope="module")
def fitted():
    model = pb.ishm_model(pd.DataFrame(X, columns=["east", "north"]), y)
    return model, pm.sample(model=model, compute_convergence_checks=False, **SHORT)


def test_the_log_density_is_the_formula():
    rng = np.random.default_rng(0)
    log_r, raw, b, gamma0, c0 = rng.normal(size=4), rng.normal(size=(4, 3)), rng.random(4), 0.7, 2.0
    prior = pb.Prior(gamma0=(2, 3), c0=(4, 5), b=(1.5, 0.2), alpha_shape=2.5)
    beta = raw * np.sqrt(b)[:, None]
    rate = np.logaddexp(0, beta[:, 0] + X @ beta[:, 1:].T) @ np.exp(log_r)
    expected = (
        stats.bernoulli.logpmf(y, -np.expm1(-rate)).sum()
        + stats.loggamma.logpdf(log_r, gamma0 / 4, loc=-np.log(c0)).sum()
        + stats.t.logpdf(raw, 5, scale=2.5**-0.5).sum()
        + stats.gamma.logpdf(b, 1.5, scale=1 / 0.2).sum()
        + stats.gamma.logpdf([gamma0, c0], [2, 4], scale=[1 / 3, 1 / 5]).sum()
    )
    logp = pb.ishm_model(X, y, max_hyperplanes=4, prior=prior).compile_logp(
        jacobian=False, **UNCOMPILED
    )
    logs = {"b_log__": np.log(b), "gamma0_log__": np.log(gamma0), "c0_log__": np.log(c0)}
    assert logp({"log_r": log_r, "beta_raw": raw} | logs) == pytest.approx(expected, rel=1e-7)


def test_one_hyperplane_of_weight_one_is_logistic_regression():
    psi = np.array([-200.0, -3.0, 0.0, 3.0, 800.0])
    for label, sign in ((1, 1), (0, -1)):
        logp = pm.logp(pb.BernoulliPoisson.dist(np.logaddexp(0, psi)), label).eval(**UNCOMPILED)
        np.testing.assert_allclose(logp, special.log_expit(sign * psi), atol=1e-12)


def test_the_trace_is_named_and_holds_nothing_for_each_row(fitted):
    posterior = fitted[1].posterior
    assert set(posterior.data_vars) == {"r", "beta", "log_r", "beta_raw", "b", "gamma0", "c0"}
    assert dict(posterior.sizes) == {"chain": 2, "draw": 60, "hyperplane": 20, "coefficient": 3}
    assert list(posterior["coefficient"]) == ["intercept", "east", "north"]
    assert 3 <= fitted[1].sample_stats["active_hyperplanes"].mean() <= 10
    assert error(posterior) < 0.03


def test_coefficients_are_named_by_the_coordinates_of_the_data():
    with pm.Model(coords={"direction": ["east", "north"]}) as model:
        pb.ishm("risk", pm.Data("places", X, dims=("row", "direction")))
    assert model.coords["risk::coefficient"] == ("intercept", "east", "north")


def test_an_array_becomes_a_data_container_unless_the_name_is_taken():
    with pm.Model() as model:
        pm.Data("X", X[:5])
        rates = pb.ishm("", X), pb.ishm("risk", X)
        pm.set_data({"risk::X": X[:7]})
    assert [each.shape.eval(**UNCOMPILED)[0] for each in rates] == [200, 7]
    assert len(model["X"].get_value()) == 5


def test_a_masked_label_in_the_users_own_model_is_imputed():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        labels = np.ma.masked_equal(np.where(np.arange(200) < 3, -999, y), -999)
        pb.BernoulliPoisson("y", pb.ishm("risk", X), observed=labels)
    assert model.initial_point()["y_unobserved"].shape == (3,)


def test_a_weight_counts_a_row_so_many_times():
    times = np.arange(200) % 3
    weighted = pb.ishm_model(X, y, weights=times)
    repeated = pb.ishm_model(X.repeat(times, axis=0), y.repeat(times))
    found = [m.compile_logp(**UNCOMPILED)(weighted.initial_point()) for m in (weighted, repeated)]
    assert found[0] == pytest.approx(found[1])


def test_the_pointwise_log_likelihood(fitted):
    model, result = fitted
    found = pm.compute_log_likelihood(
        result,
        model=model,
        extend_inferencedata=False,
        progressbar=False,
        compile_kwargs=UNCOMPILED,
    )
    p = probabilities(result.posterior, X)
    np.testing.assert_allclose(np.exp(found["y"]), np.where(y, p, 1 - p), atol=1e-9)


def test_predictions_for_another_number_of_rows(fitted):
    with pb.ishm_model(X, y, feature_names=["east", "north"]):
        pm.set_data({"X": np.array([[0.0, 0.0], [3.0, 0.0], [0.0, -3.0]])})
        drawn = pm.sample_posterior_predictive(
            fitted[1],
            predictions=True,
            random_seed=0,
            progressbar=False,
            compile_kwargs=UNCOMPILED,
        ).predictions["y"]
    assert drawn.shape == (2, 60, 3)
    np.testing.assert_allclose(drawn.mean(["chain", "draw"]), [0, 1, 1], atol=0.1)


def test_the_prior_predictive_follows_the_drawn_weights():
    with pb.ishm_model(X, y):
        drawn = pm.sample_prior_predictive(40, random_seed=0, compile_kwargs=UNCOMPILED)
    p, labels = probabilities(drawn.prior, X), drawn.prior_predictive["y"].values
    assert np.isfinite(p).all() and 0.1 < p.mean() < 0.9
    assert abs((labels - p).sum()) < 4 * np.sqrt((p * (1 - p)).sum())


@pytest.mark.slow
def test_a_bare_find_map_classifies_as_well_as_gibbs(fitted):
    with pb.ishm_model(X, y):
        found = pm.find_MAP(jitter=False, return_inferencedata=True, progressbar=False).posterior
    assert error(found) < error(fitted[1].posterior) + 0.015
    normals = found["beta"].values[0, 0, :, 1:]
    assert len(np.unique(np.sign(normals), axis=0)) >= 3


@pytest.mark.slow
def test_advi_fits():
    with pb.ishm_model(X, y, max_hyperplanes=6):
        optimiser = pm.adam(learning_rate=0.03)
        approximation = pm.fit(2000, obj_optimizer=optimiser, random_seed=0, progressbar=False)
    assert np.isfinite(approximation.hist).all()
    assert approximation.hist[-100:].mean() < stats.entropy([1, 1]) * len(y)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pb.ishm_model(X, y * 0.7), "only 0 and 1.*0.7"),
        (lambda: pb.ishm_model(X, y[1:]), "200 rows"),
        (lambda: pb.ishm_model(X[:, 0], y), r"\(rows, features\)"),
        (lambda: pb.ishm_model(np.where(X > 1, np.nan, X), y), r"NaN .* at row \d+, column \d"),
        (
            lambda: pb.ishm_model(np.ma.masked_greater(X, 1), y),
            r"masked cell at row \d+, column \d",
        ),
        (lambda: pb.ishm_model(X, np.ma.array(y, mask=np.arange(200) < 3)), "3 masked labels"),
        (lambda: pb.ishm_model(X, y, weights=-y), "weights must be finite and at least 0"),
        (lambda: pb.ishm_model(X, y, weights=[1, 2]), "weights has shape"),
        (lambda: pb.ishm_model(X, y, max_hyperplanes=0), "max_hyperplanes"),
        (lambda: pb.ishm_model(X, y, feature_names=["one"]), "2 features"),
        (lambda: pb.Prior(b=(1, -1)), "b must be"),
        (lambda: pb.Prior(alpha_shape=0), "alpha_shape"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()
