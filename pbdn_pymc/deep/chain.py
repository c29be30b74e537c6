"""One chain over some networks, for `NetworkStep` and for the estimators alike."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from pbdn_pymc.backend.pymc_internals import Point, nuts_transition
from pbdn_pymc.deep.density import Density
from pbdn_pymc.deep.mass import Mass
from pbdn_pymc.deep.move import Attempt, Likelihood, NetworkMove, Tuning
from pbdn_pymc.deep.sites import DeepSite, NetworkSite
from pbdn_pymc.deep.stuck import Watch
from pbdn_pymc.deep.warm_start import WarmStart

SETTLING = 15
"""Before the first trajectory, this many draws of NUTS bring the vector near its posterior."""

HALVINGS = 20
"""A Newton step of the warm start is halved at most this often, until it raises the density."""


@dataclass
class Adaptation:
    """All that a chain learns during warm-up."""

    tunings: list[Tuning]  # one for each network
    mass: Mass | None = None
    nuts_step: float = 0.5  # in the vector's conditional standard deviations


class NetworkChain:
    """Moves networks along Hamiltonian trajectories, with the density's other variables.

    Parameters
    ----------
    sites : list of DeepSite or ShallowSite
    moves : list of NetworkMove
        One for each site.
    density : Density
    adaptation : Adaptation
        Warm-up updates it in place.
    target_accept : float
    rng : numpy.random.Generator
    is_careful : bool
        For a model that we do not know. After warm-up, a trajectory that diverges is tried again.
        And after each trajectory, NUTS updates the other variables with the outputs held, so that
        they mix at least as well as they would without the networks.
    """

    def __init__(
        self,
        sites: Sequence[NetworkSite],
        moves: Sequence[NetworkMove],
        density: Density,
        adaptation: Adaptation,
        target_accept: float,
        rng: np.random.Generator,
        is_careful: bool = False,
    ) -> None:
        self.sites, self.moves, self.density, self.adaptation = sites, moves, density, adaptation
        self.target_accept, self.rng, self.is_careful = target_accept, rng, is_careful
        self.learns = True
        self._watches = [Watch(site.keys[1]) for site in sites]
        self._written: list[bytes] = []

    def warm_start(
        self,
        index: int,
        point: Point,
        fitted: Collection[str],
        waiting: Sequence[int] = (),
        groups: np.ndarray | None = None,
    ) -> None:
        """Move one deep network, and the `fitted` variables, to a fit. See `WarmStart.run`."""
        self._catch_up(point)
        outputs, chosen = [move.outputs for move in self.moves], self.density.marks(fitted, point)
        refresh = partial(self._climb, point, chosen, Mass.unit([1] * chosen.sum()))
        slope = partial(self.density.batch_slope, index, point, outputs)
        site, is_by_row = cast(DeepSite, self.sites[index]), bool(self.density.by_row)
        with np.errstate(all="ignore"):
            start = WarmStart(site, self.moves[index], slope, is_by_row, groups, self.rng)
            start.run(point, waiting, refresh, partial(self.density.value, point, outputs))

    def log_density(self, point: Point) -> float:
        """Return the log-density, apart from the networks' priors, where the chain stands."""
        return self.density.value(point, [move.outputs for move in self.moves])

    def stop_learning(self) -> None:
        """End the warm-up. The moves that it accepted do not show that the draws will move."""
        self.learns, self._watches = False, [Watch(watch.name) for watch in self._watches]

    def advance(
        self, point: Point, leapfrogs: int, trajectories: int, is_last: bool
    ) -> dict[str, Any]:
        """Update the point in place, and return the draw's statistics."""
        self._catch_up(point)
        attempts, diverged, tunings = [], False, self.adaptation.tunings
        with np.errstate(all="ignore"):  # a trajectory that overflows is rejected
            mass = self.adaptation.mass = self.adaptation.mass or self._first_mass(point)
            for _ in range(trajectories):
                attempts += [self._move(at, point, mass, leapfrogs) for at in range(len(tunings))]
                diverged |= self._nuts(point, mass)
                if self.learns and tunings[0].share and self.density.moved:
                    _, gradient, vector = self._conditional(point)
                    mass.learn(gradient, vector, tunings[0].share, self.rng)
            for index, (watch, move) in enumerate(zip(self._watches, self.moves, strict=True)):
                if not watch.moved:
                    watch.check(self._likelihood(index, point), move.outputs, is_last)
        self._written = self._fingerprint(point)
        return {
            "active_units": sum(move.active for move in self.moves),
            "network_accept": float(np.mean([each.acceptance for each in attempts])),
            "network_step_size": min(tuning.step for tuning in tunings),
            "diverging": diverged or any(each.diverged for each in attempts),
        }

    def _catch_up(self, point: Point) -> None:
        """Compute the outputs again if something else has moved the networks."""
        if self._fingerprint(point) != self._written:
            for index, (site, move) in enumerate(zip(self.sites, self.moves, strict=True)):
                # The outputs do not depend on what `read` draws.
                given = self.density.given(index, point)
                move.evaluate(site.read(point, given, np.random.default_rng(0)))

    def _fingerprint(self, point: Point) -> list[bytes]:
        return [point[key].tobytes() for site in self.sites for key in site.keys]

    def _likelihood(self, index: int, point: Point) -> Likelihood:
        return self.density.of(index, point, [move.outputs for move in self.moves])

    def _conditional(self, point: Point) -> tuple[Any, Any, np.ndarray]:
        """Return the vector's log-density and gradient with the outputs held, and the vector."""
        likelihood = self._likelihood(0, point)
        return *likelihood.given(self.moves[0].outputs), likelihood.vector

    def _move(self, index: int, point: Point, mass: Mass, leapfrogs: int) -> Attempt:
        site, move, tuning = self.sites[index], self.moves[index], self.adaptation.tunings[index]
        likelihood = self._likelihood(index, point)
        state = site.read(point, self.density.given(index, point), self.rng)
        if self.learns:  # the first trajectories are short, since their step size is a guess
            leapfrogs = min(leapfrogs, 12 + 2 * tuning.age)
        else:
            tuning.step = min(tuning.step, tuning.smoothed_step)
        retries = self.is_careful and not self.learns
        state, attempt = move.run(state, likelihood, tuning, mass, leapfrogs, self.rng, retries)
        self._watches[index].note(attempt)
        if self.learns:
            moved = likelihood._replace(vector=attempt.vector)
            move.learn(tuning, moved, attempt.acceptance - self.target_accept)
        for key, value in zip(site.keys, site.values(state), strict=True):
            point[key] = value.astype(point[key].dtype)
        self.density.place(attempt.vector, point)
        return attempt

    def _first_mass(self, point: Point) -> Mass:
        mass = Mass.unit([point[name].size for name in self.density.moved])
        for turn in range(1 + SETTLING * (self.is_careful and self.learns)):
            if turn:
                self._nuts(point, mass)
            mass.fit(*self._conditional(point)[1:], self.rng)
        return mass

    def _nuts(self, point: Point, mass: Mass) -> bool:
        """Update the vector with the outputs held, and say whether that diverged."""
        if not (self.is_careful and self.density.moved):
            return False
        (value, gradient, start), adaptation = self._conditional(point), self.adaptation

        def whitened(z: np.ndarray) -> tuple[float, np.ndarray]:
            vector = start + mass.shift(z)
            return value(vector), mass.whiten(gradient(vector))

        z, acceptance, diverged = nuts_transition(
            whitened, len(start), adaptation.nuts_step, self.rng
        )
        self.density.place(start + mass.shift(z), point)
        if self.learns:
            # These steps are cheap, so they aim at half as many rejections as the network's.
            excess = acceptance - (1 + self.target_accept) / 2
            adaptation.nuts_step *= math.exp(adaptation.tunings[0].gain * excess)
        return diverged

    def _climb(self, point: Point, chosen: np.ndarray, mass: Mass) -> None:
        """Take a Newton step in the `chosen` entries of the vector, with the outputs held."""
        if not chosen.any():
            return
        value, gradient, start = self._conditional(point)

        def whole(part: np.ndarray) -> np.ndarray:
            vector = start.copy()
            vector[chosen] = part
            return vector

        mass.fit(lambda part: gradient(whole(part))[chosen], start[chosen], self.rng)
        step, least = mass.shift(mass.whiten(gradient(start)[chosen])), value(start)
        for halving in range(HALVINGS):
            if value(vector := whole(start[chosen] + step / 2**halving)) >= least:
                self.density.place(vector, point)
                break
