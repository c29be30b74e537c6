"""The move along ridges finds them, and keeps the joint distribution."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pbdn_pymc as pb
from pbdn_pymc.deep.density import model_density
from pbdn_pymc.deep.ridge import Ridge, directions_in
from pbdn_pymc.deep.sites import find_networks

X = np.column_stack([np.linspace(-1.5, 1.5, 12), np.cos(np.arange(12) * 2.0)])
GROUP = np.arange(12) % 4
NAMES = ["level", "offset", "spread_log__"]
LIMIT = 4.0  # standard errors


class Grouped:
    """A ridge that bends, because `level` acts through a sinh, and one that `spread` tilts."""

    def __init__(self):
        with pm.Model() as self.model:
            f, level = pb.pbdn("", X, widths=[2]), pm.Normal("level")
            effect = pm.LogNormal("spread", 0, 0.3) * pm.Normal("offset", shape=4)
            seen = pm.Data("seen", np.zeros(12))
            pm.Normal("y", f + level.sinh() + effect[GROUP], 0.5, observed=seen)
        (found,) = find_networks(self.model)
        self.site, start = found.site, self.model.initial_point()
        self.move = self.site.move(X, start)
        self.ridge = Ridge(self.site, 0, [self.move], model_density(self.model, [found]))
        self.lines = self.ridge.find(start, directions_in(self.model, NAMES, start))

    def outputs(self, point):
        architecture = self.site.architecture
        weights = point["raw"] * architecture.spreads(point["log_scale"])
        return architecture.forward(weights, X, lambda x: np.logaddexp(0, x), np.concatenate).T

    def statistics(self, point):
        direct = self.site.architecture.blocks[-1].of(point["raw"])[0]
        values = np.array([point["level"], point["offset"].sum(), *direct])
        return np.append(values, np.abs(values))

    def drift(self, chains):
        """Draw all from the prior, follow the ridges, and return the largest drift's score."""
        rng, architecture, drifts = np.random.default_rng(0), self.site.architecture, []
        for _ in range(chains):
            point = {
                "log_scale": np.log(np.divide(*architecture.gammas)),
                "raw": rng.normal(size=architecture.n_weights),
                "level": np.array(rng.normal()),
                "offset": rng.normal(size=4),
                "spread_log__": np.array(rng.normal(0, 0.3)),
            }
            self.move.outputs, before = self.outputs(point), self.statistics(point)
            own = np.sinh(point["level"]) + np.exp(point["spread_log__"]) * point["offset"][GROUP]
            self.model["seen"].set_value(rng.normal(self.move.outputs[:, 0] + own, 0.5))
            for line in self.lines * 2:
                self.ridge.follow(line, point, rng)
            np.testing.assert_allclose(self.move.outputs, self.outputs(point), atol=1e-5)
            drifts.append(self.statistics(point) - before)
        return np.abs(np.mean(drifts, axis=0) / stats.sem(drifts)).max()


@pytest.fixture(scope="module")
def case():
    return Grouped()


@pytest.mark.slow
def test_the_ridges_are_found_and_other_directions_dropped(case):
    found = [{name: d.tolist() for name, d in line.direction.items()} for line in case.lines]
    assert {"level": 1} in found and {"offset": [1, 1, 1, 1]} in found
    assert {"spread_log__": 1} not in found
    np.testing.assert_allclose(case.lines[0].weights, [[-1, 0, 0]], atol=0.01)


@pytest.mark.slow
def test_the_move_keeps_the_joint_prior(case):
    assert case.drift(1500) < LIMIT


@pytest.mark.slow
def test_a_move_whose_slope_depends_on_where_it_starts_is_rejected(case, monkeypatch):
    right = Ridge._gain

    def wrong(self, line, point):
        return right(self, line._replace(point=point), point)

    monkeypatch.setattr(Ridge, "_gain", wrong)
    assert case.drift(1500) > LIMIT
