"""The objective, pruning and inputs of `inference="map"` and `inference="sgd"`."""

import tracemalloc

import numpy as np
import pymc as pm
import pytest
from joblib import parallel_config
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import pbdn_pymc as pb
from pbdn_pymc.backend.compiling import NUMPY_MODE
from pbdn_pymc.ishm import batches
from pbdn_pymc.ishm.descent import Descent
from pbdn_pymc.ishm.evidence import evidence
from pbdn_pymc.ishm.find_map import find_map
from pbdn_pymc.ishm.kernels.point_estimate import loss_and_slope
from pbdn_pymc.ishm.machine import Machine
from pbdn_pymc.ishm.pruning import fired
from pbdn_pymc.numerics import rows
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.stacking import validated
from pbdn_pymc.stacking.layers import LayerInputs
from pbdn_pymc.stacking.optimised import MAPTrainer, SGDTrainer
from pbdn_pymc.stacking.trainer import Task

X, y = make_circles(300, noise=0.1, factor=0.4, random_state=0)
X_TEST, Y_TEST = make_circles(1000, noise=0.1, factor=0.4, random_state=1)


def sgd(**options):
    return pb.PBDNClassifier("sgd", **{"batches": 400, "random_state": 0} | options)


def test_the_kernel_is_the_declared_density_and_its_gradient():
    rng, prior = np.random.default_rng(0), pb.Prior(gamma0=2.0, c0=0.7, alpha_shape=1.5)
    inputs, labels = X_TEST[:700].astype(np.float32), Y_TEST[:700]  # more than one block
    weights, b = rng.exponential(size=700), 0.5 + rng.random(5)
    model = pb.ishm_model(inputs, labels, weights=weights, max_hyperplanes=5, prior=prior)
    density = model.compile_logp(mode=NUMPY_MODE)
    gradient = model.compile_dlogp([model["log_r"], model["beta_raw"]], mode=NUMPY_MODE)
    terms, constants = Descent(Machine(np.ones(5), np.ones((5, 3))), 1.0, prior).prior, []
    for table in rng.normal(size=(3, 5, 4)):
        raw = table[:, 1:] / np.sqrt(b)[:, None]
        point = {"log_r": table[:, 0], "b_log__": np.log(b), "beta_raw": raw}
        loss, slope = loss_and_slope(inputs, labels * 1.0, weights, table, b, terms)
        by_raw = slope[:, 1:] * np.sqrt(b)[:, None]
        np.testing.assert_allclose(np.append(slope[:, 0], by_raw), -gradient(point), atol=1e-3)
        constants.append(loss + density(point))
    assert np.ptp(constants) < 1e-3


def test_samples_stand_for_the_table_and_hold_its_rare_label():
    rng = np.random.default_rng(0)
    inputs, labels = rng.normal(size=(20_000, 1)), np.arange(20_000) < 3
    weights = np.where(np.arange(20_000) % 4 == 3, 0, np.exp(inputs[:, 0]))
    some = batches.subset(inputs, labels, weights, 2000, rng)
    assert some.y.sum() == 3 and len(some.y) <= 2000
    assert some.weights @ some.y == pytest.approx(weights[:3].sum(), rel=0.01)
    assert some.weights.sum() == pytest.approx(weights.sum(), rel=0.01)
    assert some.weights @ some.X[:, 0] == pytest.approx(weights @ inputs[:, 0], rel=0.1)


@pytest.mark.parametrize("trainer", [SGDTrainer, MAPTrainer])
def test_a_trainer_fits_the_weighted_share_of_each_label(trainer):
    inputs, labels = np.tile([[-1.0], [1.0]], (200, 1)), np.arange(400) % 4 < 2
    weights = np.tile([9.0, 1.0, 1.0, 3.0], 100) * (np.arange(400) < 360)
    labels[360:] = False  # these rows have no weight
    task = Task(LayerInputs(inputs, ()), labels, weights, np.arange(400))
    machine = trainer(pb.Prior(), 20).run(task, np.random.default_rng(0))
    np.testing.assert_allclose(probability(machine.rate(inputs[:2])), [0.9, 0.25], atol=0.02)


def test_find_map_ends_where_the_gradient_vanishes():
    rng = np.random.default_rng(0)
    descent = Descent(Machine(np.ones(2), rng.normal(size=(2, 3))), 1.0, pb.Prior())
    descent.b, weights = np.array([0.3, 4.0]), rng.exponential(size=300)

    def slope(machine):
        table = np.ascontiguousarray(np.column_stack([np.log(machine.r), machine.beta]))
        inputs = X.astype(np.float32)
        return abs(loss_and_slope(inputs, y * 1.0, weights, table, descent.b, descent.prior)[1])

    assert slope(descent.machine).max() > 10
    assert slope(find_map(descent, batches.Rows(X, y, weights))).max() < 0.2


