"""The metric of the Hamiltonian move: how far each weight and scale can go in one step.

It is worked out from the scales of the prior, the inputs' Gram matrix and the likelihood's
curvature. It never reads the weights, so it stays valid however they move.
"""

from collections.abc import Callable

import numpy as np

from pbdn_pymc.deep.architecture import Wiring
from pbdn_pymc.deep.kernels.trajectory import Geometry
from pbdn_pymc.numerics.rows import chunks

ANCHOR_SPREAD = 0.45
"""The standard deviation of an anchor about the logarithm of its scale."""

RANKS, STIFF = (48, 128), 100_000
"""The metric follows the correlations of the features in at most this many directions. It takes
the larger number where the curvature, summed over the rows, makes even slight ones matter."""

SQUARED_SLOPE = 0.3
"""A typical square of the derivative of softplus."""

DATA_SHARE = 0.4
"""Other weights can make up for a hidden unit's, so only this share of its curvature counts."""

HELD_SHARE = 0.03
"""The share of a weight's curvature that keeps it from following its prior's scale."""

_UNNOTICED = 0.3  # a scale of the gamma process is floored where its weight gains this many nats


def _leading_root(times: Callable[[np.ndarray], np.ndarray], size: int, rank: int) -> np.ndarray:
    """Return R (size, at most rank) such that R R' is the leading part of a Gram matrix.

    `times` multiplies by that matrix. This is Nyström's approximation after one power iteration,
    and is exact up to `rank` columns.
    """
    product = np.random.default_rng(0).standard_normal((size, min(size, rank)))
    for _ in range(2):
        basis = np.linalg.qr(product)[0]
        product = times(basis)
    values, vectors = np.linalg.eigh(basis.T @ product)
    return product @ vectors / np.sqrt(values.clip(0) + 1e-6 * (1 + values[-1]))


