"""Deliberately wrong samplers, which the tests of exactness must reject.

Each takes pytest's `monkeypatch`, and makes one plausible mistake.
"""

from copy import copy, deepcopy

import numpy as np

from pbdn_pymc.ishm import ridge
from pbdn_pymc.ishm.kernels.chain import Movable
from pbdn_pymc.ishm.kernels.likelihood import POISSON
from pbdn_pymc.ishm.sweeps import CountsSweep, FirstEventSweep


def _sweeping(monkeypatch, change):
    """Show the sweeps other observations than the true ones."""
    for kind in (FirstEventSweep, CountsSweep):

        def run(sweep, on, rng, warming, right=kind.run):
            seen = copy(on)
            seen.observed, seen._entries = change(on.observed), on._entries
            return right(sweep, seen, rng, warming)

        monkeypatch.setattr(kind, "run", run)


def stale_hyperplanes(monkeypatch):
    """Draw the weights given the hyperplanes as they were before they moved."""
    right = FirstEventSweep.run

    def run(sweep, on, rng, warming):
        sweep.leapfrogs, stale = 0, deepcopy(sweep)
        stale.leapfrogs, on.movable = 0, Movable(False, False, True, True, True)
        right(stale, on, rng, warming)
        on.movable = Movable(True, True, False, False, False)
        active = right(sweep, on, rng, warming)
        moved = {name: getattr(stale.chain, name) for name in ("log_r", "gamma0", "c0")}
        sweep.chain = sweep.chain._replace(**moved)
        return active

    monkeypatch.setattr(FirstEventSweep, "run", run)


def no_exposure_on_events(monkeypatch):
    """Apply the factor only to the rows without events."""
    _sweeping(monkeypatch, lambda o: o._replace(exposure=np.where(o.events, 1.0, o.exposure)))


def no_dispersion(monkeypatch):
    """Treat negative binomial counts as Poisson."""
    _sweeping(monkeypatch, lambda o: o._replace(family=POISSON))


def rounded_weights(monkeypatch):
    """Round the weight of each positive row up."""

    def rounded(observed):
        weights = np.where(observed.events, np.ceil(observed.weights), observed.weights)
        return observed._replace(events=np.ceil(observed.events), weights=weights)

    _sweeping(monkeypatch, rounded)


def single_events(monkeypatch):
    """Count at most one event on each row."""
    _sweeping(monkeypatch, lambda o: o._replace(events=np.minimum(o.events, 1.0)))


def backward_ridge(monkeypatch):
    """Move the weights along with the effects, when they should move against them."""
    right = ridge._common_growth
    monkeypatch.setattr(ridge, "_common_growth", lambda *ends: (g := right(*ends)) and -g)
