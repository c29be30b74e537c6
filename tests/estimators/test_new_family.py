"""A new likelihood is one class and one line that registers it."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pbdn_pymc as pb
from pbdn_pymc.outcomes.quantity import Quantity
from pbdn_pymc.outcomes.registry import FAMILIES

pytestmark = pytest.mark.slow


class Logistic(Quantity):
    name = "logistic"

    def noise(self, own):
        return stats.logistic

    def distribution(self, f, own, extras):
        return pm.Logistic.dist(self.location(f), self.sigma(f, own, pm.math))


def test_a_new_family_fits_predicts_explains_saves_loads_and_reports(monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, Logistic.name, Logistic)

    rng, noise = np.random.default_rng(0), stats.logistic(scale=2)
    table = pd.DataFrame(rng.normal(size=(1300, 3)), columns=["dose", "age", "noise"])
    mean = 100 + 10 * table["dose"] + 5 * table["age"].abs()
    outcomes = mean + noise.rvs(1300, random_state=rng)
    X, y, new, new_y = table[:300], outcomes[:300], table[300:], outcomes[300:]
    model = pb.PBDNRegressor("logistic", depth=1, draws=40, tune=60, random_state=0).fit(X, y)
    assert model.likelihood_ == "logistic"

    assert model.score(new, mean[300:]) > 0.95 and model.compact().score(new, mean[300:]) > 0.9
    low, high = model.predict_interval(new).T
    assert np.mean((low <= new_y) & (new_y <= high)) == pytest.approx(0.9, abs=0.06)
    pointwise = model.posterior(X=new, y=new_y)["log_likelihood"]["y"]
    density = np.log(np.exp(pointwise).mean(["chain", "draw"])).mean()
    assert density == pytest.approx(-noise.entropy(), abs=0.15)

    assert list(model.importance(X).index) == ["dose", "age", "noise"]
    assert np.ptp(model.effects(X, "dose", grid=[-1.0, 1.0])["mean"]) == pytest.approx(20, rel=0.1)
    assert_allclose(model.contributions(new[:5]).sum(axis=1), model.predict(new[:5]), rtol=1e-4)

    pb.save(model, tmp_path / "model.nc")
    loaded = pb.load(tmp_path / "model.nc")
    assert loaded.fit_.family == model.fit_.family
    assert_array_equal(loaded.predict(new), model.predict(new))
    assert_array_equal(loaded.predict_interval(new), model.predict_interval(new))

    assert "The likelihood is logistic" in str(loaded.summary())
    assert "logistic" in pb.plots.report(loaded, new, new_y)
