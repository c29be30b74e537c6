"""Ordered classes and amounts in the estimators, and a regressor's predictive distribution."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pbdn_pymc as pb

pytestmark = pytest.mark.slow

GRADES = ["poor", "fair", "good", "best"]
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(600, 2)), columns=["a", "b"])
CODES = np.digitize(2 * X.a + RNG.logistic(size=600), [-2, 0, 2])
GRADE = pd.Series(pd.Categorical.from_codes(CODES, GRADES, ordered=True))
YEARS, RATE = RNG.uniform(0.5, 2, 600), np.exp(0.6 * X.a.to_numpy())
AMOUNTS = {
    "gamma": RNG.gamma(3 * YEARS, 200 * RATE),
    "tweedie": RNG.gamma(2 * RNG.poisson(YEARS * RATE), 300),
}


@pytest.fixture(scope="module")
def graded():
    return pb.PBDNClassifier(depth=1, random_state=0).fit(X, GRADE)


@pytest.fixture(scope="module", params=AMOUNTS)
def amount(request):
    y = AMOUNTS[request.param]
    model = pb.PBDNRegressor(depth=1, random_state=0).fit(X, y, exposure=YEARS)
    assert model.likelihood_ == request.param
    return model, y


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # 100 draws allow only 0.5
def test_ordered_classes_stay_sorted_and_find_their_probabilities(graded, tmp_path):
    assert graded.classes_.tolist() == sorted(GRADES)
    assert "poor < fair < good < best" in str(graded.summary())
    below = special.expit(np.array([-np.inf, -2, 0, 2, np.inf]) - 2 * X[["a"]].to_numpy())
    truth = np.diff(below)[:, np.argsort(GRADES)]
    assert abs(graded.predict_proba(X) - truth).mean() < 0.04
    assert abs(graded.compact().predict_proba(X) - truth).mean() < 0.06
    pb.save(graded, tmp_path / "m.pbdn")
    assert (pb.load(tmp_path / "m.pbdn").predict_proba(X) == graded.predict_proba(X)).all()
    assert az.loo(graded.posterior(X, GRADE)).n_data_points == 600


def test_a_list_of_labels_gives_the_same_order(graded):
    listed = pb.PBDNClassifier(depth=1, ordered=[*GRADES, "unseen"], random_state=0)
    found = listed.fit(X, GRADE.astype(str)).predict_proba(X)
    np.testing.assert_array_equal(found, graded.predict_proba(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ordered": GRADES[1:]}, "'poor', which ordered does not list"),
        ({"ordered": GRADES * 2}, "each label once"),
        ({"ordered": "yes"}, "ordered"),
        ({"ordered": 3}, "ordered"),
        ({"ordered": set(GRADES)}, "ordered"),
        ({"ordered": True, "refine": False}, "refine=True"),
    ],
)
def test_a_wrong_order_gets_a_clear_error(options, message):
    with pytest.raises(ValueError, match=message):
        pb.PBDNClassifier(**options).fit(X, GRADE)


def test_amounts_find_their_rate(amount, tmp_path):
    model, y = amount
    assert abs(np.log(model.predict(X) / (600 * RATE))).mean() < 0.17
    assert model.predict(X, YEARS).sum() == pytest.approx(y.sum(), rel=0.05)
    pb.save(model, tmp_path / "m.pbdn")
    found = pb.load(tmp_path / "m.pbdn").log_density(X, y, YEARS)
    np.testing.assert_array_equal(found, model.log_density(X, y, YEARS))


def test_quantiles_spread_and_density_agree_with_the_posterior(amount):
    model, y = amount
    idata, levels = model.posterior(X, y, YEARS), np.array([0.7, 0.95])
    new = idata["posterior_predictive"]["y"].values.reshape(-1, 600)
    below = new[..., None] <= model.predict_quantiles(X, levels, YEARS)
    np.testing.assert_allclose(below.mean(axis=(0, 1)), levels, atol=0.015)
    mean, std = model.predict(X, YEARS, return_std=True)
    assert np.std((new - mean) / std) == pytest.approx(1, abs=0.03)
    density = np.exp(idata["log_likelihood"]["y"]).mean(("chain", "draw"))
    np.testing.assert_allclose(model.log_density(X, y, YEARS), np.log(density), atol=1e-4)
    for wrong in ([], [0.5, 1], "median"):
        with pytest.raises((ValueError, TypeError), match="quantiles"):
            model.predict_quantiles(X, wrong)


def test_effects_are_relative_to_a_reference(amount):
    model, _ = amount
    plain = model.effects(X, "a", grid=[0, 1])["mean"]
    change = model.effects(X, "a", grid=[0, 1], reference=0)
    np.testing.assert_allclose(change["mean"], plain - plain[0], rtol=1e-4)
    ratio = model.effects(X, "a", grid=[0, 1], reference=0, compare="ratio")
    np.testing.assert_allclose(ratio.loc[0, ["mean", "lower", "upper"]], 1)
    assert ratio["mean"][1] == pytest.approx(np.exp(0.6), rel=0.25)
    pair = model.effects(X, ("a", "b"), grid=([0, 1], [0]), reference=(0, 0))
    assert pair["mean"][0] == 0 < pair["lower"][1]
    with pytest.raises(ValueError, match="needs a reference"):
        model.effects(X, "a", compare="ratio")
    with pytest.raises(ValueError, match="reference"):
        model.effects(X, ("a", "b"), reference=0)


def test_a_normal_outcome_has_its_true_density():
    y = X.a + 0.5 * np.random.default_rng(1).normal(size=600)
    model = pb.PBDNRegressor(depth=1, random_state=0).fit(X[:400], y[:400])
    best = stats.norm.logpdf(y, X.a, 0.5)[400:].mean()
    assert model.log_density(X[400:], y[400:]).mean() == pytest.approx(best, abs=0.06)
    assert model.predict(X, return_std=True)[1].mean() == pytest.approx(0.5, rel=0.12)
