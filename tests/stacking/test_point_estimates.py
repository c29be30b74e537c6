"""The objective, pruning and inputs of `inference="map"` and `inference="sgd"`."""

import tracemalloc

import numpy as np
import pymc as pm
import pytest
from scipy import sparse, special
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning

import pbdn_pymc as pb
from pbdn_pymc.network import rows
from pbdn_pymc.network.machine import Machine, probability
from pbdn_pymc.optimise import objective
from pbdn_pymc.optimise.descent import Adam
from pbdn_pymc.optimise.projection import project
from pbdn_pymc.optimise.pruning import fired
from pbdn_pymc.stacking import optimised

X, y = make_circles(300, noise=0.1, factor=0.4, random_state=0)
X_TEST, Y_TEST = make_circles(1000, noise=0.1, factor=0.4, random_state=1)


def sgd(**options):
    return pb.PBDNClassifier("sgd", **{"batches": 400, "random_state": 0} | options)


def formula(table, weight, b):
    """Equation for gamma0 = c0 = alpha_shape = 1 and a truncation of 20, and its gradient."""
    r, beta, ones = np.exp(table[:, 0]), table[:, 1:], np.column_stack([np.ones(len(X)), X])
    psi = ones @ beta.T
    rate = np.logaddexp(0, psi) @ r
    value = (r - np.log(r) / 20).sum() + 1.5 * np.log1p(beta**2 / (2 * b[:, None])).sum()
    value += weight * np.where(y, -np.log(-np.expm1(-rate)), rate).sum()
    by_rate = weight * np.where(y, -1 / np.expm1(rate), 1.0)
    by_log_r = r - 1 / 20 + r * (by_rate @ np.logaddexp(0, psi))
    by_beta = (special.expit(psi) * r * by_rate[:, None]).T @ ones
    return value, np.column_stack([by_log_r, by_beta + 3 * beta / (2 * b[:, None] + beta**2)])


@pytest.mark.parametrize("width", [1, 5])
def test_the_objective_and_its_gradient_are_the_formula(width):
    rng, compiled = np.random.default_rng(0), objective.compiled_objective(pb.Prior(), 20)
    b, constants = 0.5 + rng.random(width), []
    for table in rng.normal(size=(3, width, 4)):
        value, slope = compiled(X, y.astype(np.int32), np.array(7.0), b, table)
        expected, gradient = formula(table, 7.0, b)
        np.testing.assert_allclose(slope, gradient, rtol=1e-7)
        constants.append(value - expected)
    assert np.ptp(constants) < 1e-6


def planted():
    """Two hyperplanes that make the labels, with dead ones between them: faint, or far away."""
    rng = np.random.default_rng(0)
    beta = np.array([[-3.0, 4, 0], [0, 1, 1], [-60, 1, 0], [-3, 0, -4], [1, -1, 0]])
    machine, inputs = Machine(np.array([1, 1e-9, 1, 1, 1e-12]), beta), rng.normal(size=(500, 2))
    return machine, inputs, rng.random(500) < probability(machine.rate(inputs)), rng


def test_the_bernoulli_rule_drops_planted_dead_hyperplanes():
    assert fired(*planted()).tolist() == [0, 3]


def test_the_bernoulli_rule_gives_each_positive_row_a_hyperplane():
    machine, inputs, labels, rng = planted()
    assert fired(machine.take([2, 1]), inputs, labels, rng).tolist() == [1]


def test_refitting_drops_dead_and_repeated_hyperplanes():
    machine, inputs, _, _ = planted()
    target = probability(machine.rate(inputs))
    found = project(machine.take([0, 0, 1, 2, 3, 4]), inputs, target)
    assert len(found.r) == 2
    np.testing.assert_allclose(probability(found.rate(inputs)), target, atol=0.01)


def test_map_calls_find_map_once_for_each_machine(monkeypatch):
    calls, real = [], pm.find_MAP
    monkeypatch.setattr(pm, "find_MAP", lambda **options: calls.append(1) or real(**options))
    model = pb.PBDNClassifier("map", depth=1, random_state=0).fit(X, y)
    assert len(calls) == 2
    assert model.score(X_TEST, Y_TEST) > 0.97 and model.widths_[0] <= 8


def test_sgd_compiles_once_for_all_layers_widths_and_fits():
    sgd(depth=1).fit(X[:50, :1], y[:50] | (X[:50, 0] > 0))
    compilations = objective._compile.cache_info().misses
    model = sgd(depth=2).fit(X, y)
    assert objective._compile.cache_info().misses == compilations
    assert model.score(X_TEST, Y_TEST) > 0.97


def test_the_papers_sgd_learns():
    model = pb.PBDNClassifier.paper("sgd", depth=1, batches=1000, random_state=0).fit(X, y)
    assert model.score(X_TEST, Y_TEST) > 0.95


def test_storage_does_not_change_the_fit(tmp_path):
    single = X.astype(np.float32)
    np.save(tmp_path / "X.npy", single)
    expected = sgd(depth=2).fit(single.astype(float), y).predict_proba(X_TEST)
    for stored in (single, sparse.csr_array(single), np.load(tmp_path / "X.npy", mmap_mode="r")):
        found = sgd(depth=2).fit(stored, y).predict_proba(X_TEST)
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_sgd_never_copies_the_table(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_CELLS", 2**14)
    monkeypatch.setattr(optimised, "CHUNK_CELLS", 2**14)
    table = np.random.default_rng(0).standard_normal((40_000, 100), np.float32)
    model = sgd(depth=2, batches=1000).fit(X, y)
    tracemalloc.start()
    model.fit(table, table[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 2


def diverging(monkeypatch, times):
    real, left = Adam.descend, [times]

    def descend(adam, *arguments):
        real(adam, *arguments)
        left[0] -= 1
        adam.table[0] *= np.nan if left[0] >= 0 else 1

    monkeypatch.setattr(Adam, "descend", descend)


def test_a_diverged_descent_starts_again(monkeypatch):
    diverging(monkeypatch, 1)
    assert sgd(depth=1, batches=1500).fit(X, y).score(X_TEST, Y_TEST) > 0.9


def test_a_descent_that_always_diverges_says_so(monkeypatch):
    diverging(monkeypatch, np.inf)
    with pytest.raises(ValueError, match="diverged"):
        sgd().fit(X, y)


def test_a_constant_fit_says_so():
    with pytest.warns(ConvergenceWarning, match="hardly better than a constant"):
        model = sgd(depth=1).fit(np.ones((len(y), 2)), y)
    np.testing.assert_allclose(model.predict_proba(X), 0.5, atol=0.05)
