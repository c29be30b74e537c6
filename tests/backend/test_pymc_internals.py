"""Each thing that sampling/pymc_internals.py assumes about PyMC.

If a test here fails after an upgrade, PyMC has changed that assumption. Mend that one file.
"""

import inspect
import logging
import signal

import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc.backends.ndarray import NDArray
from pymc.progress_bar import MCMCProgressBarManager
from pymc.sampling import mcmc
from pymc.stats import convergence
from pymc.step_methods import BlockedStep

from pbdn_pymc.backend.pymc_internals import being_assigned, run_chain


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (mcmc.sample, {"nuts_sampler", "kwargs"}),
        (mcmc.assign_step_methods, {"model", "vars_to_assign"}),
        (mcmc.instantiate_steppers, {"selected_steps", "step_kwargs", "used_keys"}),
        (mcmc._sample_return, {"idata", "model"}),
        (convergence.log_warning, {"warn"}),
    ],
)
def test_pymc_still_has_the_local_variables_that_we_read(function, names):
    missing = names - {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    assert not missing, f"PyMC's {function.__name__} no longer has {missing}"


def test_pymc_still_has_the_private_methods_that_we_override():
    assert hasattr(pm.Model, "_make_initial_point")
    assert list(inspect.signature(BlockedStep._progressbar_config).parameters) == ["n_chains"]


def test_pymc_still_calls_the_convergence_checks_by_the_name_that_we_replace():
    assert "run_convergence_checks" in mcmc._sample_return.__code__.co_names


def test_pymc_still_has_the_limits_that_we_restate():
    source = inspect.getsource(convergence.run_convergence_checks)
    for expected in ("rhat_max > 1.01", "eff_per_chain < 100", '"info", extra=rhat', "extra=ess"):
        assert expected in source


class Counting(BlockedStep):
    name = "counting"
    stats_dtypes_shapes = {"tuning": (bool, [])}

    def __init__(self, vars, **options):
        self.vars, self.rng, self.tune = vars, np.random.default_rng(0), True

    def step(self, point):
        return {"x": point["x"] + 1}, [{"tuning": self.tune}]


def test_competence_is_shown_the_model_and_the_variables_without_a_step():
    seen = []

    class Asking(Counting):
        @staticmethod
        def competence(var, has_grad):
            seen.append(being_assigned())
            return 3

    with pm.Model() as model:
        x, y = pm.Normal("x"), pm.Normal("y")
        given = Counting([model.rvs_to_values[x]])
    mcmc.assign_step_methods(model, given, [Asking])
    assert seen == [(model, {y})] and being_assigned() is None


def counted():
    with pm.Model() as model:
        pm.Normal("x", pm.Data("centre", [0.0]))
        step = Counting(model.value_vars)
    return run_chain(model, step, {"x": np.zeros(2)}, draws=3, tune=4, seed=0)


def test_a_chain_of_any_shape_runs_quietly_without_compiling(monkeypatch, caplog):
    monkeypatch.setattr(pytensor, "function", lambda *_, **__: pytest.fail("PyMC compiled"))
    with caplog.at_level(logging.INFO, "pymc"):
        values, stats = counted()
    assert values["x"].tolist() == [[5, 5], [6, 6], [7, 7]]
    assert stats["tuning"].tolist() == [False] * 3 and not caplog.messages


@pytest.mark.parametrize("after", [0, 4, 5])
@pytest.mark.parametrize(
    ("owner", "method"),
    [(Counting, "step"), (NDArray, "record"), (MCMCProgressBarManager, "update")],
)
def test_an_interrupt_anywhere_in_the_loop_propagates(owner, method, after, monkeypatch):
    real, calls = getattr(owner, method), iter(range(99))

    def interrupted(*arguments, **options):
        if next(calls) == after:
            signal.default_int_handler(signal.SIGINT, None)
        return real(*arguments, **options)

    monkeypatch.setattr(owner, method, interrupted)
    with pytest.raises(KeyboardInterrupt):
        counted()


def test_another_error_is_not_taken_for_an_interrupt(monkeypatch):
    def fail(*_):
        raise ValueError("Not enough samples to build a trace.")

    monkeypatch.setattr(Counting, "step", fail)
    with pytest.raises(ValueError, match="Not enough samples"):
        counted()


def test_a_chain_can_run_while_an_earlier_interrupt_is_handled():
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        assert len(counted().values["x"]) == 3
