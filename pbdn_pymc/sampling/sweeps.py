"""The two sweeps, each with its starting point and the state it keeps between draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import typeof

from pbdn_pymc.kernels.chain import refresh
from pbdn_pymc.kernels.counts import counts_sweep
from pbdn_pymc.kernels.first_event import first_event_sweep
from pbdn_pymc.kernels.hamiltonian import hamiltonian_moves, make_tuning
from pbdn_pymc.kernels.rng_pointer import handle_of
from pbdn_pymc.network.rows import Scaling
from pbdn_pymc.optimise.whitening import random_directions
from pbdn_pymc.sampling.binding import Binding
from pbdn_pymc.threads import on_one_thread

STARTING_HYPERPLANES = 8
"""More than most layers need: dropping a hyperplane takes a chain less time than finding one."""

PRUNED_LOG_R = -1000.0
"""Finite, so that ArviZ can summarise the trace, yet r is exactly zero."""

PAPER_PRECISION = 10.0
PAPER_PRECISION_FLOOR = 1e-3


class _Direct:
    """Calls a kernel without working out its argument types each time, which outlasts a sweep."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._entry: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._entry is None:
            self._entry = self._kernel.compile(tuple(map(typeof, arguments)))
        return self._entry(*arguments)

    def __reduce__(self) -> tuple:
        return type(self), (self._kernel,)


class FirstEventSweep:
    """The default sweep, preceded by the Hamiltonian move where r and beta are both movable."""

    def __init__(self, binding: Binding, rng: np.random.Generator, leapfrogs: int) -> None:
        self.binding = binding
        self._moves, self._sweep = _Direct(hamiltonian_moves), _Direct(first_event_sweep)
        self.leapfrogs = leapfrogs if binding.movable.beta and binding.movable.r else 0
        if self.leapfrogs:
            self.tuning = make_tuning(binding.design, len(binding.chain.b))
        if binding.at_default_start():
            self._disperse(rng)

    def _disperse(self, rng: np.random.Generator) -> None:
        """Start each chain from its own random hyperplanes through the middle of the data."""
        design, chain, movable = self.binding.design, self.binding.chain, self.binding.movable
        if design.columns.shape[1]:
            X = design.columns[1:].T
            scaling = Scaling.of(X, constant=np.inf)
            slopes = on_one_thread(random_directions, scaling.apply(X), len(chain.b), rng)
            chain.beta[:, 1:] = slopes / scaling.scale
            chain.beta[:, 0] = -(chain.beta[:, 1:] * scaling.mean).sum(axis=1)
        if movable.b:
            chain.b[:] = 1.0
        if movable.r:
            chain.log_r[:] = -20.0
            chain.log_r[:STARTING_HYPERPLANES] = -2.0
        refresh(design, chain)

    def run(self, rng: np.random.Generator, warming: bool) -> int:
        """Sweep once, and return the number of active hyperplanes."""
        on, handle = self.binding, handle_of(rng)
        if self.leapfrogs:
            self._moves(handle, on.design, on.chain, on.prior, self.tuning, self.leapfrogs, warming)
        return self._sweep(handle, on.design, on.chain, on.prior, on.movable)


class CountsSweep:
    """The paper's sweep. With `prune_every` it also prunes, and floors the precisions."""

    def __init__(self, binding: Binding, rng: np.random.Generator, prune_every: int | None) -> None:
        self.binding, self.prune_every, self.done = binding, prune_every, 0
        self._sweep, chain = _Direct(counts_sweep), binding.chain
        self.slots = np.arange(len(chain.b))
        self.counts = np.zeros((len(chain.b), binding.design.positives))
        if binding.at_default_start():
            chain.beta[:] = 0.0
            if binding.movable.b:
                chain.b[:] = (binding.prior.alpha_shape + 0.5) / PAPER_PRECISION
            refresh(binding.design, chain)

    def run(self, rng: np.random.Generator, warming: bool) -> int:
        """Sweep once, and return the number of active hyperplanes."""
        on, handle = self.binding, handle_of(rng)
        floor = PAPER_PRECISION_FLOOR if self.prune_every else 0.0
        active = self._sweep(
            handle, on.design, on.chain, self.slots, self.counts, on.prior, on.movable, floor
        )
        self.done += 1
        if self.prune_every and self.done % self.prune_every == 0 and active:
            idle = ~self.counts.any(axis=1)
            on.chain.log_r[idle], on.chain.beta[idle] = PRUNED_LOG_R, 0.0
            self.slots = np.flatnonzero(~idle)
        return active
