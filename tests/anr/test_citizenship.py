"""A fit leaves PyMC's settings and models alone, and lets an interrupt through."""

import re
import signal
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor
import pytest
from pytensor.graph.traversal import toposort
from sklearn.exceptions import NotFittedError

import pbdn_pymc as pb
from pbdn_pymc.anr import gradient
from pbdn_pymc.anr.growth import Growth

X = np.random.default_rng(0).normal(size=(300, 2))
Y = np.abs(X[:, 0]) + X[:, 1]


def regressor(**options):
    return pb.ANRRegressor(**{"epochs": 40, "random_state": 0} | options)


@pytest.mark.parametrize("floatX", ["float64", "float32"])
def test_a_fit_changes_neither_floatx_nor_an_open_model(floatX, monkeypatch):
    expected, seen, real = regressor().fit(X, Y).predict(X), [], gradient.anr_model

    def declare(*arguments, **options):
        seen.append(pytensor.config.floatX)
        return real(*arguments, **options)

    monkeypatch.setattr(gradient, "anr_model", declare)
    monkeypatch.setattr(gradient, "_compile", gradient.cache(gradient._compile.__wrapped__))
    with pytensor.config.change_flags(floatX=floatX), pm.Model() as mine:
        model = regressor().fit(X, Y)
        model.pymc_model(X, Y)
    assert seen == [floatX] and not mine.named_vars
    np.testing.assert_allclose(model.predict(X), expected, atol=0.1)


@pytest.mark.parametrize("classifies", [False, True])
def test_the_gradient_multiplies_in_float32(classifies, monkeypatch):
    slopes = []
    monkeypatch.setattr(gradient, "repeatable", lambda inputs, outputs: slopes.extend(outputs))
    gradient._compile.__wrapped__(0, 2, classifies, "")
    nodes = [node for node in toposort(slopes) if re.search("Dot|Matmul", str(node.op))]
    assert {node.out.dtype for node in nodes} == {"float32"} and len(nodes) >= 8


def interrupted_at(epoch, monkeypatch):
    real, calls = Growth._train_epoch, []

    def train(growth):
        calls.append(1)
        if len(calls) == epoch:
            raise KeyboardInterrupt
        real(growth)

    monkeypatch.setattr(Growth, "_train_epoch", train)


@pytest.mark.parametrize(("epoch", "kept"), [(18, 17), (23, 20), (56, 35)])
def test_an_interrupt_keeps_the_network_that_trained_longest(epoch, kept, monkeypatch):
    """The pilot takes 20 epochs, and the real fit 40."""
    interrupted_at(epoch, monkeypatch)
    model = regressor(weight_scale=1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert len(model.history_) == kept and model.history_["units"].iloc[-1] == model.widths_[0]
    assert model.score(X, Y) > 0.8


def test_an_interrupt_in_the_first_epoch_leaves_the_estimator_unfitted(monkeypatch):
    interrupted_at(1, monkeypatch)
    model = regressor()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_a_signal_during_compiled_code_is_a_keyboard_interrupt():
    regressor(epochs=1).fit(X, Y)
    model = regressor(widths=(500,), rule="fixed", weight_scale=1, batch_size=300, epochs=10**6)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for attempt in range(10):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.03 + attempt / 300)
                model.fit(X, Y)
    finally:
        signal.signal(signal.SIGVTALRM, before)


INTERRUPTED_OFTEN = """
import signal
import numpy as np
from pbdn_pymc.anr.gradient import compiled_gradient
from pbdn_pymc.backend.threads import plain_interrupts

shapes = (50, 2), 50, 50, (), (), (), (2, 50), (50, 1), 50, 1
gradient, arrays = compiled_gradient(0, 1, False), [np.ones(each, "float32") for each in shapes]
gradient(*arrays)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for index in range(1000):
    try:
        with plain_interrupts():
            signal.setitimer(signal.ITIMER_REAL, 1e-3 + index * 1e-7, 0.5)
            while True:
                gradient(*arrays)
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.slow
def test_an_interrupt_at_any_moment_of_a_gradient_does_not_crash_the_interpreter():
    assert subprocess.run([sys.executable, "-c", INTERRUPTED_OFTEN]).returncode == 0