class Metric:
    """What warm-up has learned about the data.

    Parameters
    ----------
    wiring : Wiring
    tiles : ndarray
        Those of the network, which hold its inputs.
    curvature : ndarray of shape (rows, outputs)
        Of the negative log-likelihood.
    """

    def __init__(self, wiring: Wiring, tiles: np.ndarray, curvature: np.ndarray) -> None:
        self.wiring, self.index = wiring, wiring.scales_of_weights()
        self.totals = curvature.sum(axis=0) + 1e-6
        shares = np.zeros(tiles[:, 0].shape, np.float32)
        shares.flat[: len(curvature)] = (curvature / self.totals).mean(axis=1)
        self.curvature = np.outer(self.totals.astype(np.float32), shares)
        self.floor = wiring.fades * (_UNNOTICED / self.totals.sum()) ** (1 / abs(wiring.power))

        block = wiring.blocks[1]
        lines = block.input_nodes.stop
        codes = tiles[:, lines : lines + block.codes].astype(np.int32).swapaxes(0, 1)
        squares = np.einsum("tvi,tvi,ti->tv", tiles[:, :lines], tiles[:, :lines], shares)
        counts = np.bincount(codes.ravel(), np.tile(shares.ravel(), block.codes), block.levels)
        self.squares = np.append(squares.sum(axis=0, dtype=float), counts)

        sizes = np.sqrt(self.squares) + 1e-12

        def correlated(basis: np.ndarray) -> np.ndarray:
            """Multiply by the correlations of all the rows.

            A sample would miss a direction in which few rows vary, and steps along it diverge.
            """
            scaled, product = (basis / sizes[:, None]).astype(np.float32), np.zeros(basis.shape)
            for part in chunks(len(tiles), 8 * block.inputs * tiles.shape[2]):
                rows = np.zeros((shares[part].size, block.inputs), np.float32)
                rows[:, :lines] = tiles[part, :lines].swapaxes(1, 2).reshape(len(rows), lines)
                for code in codes[:, part]:
                    rows[np.arange(len(rows)), lines + code.ravel()] = 1.0
                product += rows.T @ (shares[part].reshape(-1, 1) * (rows @ scaled))
            return product / sizes[:, None]

        rank = RANKS[bool(self.totals.max() > STIFF)]
        self.root = sizes[:, None] * _leading_root(correlated, block.inputs, rank)

    def log_variances(self, log_scales: np.ndarray) -> np.ndarray:
        """Return the logarithm of the product of each weight's scales, to their powers."""
        return np.append(self.wiring.power * log_scales, 0.0)[self.index].sum(axis=0)

    def _node_moments(self, variance: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Estimate the mean squares of each block's inputs, and the curvature in each margin."""
        blocks, squares = self.wiring.blocks, []
        hidden, curvatures = np.zeros((2, len(self.wiring.unit_scale)))
        curvatures[blocks[-1].unit_nodes] = self.totals
        for index, b in enumerate(blocks):
            squares.append(self.squares[: b.inputs] if index % 2 else hidden[b.input_nodes])
            hidden[b.unit_nodes] += SQUARED_SLOPE * b.of(variance) @ squares[-1]
        for b in blocks[-2::-2]:
            curvatures[b.input_nodes] += SQUARED_SLOPE * curvatures[b.unit_nodes] @ b.of(variance)
        return squares, curvatures

    def _correlated(self, prior: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the directions, damping and diagonal of a block (units, inputs) of the features.

        Unit k's metric is 1 / prior[k] + pull[k] * Gram, and the Gram matrix is about
        root root' + diag(rest). The diagonal part is rounded up to one shape for all the units, so
        that one eigendecomposition serves them all.
        """
        root = self.root[: prior.shape[1]]
        rest = (self.squares[: len(root)] - (root**2).sum(axis=1)).clip(0)
        exact = 1 + pull[:, None] * rest * prior
        shape = exact.mean(axis=0)
        diagonal = np.outer((exact / shape).max(axis=1), shape)
        by_input = (prior / diagonal).mean(axis=0)
        by_unit = (prior / diagonal / by_input).mean(axis=1)
        root = np.sqrt(by_input)[:, None] * root
        values, vectors = np.linalg.eigh(root.T @ root)
        values = np.maximum(values, 1e-12 * values[-1] + 1e-100)
        stiffness = np.outer(pull * by_unit, values).clip(max=1e8)
        directions = (root @ vectors / np.sqrt(values)).T
        return directions.ravel(), stiffness / (1 + stiffness), diagonal

    def at(
        self,
        anchor: np.ndarray,
        variance: np.ndarray,
        pinned: np.ndarray,
        shape: np.ndarray,
        rate: np.ndarray,
    ) -> Geometry:
        """Return the geometry of a trajectory.

        `variance` (weights,) is the prior's at the anchor. A `pinned` weight only follows its
        scale. `shape` and `rate` (scales,) are those of the scales' gamma priors.
        """
        blocks, rank = self.wiring.blocks, self.root.shape[1]
        squares, curvatures = self._node_moments(variance)
        # How many times more precise the data are about each weight than its prior is.
        ratio = variance * np.concatenate(
            [
                np.outer(curvatures[b.unit_nodes], each).ravel()
                for b, each in zip(blocks, squares, strict=True)
            ]
        )
        freedom = np.where(pinned, 1.0, 1 / (1 + HELD_SHARE * ratio))
        diagonal = 1 + DATA_SHARE * ratio
        directions = np.zeros((len(blocks) // 2, self.root.size))
        damping = np.zeros((len(curvatures), rank))
        for layer, block in enumerate(blocks[1::2]):
            if not block.inputs:
                continue
            share = 1.0 if block is blocks[-1] else DATA_SHARE
            pull = share * curvatures[block.unit_nodes]
            flat, damping[block.unit_nodes], block.of(diagonal)[:] = self._correlated(
                block.of(variance), pull
            )
            directions[layer, : flat.size] = flat

        tether = np.full(len(anchor), ANCHOR_SPREAD**-2)
        resistance = (1 - freedom) ** 2 / 2 + freedom**2 * ratio / 4
        resistance = np.bincount(self.index.ravel(), np.tile(resistance, 3), len(anchor) + 1)[:-1]
        mass = rate * np.exp(anchor) + tether + self.wiring.power**2 * resistance
        return Geometry(
            shape=shape,
            rate=rate,
            floor=self.floor,
            anchor=anchor,
            tether=tether,
            precision=~pinned / variance,
            freedom=freedom,
            curvature=self.curvature,
            spread=np.sqrt(np.append(~pinned * variance / diagonal, 1 / mass)),
            directions=directions,
            damping=damping,
        )

    def momentum(self, geometry: Geometry, normal: np.ndarray) -> np.ndarray:
        """Turn standard normals (position,) into a momentum, whose covariance is the metric."""
        drawn = normal.copy()
        for flat, block in zip(geometry.directions, self.wiring.blocks[1::2], strict=True):
            if block.inputs:
                directions = flat[: self.root.shape[1] * block.inputs].reshape(-1, block.inputs)
                part = block.of(drawn)
                gain = (1 - geometry.damping[block.unit_nodes]) ** -0.5 - 1
                part += (part @ directions.T * gain) @ directions
        return np.divide(drawn, geometry.spread, out=0 * drawn, where=geometry.spread > 0)