@pytest.mark.parametrize("spread", [0.3, 1.0])
def test_the_evidence_recovers_the_scale_of_the_coefficients(spread):
    """With near-normal coefficients that the rows fix, b is alpha_shape times their variance."""
    rng = np.random.default_rng(0)
    machine = Machine(np.ones(1), spread * rng.normal(size=(1, 61)))
    prior = pb.Prior(alpha_shape=100.0, b=(1e-3, 1e-6))
    b, _ = evidence(machine, rng.normal(size=(2000, 60)), np.full(2000, 100.0), prior)
    assert b[0] == pytest.approx(100 * np.mean(machine.beta**2), rel=0.3)


def test_the_evidence_charges_the_occam_factor_of_logistic_regression():
    rng, prior = np.random.default_rng(0), pb.Prior(alpha_shape=1e4, b=2e4)  # Normal(0, 2)
    beta, weights = rng.normal(size=3), rng.exponential(size=300)
    design = np.column_stack([np.ones(300), X])
    p = 1 / (1 + np.exp(-design @ beta))
    fisher = design.T @ (design * (weights * p * (1 - p))[:, None])
    expected = beta @ beta / 4 + np.linalg.slogdet(np.eye(3) + 2 * fisher)[1] / 2
    b, cost = evidence(Machine(np.ones(1), beta[None]), X, weights, prior)
    assert b[0] == 2e4 and cost[0] == pytest.approx(expected, rel=1e-3)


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


def test_map_calls_find_map_once_for_each_machine_and_leaves_an_open_model_alone(monkeypatch):
    calls, real = [], pm.find_MAP
    monkeypatch.setattr(pm, "find_MAP", lambda **options: calls.append(1) or real(**options))
    with pm.Model() as mine:
        model = pb.PBDNClassifier("map", depth=1, random_state=0).fit(X, y)
    assert len(calls) == 2 and not mine.named_vars
    assert model.score(X_TEST, Y_TEST) > 0.97 and model.widths_[0] <= 8


@pytest.mark.filterwarnings("ignore:The fit is hardly better")
@pytest.mark.parametrize(("inference", "depth"), [("map", 1), ("sgd", None), ("sgd", 3)])
def test_noise_is_predicted_as_a_coin_would(inference, depth):
    rng = np.random.default_rng(2)
    inputs, labels = rng.normal(size=(1700, 50)), rng.integers(2, size=1700)
    model = pb.PBDNClassifier(inference, depth=depth, random_state=0)
    model.fit(inputs[:200], labels[:200])
    assert log_loss(labels[200:], model.predict_proba(inputs[200:])) < 0.72
    assert model.depth_ == (depth or 1)


def test_noisy_copies_are_held_out_with_their_group():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2100, 10))
    labels, groups = rng.logistic(size=2100) < inputs[:, 0], np.arange(100).repeat(5)
    copies = inputs[groups] + rng.normal(0, 0.01, (500, 10))
    grouped, loose = (
        log_loss(
            labels[100:], sgd().fit(copies, labels[groups], **given).predict_proba(inputs[100:])
        )
        for given in ({"groups": groups}, {})
    )
    assert grouped < 0.69 < loose


@pytest.mark.parametrize("long_table", [100, 20_000], ids=["one hold-out", "pilots"])
def test_held_out_rows_buy_the_depth_that_spirals_need(long_table, monkeypatch):
    monkeypatch.setattr(validated, "LONG_TABLE", long_table)
    model = pb.PBDNClassifier("sgd", random_state=0).fit(*pb.two_spirals(1000, 0))
    inputs, labels = pb.two_spirals(1000, 1)
    assert model.depth_ >= 3 and model.score(inputs, labels) > 0.9
    estimate = -model.selection_["held_out_log_likelihood"][model.depth_ - 1] / 1000
    assert estimate == pytest.approx(log_loss(labels, model.predict_proba(inputs)), abs=0.15)


def test_a_warm_start_and_more_jobs_give_the_same_layers():
    whole = sgd(depth=2).fit(X, y)
    resumed = sgd(depth=1, warm_start=True).fit(X, y).set_params(depth=2, n_jobs=2)
    with parallel_config("threading"):
        resumed.fit(X, y)
    np.testing.assert_array_equal(resumed.predict_proba(X_TEST), whole.predict_proba(X_TEST))


def test_one_row_of_each_class_is_enough():
    assert sgd().fit([[-1.0], [1.0]], [0, 1]).predict([[-1.0], [1.0]]).tolist() == [0, 1]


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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pbdn_pymc.TruncationWarning")
def test_sgd_never_copies_the_table(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_CELLS", 2**14)
    monkeypatch.setattr(batches, "HELD_CELLS", 2**17)
    table = np.random.default_rng(0).standard_normal((40_000, 100), np.float32)
    model = sgd(depth=2, batches=1200).fit(X, y)
    tracemalloc.start()
    model.fit(table, table[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * table.nbytes
    assert model.score(table, table[:, 0] > 0) > 0.98


def test_a_constant_fit_says_so():
    with pytest.warns(ConvergenceWarning, match="hardly better than a constant"):
        model = sgd(depth=1).fit(np.ones((len(y), 2)), y)
    np.testing.assert_allclose(model.predict_proba(X), 0.5, atol=0.05)
