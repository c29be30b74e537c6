"""From a fitted estimator back to PyMC."""

import numpy as np
import pymc as pm
import pytest

import pbdn_pymc as pb

RNG = np.random.default_rng(0)
X = RNG.uniform(90, 110, size=(120, 1))
Y = 500 + 10 * np.abs(X[:, 0] - 100) + RNG.normal(0, 5, size=120)
OPTIONS = {"widths": (4,), "rule": "fixed", "weight_scale": 1, "random_state": 0}


@pytest.mark.slow
def test_sampling_recovers_the_noise_and_the_curve_in_the_users_units():
    regressor = pb.ANRRegressor(**OPTIONS).fit(X, Y)
    quiet = {"random_seed": 0, "progressbar": False}
    with regressor.pymc_model(X, Y) as model:
        start = model.initial_point()
        step = pm.NUTS(max_treedepth=6, early_max_treedepth=6)
        idata = pm.sample(
            150, tune=150, chains=1, step=step, compute_convergence_checks=False, **quiet
        )
        pm.set_data({"X": [[94.0], [108.0]]})
        draws = pm.sample_posterior_predictive(
            idata, predictions=True, compile_kwargs={"mode": "FAST_COMPILE"}, **quiet
        ).predictions["y"]

    np.testing.assert_array_equal(start["weights_0"], regressor.network_.layers.weights[0])
    assert 4 < idata.posterior["sigma"].mean() < 6
    assert idata.posterior["weights_0"].std("draw").min() > 0.01
    np.testing.assert_allclose(draws.mean(("chain", "draw")), [560, 580], atol=4)


def test_a_classifiers_model_is_untempered_and_starts_at_its_probabilities():
    labels = np.array(["low", "middle", "top"])[np.digitize(Y, [530, 570])]
    classifier = pb.ANRClassifier(epochs=30, **OPTIONS).fit(X, labels)
    model = classifier.pymc_model(X, labels)
    logp = model.compile_logp(model["y"], sum=False, mode="FAST_COMPILE")(model.initial_point())
    expected = classifier.predict_proba(X)[labels[:, None] == classifier.classes_]

    np.testing.assert_allclose(np.exp(logp[0]), expected, atol=1e-5)
    with pytest.raises(ValueError, match="'other', which is not in classes_"):
        classifier.pymc_model(X, ["other"] * len(X))


def test_find_map_finishes_a_short_fit():
    rough, finished = (
        pb.ANRRegressor(epochs=5, inference=inference, **OPTIONS).fit(X, Y)
        for inference in ("sgd", "map")
    )
    assert rough.score(X, Y) < 0.8 < 0.9 < finished.score(X, Y)
    assert finished.history_["loss"].iloc[-1] == pytest.approx(1 - finished.score(X, Y), rel=1e-3)
