"""The two sweeps. Each holds all that a chain carries from one draw to the next."""

from dataclasses import field
from typing import Self

import numpy as np
from pymc.step_methods.state import DataClassState, dataclass_state

from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.backend.rng_pointer import handle_of
from pbdn_pymc.backend.threads import on_one_thread
from pbdn_pymc.ishm.binding import Binding
from pbdn_pymc.ishm.distributions import starting_coefficients
from pbdn_pymc.ishm.kernels.chain import Chain, refresh
from pbdn_pymc.ishm.kernels.count_moves import trade_and_turn
from pbdn_pymc.ishm.kernels.counts import counts_sweep
from pbdn_pymc.ishm.kernels.first_event import first_event_sweep
from pbdn_pymc.ishm.kernels.hamiltonian import Adaptation, make_tuning
from pbdn_pymc.ishm.kernels.likelihood import BINARY
from pbdn_pymc.ishm.whitening import random_directions

STARTING_HYPERPLANES = 8
"""Most layers need fewer, but a chain drops a hyperplane sooner than it finds one."""

CROWDED_ROW = 10.0
CROWDED_TOTAL = 5000.0
CROWDED_EVERY = 5
"""With more events than CROWDED_TOTAL plus CROWDED_ROW for each row, the events are slow to draw
and they pin the hyperplanes. Then only one sweep in CROWDED_EVERY follows the Hamiltonian move
with them."""

PRUNED_LOG_R = -1000.0
"""A pruned hyperplane's r is exactly zero, but its log_r is finite so that ArviZ can read it."""

PAPER_PRECISION = 10.0
PAPER_PRECISION_FLOOR = 1e-3


def _unset(on: Binding, chain: Chain) -> set[str]:
    """Return the movable roles that are where the model starts them, and so not in `initvals`."""
    defaults = {
        "beta_raw": (
            chain.beta / np.sqrt(chain.b)[:, None],
            starting_coefficients(*chain.beta.shape),
        ),
        "b": (chain.b, on.prior.b_shape / on.prior.b_rate),
        "c0": (chain.c0, on.prior.c0_shape / on.prior.c0_rate),
        "log_r": (chain.log_r, -np.log(len(chain.b))),
    }
    return {role for role, pair in defaults.items() if role in on.roles and np.allclose(*pair)}


def _start_weights(on: Binding, chain: Chain, with_c0: bool) -> None:
    """Give a few hyperplanes equal weights. For counts, scale them to the observed total."""
    chain.log_r[:] = -20.0
    chain.log_r[:STARTING_HYPERPLANES] = -2.0
    if on.family != BINARY and on.observed.positives:
        expected = np.einsum("k,ki,i->", np.exp(chain.log_r), chain.soft, on.observed.exposure)
        scale = on.observed.events.sum() / expected
        chain.log_r[:] += np.log(scale)
        chain.c0[:] /= max(scale, 1.0) if with_c0 else 1.0


@dataclass_state
class Sweep(DataClassState):
    """One iSHM's current values, kept in step with PyMC's point."""

    chain: Chain
    written: dict[str, bytes] | None = None  # the fingerprint of the point that `chain` matches
    ridge_steps: np.ndarray = field(default_factory=lambda: np.empty(0))
    done: int = 0  # sweeps so far

    def read(self, on: Binding, point: Point) -> None:
        """Load whatever another sampler has changed since `write`."""
        found = on.fingerprint(point)
        if not self.written or self.chain.soft.shape[1] != on.design.columns.shape[1]:
            self.chain = on.read(point)
        elif found != self.written:
            same = all(found.get(role) == self.written.get(role) for role in ("beta_raw", "b"))
            self.chain = on.read(point, self.chain if same else None)

    def write(self, on: Binding, point: Point) -> None:
        """Put the movable variables into the point."""
        on.write(self.chain, point)
        self.written = on.fingerprint(point)

    def run(self, on: Binding, rng: np.random.Generator, warming: bool) -> int:
        """Sweep once, and return the number of active hyperplanes."""
        raise NotImplementedError


