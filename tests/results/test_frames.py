"""Raw frames in a user's own PyMC model, and in its result."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import pbdn_pymc as pb

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")]

RNG, N = np.random.default_rng(0), 200
FRAME = pd.DataFrame(
    {
        "income": RNG.normal(50_000, 10_000, N),
        "town": RNG.choice(["Ayr", "Bath", "Cork"], N),
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, N), "D"),
        "age": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(50, 10, N)),
        "plan": RNG.choice(["free", "paid"], N),
    }
)
TRUTH = ((FRAME.income - 50_000) / 10_000 + (FRAME.town == "Cork")).to_numpy()
Y, VISITS = RNG.normal(TRUTH + 3, 0.3), RNG.poisson(np.where(FRAME.plan == "paid", 4, 1))
Z = RNG.normal(size=(N, 2))


@pytest.fixture(scope="module")
def fitted():
    with pm.Model(coords={"person": [f"p{k}" for k in range(N)]}) as model:
        f = pb.pbdn("f", FRAME.drop(columns="plan"), widths=[8], intercept=False)
        f = pm.Deterministic("effect", f, dims="person")
        pm.Normal("y", pm.Normal("mean", 0, 5) + f, 0.3, observed=Y, dims="person")
        rate = pb.ishm("rate", FRAME[["plan", "age"]], max_hyperplanes=6)
        pm.Poisson("visits", pm.Deterministic("expected", rate), observed=VISITS)
        return model, pm.sample(40, tune=60, chains=2, cores=1, random_seed=0, quiet=True)


def drawn(model, *names):
    return pm.draw([model[name] for name in names], random_seed=0, mode="FAST_COMPILE")


def test_raw_rows_predict_as_the_model_did(fitted):
    _, idata = fitted
    for name, recorded in (("f", "effect"), ("rate", "expected")):
        found = pb.predict_draws(idata, FRAME.iloc[:, ::-1], name=name)
        np.testing.assert_allclose(found, idata["posterior"][recorded], atol=1e-4)
    assert abs(idata["posterior"]["effect"].mean("person")).max() < 1e-6
    assert idata["posterior"]["mean"].mean() == pytest.approx(Y.mean(), abs=0.05)


def test_explanations_are_in_the_users_columns(fitted):
    _, idata = fitted
    town = pb.effects(idata, FRAME, "town", reference="Ayr", name="f").set_index("town")["mean"]
    np.testing.assert_allclose(town[["Ayr", "Bath", "Cork"]], [0, 0, 1], atol=0.2)
    income = pb.effects(idata, FRAME, "income", grid=[60_000], reference=50_000, name="f")
    assert income["mean"].item() == pytest.approx(1, abs=0.25)
    plan = pb.effects(idata, FRAME, "plan", reference="free", compare="ratio", name="rate")
    assert 2.5 < plan["mean"].max() < 5.5
    assert len(pb.importance(idata, FRAME[:30], name="f")) == 4
    with pytest.warns(pb.UnfamiliarRowWarning, match="income"):
        pb.effects(idata, FRAME.assign(income=FRAME.income * 100), "town", name="f")


def test_the_summary_leaves_out_the_weights(fitted):
    rows = pb.summary(fitted[1], var_names=["~effect", "~expected"]).index
    assert "mean" in rows and len(rows) < 30
    assert not rows.str.contains("raw|beta").any()


def test_set_rows_takes_any_length_again_and_again(fitted):
    model, idata = fitted
    for rows in (np.arange(7), np.arange(1), np.arange(N + 5) % N, np.arange(N)):
        pb.set_rows(FRAME.iloc[rows, ::-1], model=model)
        assert [each.shape for each in drawn(model, "y", "visits")] == [rows.shape] * 2
    with model:
        pb.set_rows(FRAME[5:9])
        names = ["effect", "expected", "y", "visits"]
        new = pm.sample_posterior_predictive(
            idata, var_names=names, predictions=True, random_seed=0, progressbar=False
        )["predictions"]
        for name in names[:2]:
            np.testing.assert_allclose(new[name], idata["posterior"][name][..., 5:9], atol=1e-6)
        np.testing.assert_allclose(new["y"].mean(("chain", "draw")), TRUTH[5:9] + 3, atol=0.4)
        with pytest.raises(ValueError, match="plan"):
            pb.set_rows(FRAME.drop(columns="plan"))
        assert drawn(model, "y")[0].shape == (4,)


def test_a_reloaded_result_predicts_without_pymc(fitted, tmp_path):
    fitted[1].to_netcdf(tmp_path / "result.nc")
    FRAME.to_pickle(tmp_path / "frame.pickle")
    program = """
import sys, numpy as np, pandas as pd, xarray as xr, pbdn_pymc as pb
idata, frame = xr.open_datatree("result.nc"), pd.read_pickle("frame.pickle")
for name, recorded in (("f", "effect"), ("rate", "expected")):
    found = pb.predict_draws(idata, frame, name=name)
    np.testing.assert_allclose(found, idata["posterior"][recorded], atol=1e-4)
    assert len(pb.effects(idata, frame, "age", grid=3, name=name)) == 3
    assert len(pb.reasons(idata, frame[:5], name=name))
assert not {"pymc", "pytensor"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("declare", [pb.pbdn_model, pb.ishm_model])
def test_the_whole_models_take_a_frame(declare, dtype):
    with pytensor.config.change_flags(floatX=dtype), declare(FRAME, (Y > 3).astype(int)) as model:
        assert {each.dtype for each in model.free_RVs} == {dtype}
        pb.set_rows(FRAME[:3])
        assert drawn(model, "y")[0].shape == (3,)


@pytest.mark.parametrize("declare", [pb.pbdn, pb.ishm])
def test_arrays_still_work_with_set_data_and_set_rows(declare):
    with pm.Model() as model:
        X = pm.Data("X", Z)
        pm.Normal("y", declare("f", X), observed=Y, shape=X.shape[0])
        pm.set_data({"X": Z[:5]})
        assert drawn(model, "y")[0].shape == (5,)
        pb.set_rows(Z[:3])
        assert drawn(model, "y")[0].shape == (3,)
        with pytest.raises(ValueError, match="NaN"):
            pb.set_rows(Z * np.nan)
        with pytest.raises(ValueError, match="NaN"):
            declare("g", Z * np.nan)


def test_set_rows_resizes_a_dimension_that_the_users_own_data_share():
    with pm.Model(coords={"row": range(N)}) as model:
        shift = pm.Data("shift", np.zeros(N), dims="row")
        pm.Normal("y", pb.pbdn("f", FRAME) + shift, observed=Y, dims="row")
        pb.set_rows(FRAME[:3])
        pm.set_data({"shift": np.ones(3)})
        assert drawn(model, "y")[0].shape == (3,)


def test_set_rows_leaves_an_outcome_that_is_not_by_row():
    with pm.Model() as model:
        f = pb.pbdn("f", FRAME)
        pm.Normal("y", f, observed=Y)
        pm.Normal("surveys", f.mean() + np.zeros(3), observed=Y[:3])
        pb.set_rows(FRAME[:3])
        pb.set_rows(FRAME[:5])
        assert [len(each) for each in drawn(model, "y", "surveys")] == [5, 3]


def test_set_rows_says_what_it_cannot_replace():
    with pm.Model(), pytest.raises(ValueError, match="no pbdn or ishm"):
        pb.set_rows(FRAME)
    with pm.Model(), pytest.raises(ValueError, match="computed in the model"):
        pb.pbdn("f", 2 * pm.Data("X", Z))
        pb.set_rows(Z)
