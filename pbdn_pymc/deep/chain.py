"""One chain over some networks, for `NetworkStep` and for the estimators alike."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.deep.density import Density
from pbdn_pymc.deep.move import Attempt, Likelihood, NetworkMove, Tuning
from pbdn_pymc.deep.sites import DeepSite, NetworkSite
from pbdn_pymc.deep.slicing import slice_sample
from pbdn_pymc.deep.stuck import Watch
from pbdn_pymc.deep.warm_start import WarmStart


class NetworkChain:
    """Moves networks along Hamiltonian trajectories, and scalars by slice sampling.

    Parameters
    ----------
    sites : list of DeepSite or ShallowSite
    moves : list of NetworkMove
        One for each site.
    density : Density
    scalars : list of str
        The names, in a point, of the scalars to update.
    target_accept : float
    rng : numpy.random.Generator
    backs_off : bool
        Whether warm-up shortens the steps until divergences are rare.
    """

    def __init__(
        self,
        sites: Sequence[NetworkSite],
        moves: Sequence[NetworkMove],
        density: Density,
        scalars: Sequence[str],
        target_accept: float,
        rng: np.random.Generator,
        backs_off: bool = False,
    ) -> None:
        self.sites, self.moves, self.density, self.scalars = sites, moves, density, scalars
        self.target_accept, self.rng, self.backs_off = target_accept, rng, backs_off
        self.tunings = [Tuning() for _ in sites]
        self.learns = True
        self._watches = [Watch(site.keys[1]) for site in sites]
        self._written: list[bytes] = []

    def warm_start(
        self,
        index: int,
        point: Point,
        scalars: Sequence[str],
        waiting: Sequence[int] = (),
        groups: np.ndarray | None = None,
    ) -> None:
        """Move one deep network, and these variables, to a fit by Adam. See `WarmStart.run`."""
        self._catch_up(point)
        outputs = [move.outputs for move in self.moves]

        def refresh() -> None:
            for name in scalars:
                self._slice(name, point)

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
        self,
        point: Point,
        leapfrogs: int,
        trajectories: int,
        is_last: bool,
        after_each: Callable[[Point], None] = lambda point: None,
    ) -> dict[str, Any]:
        """Update the point in place, and return the draw's statistics.

        `after_each` follows each trajectory. If it moves a network, it must update its outputs.
        """
        self._catch_up(point)
        attempts = []
        with np.errstate(all="ignore"):  # a trajectory that overflows is rejected
            for _ in range(trajectories):
                attempts += [self._move(at, point, leapfrogs) for at in range(len(self.sites))]
                for name in self.scalars:
                    self._slice(name, point)
                after_each(point)
            for index, (watch, move) in enumerate(zip(self._watches, self.moves, strict=True)):
                if not watch.moved:
                    watch.check(self._likelihood(index, point), move.outputs, is_last)
        self._written = self._fingerprint(point)
        return {
            "active_units": sum(move.active for move in self.moves),
            "network_accept": float(np.mean([each.acceptance for each in attempts])),
            "network_step_size": min(tuning.step for tuning in self.tunings),
            "diverging": any(each.diverged for each in attempts),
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

    def _move(self, index: int, point: Point, leapfrogs: int) -> Attempt:
        site, move, tuning = self.sites[index], self.moves[index], self.tunings[index]
        likelihood = self._likelihood(index, point)
        state = site.read(point, self.density.given(index, point), self.rng)
        if self.learns:  # the first trajectories are short, since their step size is a guess
            leapfrogs = min(leapfrogs, 12 + 2 * tuning.age)
        else:
            tuning.step = min(tuning.step, tuning.smoothed_step)
        state, attempt = move.run(state, likelihood, tuning, leapfrogs, self.rng)
        self._watches[index].note(attempt)
        if self.learns:
            if self.backs_off:
                tuning.back_off(attempt.diverged)
            move.learn(
                tuning,
                likelihood._replace(vector=state.vector),
                attempt.acceptance - self.target_accept,
            )
        for key, value in zip(site.keys, site.values(state), strict=True):
            point[key] = value.astype(point[key].dtype)
        if self.density.vector:
            point[self.density.vector] = state.vector
        return attempt

    def _slice(self, name: str, point: Point) -> None:
        values = point[name] = np.array(point[name])

        def density(at: int, value: float) -> float:
            values.flat[at] = value
            return self.log_density(point)

        for at in range(values.size):
            values.flat[at] = slice_sample(partial(density, at), values.item(at), self.rng)
