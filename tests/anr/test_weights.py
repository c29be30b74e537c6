"""Weights, groups, copies and far values in an ANR fit."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

import pbdn_pymc as pb

RNG = np.random.default_rng(1)
X = RNG.normal(size=(2150, 5))
Y = RNG.logistic(size=2150) < 1.5 * X[:, 0]
COPIES = np.arange(150).repeat(3)


def loss(inputs, labels, **given):
    model = pb.ANRClassifier(epochs=600, random_state=0).fit(inputs, labels, **given)
    return log_loss(Y[150:], model.predict_proba(X[150:]))


@pytest.mark.slow
def test_copies_and_grouped_noisy_copies_do_no_harm():
    once, noisy = loss(X[:150], Y[:150]), X[COPIES] + RNG.normal(0, 0.01, (450, 5))
    assert loss(X[COPIES], Y[COPIES]) == pytest.approx(once)
    assert loss(noisy, Y[COPIES], groups=COPIES) < 1.05 * once < loss(noisy, Y[COPIES])


@pytest.mark.parametrize("inference", ["sgd", "map"])
def test_a_regression_fits_the_weighted_mean(inference):
    high = np.arange(400) % 2
    model = pb.ANRRegressor((2,), rule="fixed", epochs=100, inference=inference, random_state=0)
    model.fit(X[:400, :1], high + X[:400, 1] / 100, sample_weight=0.4 + 1.2 * high)
    assert model.predict(X[:400, :1]).mean() == pytest.approx(0.8, abs=0.02)


def test_class_weights_move_the_odds():
    model = pb.ANRClassifier(epochs=100, class_weight={False: 1, True: 4}, random_state=0)
    p = model.fit(X[:600, 1:2], np.arange(600) % 2 == 1).predict_proba(X[:, 1:2])
    assert p[:, 1].mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.filterwarnings("ignore::pbdn_pymc.ColumnWarning")
@pytest.mark.parametrize("column", [0, 2], ids=["input", "target"])
def test_one_far_cell_does_not_spoil_a_regression(column):
    table = np.column_stack([X[:, :2], np.abs(X[:, 0]) + X[:, 1]])
    train = table[:600].copy()
    train[0, column] = 999_999
    model = pb.ANRRegressor(epochs=100, random_state=0).fit(train[:, :2], train[:, 2])
    assert model.score(table[600:, :2], table[600:, 2]) > 0.9


def test_the_explanations_describe_the_prediction():
    model = pb.ANRRegressor(epochs=100, random_state=0).fit(X[:300], 3 * X[:300, 1])
    assert model.importance(X[:300])["mean"].iloc[0] == pytest.approx(6 / np.sqrt(np.pi), rel=0.15)
    np.testing.assert_allclose(model.contributions(X[:5]).sum(axis=1), model.predict(X[:5]))
