"""Columns whose effect goes only one way."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pbdn_pymc as pb

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

QUICK = {"depth": 1, "max_hyperplanes": 8, "chains": 1, "draws": 8, "tune": 10, "random_state": 0}
SIGNS = {"up": 1, "down": -1, "grade": 1, "day": 1}
GRADES = pd.CategoricalDtype(["poor", "fair", "rare", "good"], ordered=True)
START = pd.Timestamp("2020-01-01")

rng, N = np.random.default_rng(0), 240
X = pd.DataFrame(
    {
        "up": rng.normal(size=N),
        "down": np.where(rng.random(N) < 0.1, np.nan, rng.lognormal(size=N)),
        "grade": pd.Series(rng.choice(["poor", "fair", "good", None], N), dtype=GRADES),
        "day": START + pd.to_timedelta(rng.integers(0, 1000, N), "D"),
        "free": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
        "town": rng.choice(["a", "b", "c"], N),
    }
)
# The truth breaks the constraints, and the noise depends on columns of both kinds.
F = (np.sin(2.5 * X["up"]) + 0.3 * X["up"] - 0.5 * (X["grade"] == "fair")).to_numpy()
NOISE = rng.normal(size=N) * np.exp(0.4 * (X["free"].fillna(0) - X["up"]).to_numpy()) / 3
Y, COUNTS = F + NOISE, rng.poisson(np.exp(F))
OUTCOMES = {
    "normal": Y,
    "flexible": np.exp(Y).clip(0.5, 4),
    "skewed": F + np.exp(2 * NOISE.clip(-1, 1)),
    "censored_skewed": Y.clip(0),
    "negative_binomial": COUNTS,
    "gamma": np.exp(Y),
    "tweedie": rng.gamma(2 * COUNTS),
    "two classes": Y > 0,
    "ordered": pd.Series(pd.cut(Y, [-99, -0.5, 0.5, 99], labels=["low", "middle", "high"])),
    "survival": pd.DataFrame({"time": rng.exponential(np.exp(-F)), "event": rng.random(N) < 0.8}),
}


@cache
def fitted(kind):
    kinds = dict.fromkeys(["two classes", "ordered"], pb.PBDNClassifier)
    make = (kinds | {"survival": pb.PBDNSurvival}).get(kind)
    model = make(**QUICK) if make else pb.PBDNRegressor(kind, **QUICK)
    return model.set_params(monotonic_cst=SIGNS).fit(X, OUTCOMES[kind])


def rising(model, rows):
    """Return what must not fall from row to row, in each draw and in the small network."""
    draws, small = model.predict_draws(rows).to_numpy()[0], model.compact()
    if isinstance(model, pb.PBDNSurvival):
        draws = np.vstack([draws, -model.predict_survival(rows, [0.1, 1, 50]).T])
    if not hasattr(model, "classes_"):
        return np.vstack([draws, small.predict(rows)])
    chances = np.vstack([draws, small.predict_proba(rows)[None]])[..., model.fit_.order]
    return np.vstack(chances[..., ::-1].cumsum(axis=-1).transpose(2, 0, 1))


def never_falls(values):
    before, after = values[..., :-1], values[..., 1:]
    return bool((after >= before - 1e-7 * (1 + np.abs(before).clip(max=1e300))).all())


def along(name, row, more=()):
    """Vary one column of a row in the direction in which the prediction must rise."""
    numbers = np.sort([-1e6, *np.linspace(-3, 3, 25), 1e6, *more])
    days = START + pd.to_timedelta((500 + 200 * numbers).clip(-5e4, 5e4).round(), "D")
    values = {"up": numbers, "down": -numbers, "grade": GRADES.categories, "day": days}
    return pd.DataFrame(row | {name: values[name]})


NUMBERS = st.floats(-4, 4) | st.floats(-1e6, 1e6)
ROWS = st.fixed_dictionaries(
    {
        "up": NUMBERS,
        "down": NUMBERS | st.just(np.nan),
        "grade": st.sampled_from([*GRADES.categories, None, "unseen"]),
        "day": st.integers(-5000, 5000).map(lambda days: START + pd.Timedelta(days=days)),
        "free": NUMBERS | st.just(np.nan),
        "town": st.sampled_from(["a", "b", "unseen", None]),
    }
)
ROW = X.dropna().iloc[0].to_dict()
SEEDED = settings(max_examples=5, deadline=None, derandomize=True, database=None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", OUTCOMES)
@SEEDED
@given(row=ROWS, more=st.lists(NUMBERS, max_size=4))
def test_the_constraint_holds_in_every_draw_and_in_the_small_network(kind, row, more):
    for name in SIGNS:
        assert never_falls(rising(fitted(kind), along(name, row, more))), name


@pytest.fixture(scope="module")
def sampled():
    with pm.Model():
        f = pb.pbdn("f", X, monotonic_cst=SIGNS)
        pm.Normal("y", f, 0.5, observed=Y)
        options = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 0}
        return pm.sample(8, tune=10, chains=1, **options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*samples per chain")
@SEEDED
@given(row=ROWS)
def test_the_constraint_holds_in_a_pymc_model(sampled, row):
    for name in SIGNS:
        assert never_falls(pb.predict_draws(sampled, along(name, row)).to_numpy()), name


def test_a_free_fit_fails_that_check_and_a_warm_start_can_constrain_it():
    model = pb.PBDNRegressor("normal", warm_start=True, **QUICK).fit(X, Y)
    assert not never_falls(rising(model, along("up", ROW)))
    with pytest.raises(ValueError, match="'grade', whose order the last fit did not keep"):
        model.set_params(monotonic_cst=SIGNS).fit(X, Y)
    model.set_params(monotonic_cst={"up": 1}).fit(X, Y)
    assert never_falls(rising(model, along("up", ROW)))


def test_a_warm_start_keeps_the_constraint():
    model = copy.deepcopy(fitted("normal")).set_params(warm_start=True, depth=2).fit(X, Y)
    assert all(never_falls(rising(model, along(name, ROW))) for name in SIGNS)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normal", "ordered", "survival"])
def test_a_saved_model_keeps_the_constraint(kind, tmp_path):
    pb.save(fitted(kind), tmp_path / "model.nc")
    loaded = pb.load(tmp_path / "model.nc")
    assert loaded.monotonic_cst == SIGNS
    assert_allclose(rising(loaded, X), rising(fitted(kind), X))


@pytest.mark.parametrize("signs", [np.array([1, 0]), [1, 1]], ids=["free", "constrained"])
def test_a_constrained_column_of_an_array_interacts_with_another(signs, tmp_path):
    rng = np.random.default_rng(1)
    X = rng.random((300, 2))
    model = pb.PBDNRegressor("normal", monotonic_cst=signs, **QUICK | {"tune": 25})
    pb.save(model.fit(X, 4 * X.prod(axis=1) + rng.normal(0, 0.1, 300)), tmp_path / "model.nc")
    model = pb.load(tmp_path / "model.nc")
    corners = model.predict([[0.1, 0.1], [0.9, 0.1], [0.1, 0.9], [0.9, 0.9]])
    assert_allclose(corners, [0.04, 0.36, 0.36, 3.24], atol=0.4)
    assert list(model.monotonic_cst) == list(signs)


def test_an_ordered_category_goes_by_its_declared_order():
    y = X["grade"].map({"poor": 0, "fair": 1, "rare": 2, "good": 3}).astype(float).fillna(1)
    model = pb.PBDNRegressor(
        "normal", monotonic_cst={"grade": 1}, **QUICK | {"chains": 4, "tune": 50}
    ).fit(X, y + NOISE)
    assert_allclose(model.predict(along("grade", ROW))[[0, 1, 3]], [0, 1, 3], atol=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"age": 1}}, "names 'age', but the columns are"),
        ({"monotonic_cst": {"town": 1}}, "'town', whose categories have no order"),
        ({"monotonic_cst": {"up": 2}}, r"monotonic_cst\['up'\]"),
        ({"monotonic_cst": [1, 0]}, "a sign for each of the 6 columns"),
        ({"monotonic_cst": pd.Series(1, X.columns[::-1])}, "to_dict"),
        ({"ordered": False}, "two classes, or ordered ones"),
        ({"refine": False}, "needs refine=True"),
        ({"inference": "map"}, "needs refine=True"),
        ({"inference": "sgd"}, "needs refine=True"),
        ({"procedure": "paper"}, "needs refine=True"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pb.PBDNClassifier(**{"monotonic_cst": SIGNS} | options).fit(X, OUTCOMES["ordered"])


@pytest.mark.slow
def test_a_column_that_is_mostly_zero_keeps_its_curve():
    rng = np.random.default_rng(0)
    late = np.where(rng.random(1500) < 0.15, np.ceil(rng.lognormal(2.5, 1.2, 1500)), 0)
    y = (
        rng.logistic(size=1500) < 3 * np.minimum(late, 5) / 5 - 2.5
    )  # the chance is 0.62 from 5 days
    model = pb.PBDNClassifier(monotonic_cst=[1, 0], depth=1, random_state=0)
    model.fit(np.column_stack([late, rng.normal(size=1500)]), y)
    # About 60 rows lie near 10 days, so their share has a standard error of 0.06.
    assert model.predict_proba([[10, 0]])[0, 1] == pytest.approx(0.62, abs=0.17)


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", ["normal", "auto"])
def test_intervals_follow_noise_that_grows_with_a_constrained_column(likelihood):
    rng = np.random.default_rng(0)
    rows = rng.uniform(0, 1, (6000, 2))
    y = rows[:, 0] + 3 * rows[:, 1] + (0.1 + rows[:, 0]) * rng.normal(size=6000)
    model = pb.PBDNRegressor(likelihood, monotonic_cst=[1, 0], depth=1, random_state=0)
    low, high = model.fit(rows[:1000], y[:1000]).predict_interval(rows[1000:]).T
    inside = pd.Series((low <= y[1000:]) & (y[1000:] <= high)).groupby(rows[1000:, 0] // 0.2).mean()
    # A fifth has 200 training rows and 1,000 new ones, which makes a standard error of 0.02.
    assert_allclose(inside, 0.9, atol=0.06)
