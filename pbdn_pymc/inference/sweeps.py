"""The two sweeps, each with its starting point and the state it keeps between draws."""

import numpy as np

from pbdn_pymc.inference.binding import Binding
from pbdn_pymc.kernels.chain import refresh
from pbdn_pymc.kernels.counts import counts_sweep
from pbdn_pymc.kernels.first_event import first_event_sweep
from pbdn_pymc.kernels.hamiltonian import hamiltonian_moves, make_tuning

STARTING_HYPERPLANES = 8
"""More than most layers need: dropping a hyperplane takes a chain less time than finding one."""

PRUNED_LOG_R = -1000.0
"""Finite, so that ArviZ can summarise the trace, yet r is exactly zero."""

PAPER_PRECISION = 10.0
PAPER_PRECISION_FLOOR = 1e-3


class FirstEventSweep:
    """The default sweep, followed by the Hamiltonian move where r and beta are both movable."""

    def __init__(self, binding: Binding, rng: np.random.Generator, leapfrogs: int) -> None:
        self.binding = binding
        self.leapfrogs = leapfrogs if binding.movable.beta and binding.movable.r else 0
        if self.leapfrogs:
            self.tuning = make_tuning(binding.design, len(binding.chain.b))
        if binding.at_default_start():
            self._disperse(rng)

    def _disperse(self, rng: np.random.Generator) -> None:
        """Start each chain from its own random hyperplanes through the middle of the data."""
        design, chain, movable = self.binding.design, self.binding.chain, self.binding.movable
        if design.columns.shape[1]:
            spread = design.columns.std(axis=1)
            varies = spread > 1e-12 * np.abs(design.columns).max(axis=1)
            chain.beta[:] = rng.normal(size=chain.beta.shape) / np.sqrt(len(spread))
            chain.beta[:, 1:] *= (varies / np.where(varies, spread, 1.0))[1:]
            chain.beta[:, 0] -= (chain.beta * design.columns.mean(axis=1))[:, 1:].sum(axis=1)
        if movable.b:
            chain.b[:] = 1.0
        if movable.r:
            chain.log_r[:] = -20.0
            chain.log_r[:STARTING_HYPERPLANES] = -2.0
        refresh(design, chain)

    def run(self, rng: np.random.Generator, warming: bool) -> int:
        """Sweep once, and return the number of active hyperplanes."""
        on = self.binding
        if self.leapfrogs:
            hamiltonian_moves(
                rng, on.design, on.chain, on.prior, self.tuning, self.leapfrogs, warming
            )
        return first_event_sweep(rng, on.design, on.chain, on.prior, on.movable)


class CountsSweep:
    """The paper's sweep. With `prune_every` it also prunes, and floors the precisions."""

    def __init__(self, binding: Binding, rng: np.random.Generator, prune_every: int | None) -> None:
        self.binding, self.prune_every, self.done = binding, prune_every, 0
        chain = binding.chain
        self.slots = np.arange(len(chain.b))
        self.counts = np.zeros((len(chain.b), binding.design.positives))
        if binding.at_default_start():
            chain.beta[:] = 0.0
            if binding.movable.b:
                chain.b[:] = (binding.prior.alpha_shape + 0.5) / PAPER_PRECISION
            refresh(binding.design, chain)

    def run(self, rng: np.random.Generator, warming: bool) -> int:
        """Sweep once, and return the number of active hyperplanes."""
        on = self.binding
        floor = PAPER_PRECISION_FLOOR if self.prune_every else 0.0
        active = counts_sweep(
            rng, on.design, on.chain, self.slots, self.counts, on.prior, on.movable, floor
        )
        self.done += 1
        if self.prune_every and self.done % self.prune_every == 0 and active:
            idle = ~self.counts.any(axis=1)
            on.chain.log_r[idle], on.chain.beta[idle] = PRUNED_LOG_R, 0.0
            self.slots = np.flatnonzero(~idle)
        return active