@dataclass_state
class FirstEventSweep(Sweep):
    """The default sweep.

    If both r and beta are movable, the Hamiltonian move comes first. For counts, whose
    hyperplanes overlap most, it follows the moves of `kernels/count_moves.py`.
    """

    tuning: Adaptation
    leapfrogs: int
    events_every: int
    active: int = 0

    @classmethod
    def start(
        cls,
        on: Binding,
        point: Point,
        rng: np.random.Generator,
        leapfrogs: int,
        target_accept: float,
    ) -> Self:
        """Give the chain its own random hyperplanes through the middle of the data.

        Variables that the user has started elsewhere stay there.
        """
        chain, X = on.read(point), on.design.columns[1:].T
        unset = _unset(on, chain)
        if "beta_raw" in unset:
            if len(X):
                mean, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0), X.std(axis=0), np.inf)
                spread[spread < 1e-12 * np.abs(mean)] = np.inf  # it varies only by rounding
                slopes = on_one_thread(random_directions, (X - mean) / spread, len(chain.b), rng)
                chain.beta[:, 1:] = slopes / spread
                chain.beta[:, 0] = -(chain.beta[:, 1:] * mean).sum(axis=1)
            if "b" in unset:
                chain.b[:] = 1.0
            refresh(on.design.columns, chain)
            if "log_r" in unset:
                _start_weights(on, chain, "c0" in unset)
        leapfrogs = leapfrogs if on.movable.beta and on.movable.r else 0
        tuning = make_tuning(on.design, len(chain.b) if leapfrogs else 0, target_accept)
        crowded = on.observed.events.sum() > CROWDED_TOTAL + CROWDED_ROW * len(X)
        every = CROWDED_EVERY if crowded and leapfrogs else 1
        return cls(chain=chain, tuning=tuning, leapfrogs=leapfrogs, events_every=every)

    def run(self, on: Binding, rng: np.random.Generator, warming: bool) -> int:
        shared = handle_of(rng), on.design, on.observed, self.chain, on.prior, on.movable
        if self.leapfrogs and on.family != BINARY:
            on.call(trade_and_turn, shared[0], on.design.columns, on.observed, self.chain, on.prior)
        with_events = self.done % self.events_every == 0
        options = self.tuning, self.leapfrogs, bool(warming), with_events
        active = on.call(first_event_sweep, *shared, *options)
        self.active, self.done = active if with_events else self.active, self.done + 1
        return self.active


@dataclass_state
class CountsSweep(Sweep):
    """The paper's sweep. With `prune_every` it also prunes, and puts a floor under precisions."""

    counts: np.ndarray  # (hyperplanes, positives)
    slots: np.ndarray  # the hyperplanes that have not been pruned
    prune_every: int | None

    @classmethod
    def start(cls, on: Binding, point: Point, prune_every: int | None) -> Self:
        """Start as the paper does, except for variables that the user has started elsewhere."""
        chain = on.read(point)
        if "beta_raw" in (unset := _unset(on, chain)):
            chain.beta[:] = 0.0
            if "b" in unset:
                chain.b[:] = (on.prior.alpha_shape + 0.5) / PAPER_PRECISION
            refresh(on.design.columns, chain)
        return cls(
            chain=chain,
            counts=np.zeros((len(chain.b), on.observed.positives)),
            slots=np.arange(len(chain.b)),
            prune_every=prune_every,
        )

    def run(self, on: Binding, rng: np.random.Generator, warming: bool) -> int:
        if self.counts.shape[1] != on.observed.positives:
            raise ValueError("This sampling state belongs to other data.")
        shared = handle_of(rng), on.design, on.observed, self.chain, on.prior, on.movable
        floor = PAPER_PRECISION_FLOOR if self.prune_every else 0.0
        active = on.call(counts_sweep, *shared, self.slots, self.counts, floor)
        self.done += 1
        if self.prune_every and self.done % self.prune_every == 0 and active:
            idle = ~self.counts.any(axis=1)
            self.chain.log_r[idle], self.chain.beta[idle] = PRUNED_LOG_R, 0.0
            self.slots = np.flatnonzero(~idle)
        return active
