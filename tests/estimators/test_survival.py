"""PBDNSurvival, on Weibull times whose hazards cross, with censoring and late entry."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import pbdn_pymc as pb

pytestmark = pytest.mark.slow

NEW = pd.DataFrame({"arm": ["surgery", "drug", "drug"], "age": [60.0, 60.0, 70.0]})
TIMES = np.array([0.3, 1.0, 1.6])
QUICK = {"depth": 1, "chains": 2, "draws": 8, "tune": 8, "random_state": 0}


def weibull(X):
    return np.where(X["arm"] == "drug", 2.5, 0.8), np.exp((X["age"].to_numpy() - 60) / 20)


def truth(X, times):
    shape, rate = weibull(X)
    return np.exp(-rate[:, None] * times ** shape[:, None])


def cohort(n=900, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"arm": rng.choice(["surgery", "drug"], n), "age": rng.normal(60, 10, n)})
    shape, rate = weibull(X)
    life, entry = (rng.exponential(size=n) / rate) ** (1 / shape), rng.uniform(-1, 1, n).clip(0)
    end, seen = entry + rng.uniform(0.5, 3, n), life > entry
    y = pd.DataFrame({"time": np.minimum(life, end), "event": life < end})
    return X[seen], y[seen], entry[seen]


X, Y, ENTRY = cohort()


@pytest.fixture(scope="module")
def life():
    return pb.PBDNSurvival(random_state=0).fit(X, Y, ENTRY)


def test_the_curves_cross_as_the_true_ones_do(life):
    curves, bands = life.predict_survival(NEW, TIMES), life.predict_interval(NEW, TIMES)
    np.testing.assert_allclose(curves, truth(NEW, TIMES), atol=0.12)
    assert curves[0, 0] < curves[1, 0] and curves[0, 2] > curves[1, 2]
    assert ((bands[..., 0] < curves) & (curves < bands[..., 1])).all()
    np.testing.assert_allclose(life.predict_draws(NEW, TIMES).mean(("chain", "draw")), curves)
    np.testing.assert_allclose(life.predict_survival(NEW, 0), 1)


def test_a_curve_is_plain_values_that_can_be_pickled(life):
    curve = pickle.loads(saved := pickle.dumps(life.predict_survival_function(NEW)[2]))
    assert len(saved) < 10_000  # so it holds no model, which a refit could change
    np.testing.assert_allclose(curve.y, life.predict_survival(NEW, curve.x)[2])
    np.testing.assert_allclose(curve(TIMES), life.predict_survival(NEW, TIMES)[2], atol=1e-3)


def test_given_conditions_each_draw_on_having_survived(life):
    draws, given = life.predict_draws(NEW, TIMES).to_numpy(), TIMES[[0, 1, 0]]
    expected = np.minimum(draws / draws[..., [0, 1, 2], [0, 1, 0], None], 1)
    np.testing.assert_allclose(life.predict_draws(NEW, TIMES, given=given), expected)
    medians, grid = life.predict_median(NEW, given=given), np.linspace(0, 2, 800)
    curves = life.predict_survival(NEW, [*medians, *grid], given=given)
    np.testing.assert_allclose(curves.diagonal(), 0.5, atol=1e-3)
    means = life.predict_restricted_mean(NEW, 2, given=given)
    np.testing.assert_allclose(means, np.trapezoid(curves[:, 3:], grid), 1e-3)
    low, high = life.predict_interval(NEW, kind="median", given=given).T
    assert ((given < low) & (low < medians) & (medians < high)).all()


def test_hazard_ratios_follow_time_and_other_ratios_say_that_they_are_none(life):
    early, late = life.hazard_ratio(X, "arm", reference="surgery", times=[0.1, 1.5]).to_numpy()
    assert early[2] < 1 < late[1]
    older = life.hazard_ratio(X, "age", reference=50, grid=[70]).loc[70]
    assert older["lower"] < np.e < older["upper"] < 1.5 * np.e
    ratios = life.effects(X, "age", grid=[70], reference=50, compare="ratio")
    assert "not a hazard ratio" in str(ratios)


def test_medians_and_restricted_means_are_those_of_the_curves(life):
    medians, grid = life.predict_median(NEW), np.linspace(0, 1.5, 500)
    np.testing.assert_allclose(life.predict_survival(NEW, medians).diagonal(), 0.5, atol=1e-3)
    means = life.predict_restricted_mean(NEW, 1.5)
    np.testing.assert_allclose(means, np.trapezoid(life.predict_survival(NEW, grid), grid), 1e-3)
    lost = 1 - life.predict_restricted_mean(NEW) / life.horizon_
    np.testing.assert_allclose(life.predict(NEW), lost)
    for kind, found in (("median", medians), ("restricted_mean", means)):
        low, high = life.predict_interval(NEW, 1.5, kind=kind).T
        assert ((low < found) & (found < high)).all()


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # 100 draws allow only 0.5
def test_loo_is_by_subject(life):
    loo = az.loo(life.posterior(X, Y, entry=ENTRY))
    assert loo.n_data_points == len(X)
    periods = life.posterior()["posterior"].sizes["period"]  # each has a free rate
    assert 0 < life.log_density(X, Y, ENTRY).sum() - loo.elpd - periods < 30


def test_the_pymc_model_has_the_same_likelihood(life):
    model = life.pymc_model(X, Y, entry=ENTRY)
    found = model.compile_logp(model["y"], mode="FAST_COMPILE")(model.initial_point())
    last = life.posterior(X, Y, entry=ENTRY)["log_likelihood"]["y"][-1, -1]
    assert found == pytest.approx(last.sum().item(), abs=0.05)


def test_explanations_are_of_the_risk(life):
    assert life.effects(X, "age", grid=[70], reference=50)["lower"].item() > 0
    assert len(life.importance(X[:50])) == 2
    assert len(life.reasons(NEW))
    assert "survival" in str(life.summary())


def test_a_saved_model_and_a_compact_one_predict(life, tmp_path):
    for model in (life, small := life.compact()):
        pb.save(model, tmp_path / "life.pbdn")
        found = pb.load(tmp_path / "life.pbdn").predict_survival(NEW, TIMES)
        np.testing.assert_array_equal(found, model.predict_survival(NEW, TIMES))
    assert np.corrcoef(small.predict(X), life.predict(X))[0, 1] > 0.95
    assert abs(small.predict_survival(X, TIMES) - life.predict_survival(X, TIMES)).mean() < 0.05
    with pytest.raises(ValueError, match="before compact"):
        small.predict_interval(NEW, TIMES)


@pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")
def test_cross_validation_takes_a_structured_array(life):
    y = np.array(list(zip(Y.event, Y.time, strict=True)), [("dead", "?"), ("days", "f8")])
    assert life.score(X, y) == life.score(X, Y)
    scores = cross_val_score(clone(life).set_params(**QUICK), X, y, cv=2, params={"entry": ENTRY})
    assert scores.mean() > 0.55


@pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")
def test_durations_and_an_entry_column_are_read(life):
    y = Y.assign(entry=ENTRY)
    assert life.score(X, y) == life.score(X, Y, entry=ENTRY) != life.score(X, Y)
    durations = y.assign(**{name: pd.to_timedelta(y[name], "D") for name in ("time", "entry")})
    model, day = pb.PBDNSurvival(**QUICK).fit(X, durations), pd.Timedelta(hours=24)
    np.testing.assert_array_equal(
        model.predict_survival(NEW, [day]), model.predict_survival(NEW, 1)
    )
    np.testing.assert_allclose(
        model.predict_survival(NEW, 1), truth(NEW, 1.0 * np.ones(1)), atol=0.12
    )
    with pytest.raises(ValueError, match="plain numbers"):
        life.predict_survival(NEW, [day])


@pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")
def test_rows_of_one_subject_give_a_column_that_changes_over_time():
    """A transplant cuts the hazard to 0.4. Ignoring the wait for it would give about 0.2."""
    rng = np.random.default_rng(0)
    wait, before, after = rng.exponential([1, 1, 2.5], (800, 3)).T
    first = pd.DataFrame({"entry": 0.0, "time": np.minimum(wait, before), "event": before < wait})
    second = pd.DataFrame({"entry": wait, "time": wait + after, "event": True})[wait < before]
    y = pd.concat([first, second])
    rows = pd.DataFrame({"transplant": y["entry"] > 0})
    model = pb.PBDNSurvival(random_state=0).fit(rows, y, groups=y.index)
    ratio = model.hazard_ratio(rows, "transplant", reference=False).loc[True]
    error = np.sqrt(2 / 400) * 1.3  # of the logarithm: 400 events in each state, at unlike times
    assert abs(np.log(ratio["mean"] / 0.4)) < 3 * error
    assert np.log(ratio["upper"] / ratio["lower"]) < 1.5 * 3.29 * error


@pytest.mark.parametrize(
    ("y", "entry", "message"),
    [
        (Y.assign(time=-Y.time), None, "cannot be negative"),
        (Y.assign(event=0), None, "no events"),
        (Y.assign(event=Y.event + 1), None, "event must be 1"),
        (Y.assign(event="dead"), None, "event must be 1"),
        (Y.assign(time=np.nan), None, "missing|NaN|gap"),
        (Y.time, None, '"time" and "event"'),
        (Y[:9], None, "rows|samples"),
        (Y, Y.time + 1, "entry must lie"),
        (Y, ENTRY[:9], "entry"),
        (Y.assign(entry=0.0), ENTRY, "only one"),
    ],
)
def test_wrong_outcomes_get_a_clear_error(y, entry, message):
    with pytest.raises(ValueError, match=message):
        pb.PBDNSurvival(**QUICK).fit(X, y, entry)


@pytest.mark.parametrize("times", [-1, [], "soon", np.nan, None])
def test_wrong_times_get_a_clear_error(life, times):
    with pytest.raises(ValueError, match="times must be"):
        life.predict_survival(NEW, times)
