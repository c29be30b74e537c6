"""The mass matrix of the variables that move beside a network, laid end to end in one vector.

The mass is the curvature of the log-density with the networks' outputs held. It is kept as a
matrix L such that L L' is its inverse, so that a vector x + L z has about unit curvature in z.
Warm-up measures the curvature in z, and corrects L by it. That works in any units, and for
variables that are strongly correlated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

type Gradient = Callable[[np.ndarray], np.ndarray]

MOST_DENSE = 64
"""The smallest variables share a full matrix of up to this many rows. The others get a diagonal."""

PROBES = 4
"""The diagonal is estimated from this many vectors of random signs (Bekas et al. 2007)."""

NUDGE = 0.5
"""Differences span this many standard deviations, so that a kink also shows as curvature."""

FLATTEST, STEEPEST = 1 / 16, 1e4
"""One measurement can multiply the mass in any direction by a factor within these limits."""

MOST_ROUNDS = 20
"""The first measurement is repeated at most this often, until it confirms the mass."""


@dataclass
class Mass:
    """L, as a diagonal `scale` (size,) in which the entries at `dense` are replaced by `root`."""

    scale: np.ndarray
    dense: np.ndarray
    root: np.ndarray

    @classmethod
    def unit(cls, sizes: Sequence[int]) -> Self:
        """Return the identity, for variables of these sizes."""
        order = np.argsort(sizes, kind="stable")
        small = order[np.cumsum(np.take(sizes, order)) <= MOST_DENSE]
        dense = np.flatnonzero(np.isin(np.repeat(np.arange(len(sizes)), sizes), small))
        return cls(np.ones(sum(sizes)), dense, np.eye(len(dense)))

    def shift(self, z: np.ndarray) -> np.ndarray:
        """Return L z: the change in the variables for a change z."""
        shift = self.scale * z
        shift[self.dense] = self.root @ z[self.dense]
        return shift

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """Return L' gradient: the gradient in z."""
        whitened = self.scale * gradient
        whitened[self.dense] = gradient[self.dense] @ self.root
        return whitened

    def fit(self, gradient: Gradient, vector: np.ndarray, rng: np.random.Generator) -> None:
        """Set the mass to the curvature at a vector, given the log-density's gradient."""
        for _ in range(MOST_ROUNDS):
            if np.all(np.abs(np.log(self.learn(gradient, vector, 1.0, rng))) < 1):
                break

    def learn(
        self, gradient: Gradient, vector: np.ndarray, share: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Move the mass by a share towards the curvature at a vector. Return the factors found."""
        size, dense, here = len(vector), self.dense, gradient(vector)
        rest = np.setdiff1d(np.arange(size), dense)

        def curvature_times(places: np.ndarray, signs: np.ndarray) -> np.ndarray:
            z = np.zeros(size)
            z[places] = signs
            return self.whiten(here - gradient(vector + NUDGE * self.shift(z))) / NUDGE

        signs = rng.choice([-1.0, 1.0], len(dense))
        columns = [s * curvature_times(at, s)[dense] for at, s in zip(dense, signs, strict=True)]
        hessian = np.reshape(columns, self.root.shape)
        # A nudge that overflows was far too long, and says nothing about other directions.
        failed = ~(np.abs(hessian) < STEEPEST**2).all(axis=1)
        hessian = np.where(failed | failed[:, None], STEEPEST * np.eye(len(dense)), hessian)
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        probes = rng.choice([-1.0, 1.0], (PROBES, len(rest))) if len(rest) else ()
        diagonal = sum(each * curvature_times(rest, each)[rest] / PROBES for each in probes)
        found = np.append(values, diagonal + np.zeros(len(rest)))
        found = np.nan_to_num(np.abs(found), nan=STEEPEST).clip(FLATTEST, STEEPEST)
        factors = (1 - share + share * found) ** -0.5
        self.root = self.root @ vectors * factors[: len(dense)]
        self.scale[rest] *= factors[len(dense) :]
        return found
