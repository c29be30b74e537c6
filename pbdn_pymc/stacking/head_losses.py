"""How far each kind of output head is from a target, and the slopes of that distance.

A loss describes its head by a vector of free numbers. Calling it returns the loss, its slope in
the hidden units (rows, width), and the sums (2, free numbers) of the rows' slopes in that vector
and of their squares.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, rel_entr

from pbdn_pymc.numerics.links import probability, straightened_exp
from pbdn_pymc.stacking.heads import Linear, Mimic, NoisyOr, pool

type Slopes = tuple[float, np.ndarray, np.ndarray]


def _summed(slopes: np.ndarray) -> np.ndarray:
    """Return the sums over the rows of some slopes, and of their squares."""
    return np.array([slopes.sum(axis=0), (slopes**2).sum(axis=0)])


@dataclass(frozen=True)
class CrossEntropy:
    """The distance of a `NoisyOr` from target probabilities (rows, classes).

    Each side's own cross-entropy counts `sides` times, and that of the pooled probabilities
    `pooled` times. The free numbers are ln r and the logit of the trust.

    `claims` (rows, width), if given, is the part of each row that each unit should go on
    explaining. It adds the divergence of the units' shares of their sides from those parts.
    """

    start: NoisyOr
    target: np.ndarray
    weights: np.ndarray  # (rows, 1)
    sides: float
    pooled: float
    claims: np.ndarray | None = None

    def vector(self) -> np.ndarray:
        """Return the free numbers of the starting head."""
        return np.append(np.log(self.start.r.clip(1e-12)), logit(self.start.trust))

    def head(self, vector: np.ndarray) -> NoisyOr:
        """Return the head that these free numbers describe."""
        r, trust = np.exp(vector[:-1].clip(-30, 30)), float(expit(vector[-1]))
        return NoisyOr(r, self.start.sizes, trust)

    def __call__(self, vector: np.ndarray, hidden: np.ndarray) -> Slopes:
        head, target = self.head(vector), self.target
        rates = head.rates(hidden) + 1e-12
        own = probability(rates)
        losses = self.sides * ((1.0 - target) * rates - target * np.log(own))
        by_rate = self.sides * (1.0 - target / own)
        by_vector = np.zeros((len(hidden), len(vector)), order="F")
        if self.pooled:
            p = pool(own, head.trust) + 1e-12
            losses -= self.pooled * target * np.log(p)
            if own.shape[1] == 2:
                by_second = self.pooled * (target[:, :1] / p[:, :1] - target[:, 1:] / p[:, 1:])
                by_rate += (1.0 - own) * by_second * [head.trust - 1.0, head.trust]
                by_trust = by_second * (own[:, :1] + own[:, 1:] - 1.0)
                by_vector[:, -1:] = self.weights * by_trust * head.trust * (1.0 - head.trust)
            else:
                # Raising one side's logit lowers the common factor that reconciles them all.
                missed, moves = target * (1.0 - p), np.abs(p * (1.0 - p))
                shared = missed.sum(axis=1, keepdims=True) / moves.sum(axis=1, keepdims=True)
                by_rate += self.pooled * (moves * shared - missed) / own
        by_hidden = (head.weights.T @ (self.weights * by_rate).T).T
        loss = float((self.weights.T @ losses).sum())
        if self.claims is not None:
            expected = head.shares(hidden) * (self.claims @ (head.owners[:, None] == head.owners))
            loss += float(rel_entr(self.claims, expected + 1e-300).sum())
            by_hidden += (expected - self.claims) / hidden
        np.multiply(by_hidden, hidden, out=by_vector[:, :-1])
        return loss, by_hidden, _summed(by_vector)


@dataclass(frozen=True)
class Deviance:
    """The distance of a `Linear` head from a target mean (rows, 1).

    It is the squared error or, under a log link, the Poisson deviance. The free numbers are the
    weights, and the head's linear part where the hidden units are at `centre`.
    """

    start: Linear
    target: np.ndarray
    weights: np.ndarray  # (rows, 1)
    centre: np.ndarray  # (width,)

    def vector(self) -> np.ndarray:
        """Return the free numbers of the starting head."""
        weights = self.start.weights
        return np.append(weights, self.start.intercept + weights @ self.centre)

    def head(self, vector: np.ndarray) -> Linear:
        """Return the head that these free numbers describe."""
        intercept = float(vector[-1] - vector[:-1] @ self.centre)
        return replace(self.start, weights=vector[:-1].copy(), intercept=intercept)

    def __call__(self, vector: np.ndarray, hidden: np.ndarray) -> Slopes:
        centred = hidden - self.centre
        linear = (centred @ vector[:-1] + vector[-1])[:, None]
        if self.start.log_link:
            mean = straightened_exp(linear, self.start.knee)
            beyond = np.maximum(linear - self.start.knee, 0.0)
            area = mean / (1.0 + beyond) * (1.0 + beyond + beyond**2 / 2)  # under the link
            losses = area - self.target * (1.0 + linear - np.log(self.target + 1e-300))
        else:
            mean, losses = linear, (linear - self.target) ** 2 / 2
        by_linear = self.weights * (mean - self.target)
        by_vector = np.hstack([by_linear * centred, by_linear])
        return (
            float((self.weights.T @ losses).sum()),
            (vector[:-1, None] * by_linear.T).T,
            _summed(by_vector),
        )


@dataclass(frozen=True)
class Squares:
    """The squared distance of a `Mimic` from target outputs (rows, outputs).

    The free numbers are the weights, and the outputs where the hidden units are at `centre`.
    """

    start: Mimic
    target: np.ndarray
    weights: np.ndarray  # (rows, outputs)
    centre: np.ndarray  # (width,)

    def vector(self) -> np.ndarray:
        """Return the free numbers of the starting head."""
        return np.append(self.start.weights, self.start(self.centre))

    def head(self, vector: np.ndarray) -> Mimic:
        """Return the head that these free numbers describe."""
        table = vector.reshape(-1, self.target.shape[1])
        return Mimic(table[:-1].copy(), table[-1] - self.centre @ table[:-1], self.start.free)

    def __call__(self, vector: np.ndarray, hidden: np.ndarray) -> Slopes:
        head = self.head(vector)
        errors = head(hidden) - self.target
        by_output = self.weights * errors
        design = np.column_stack([hidden - self.centre, np.ones(len(hidden))])
        by_vector = np.reshape([design.T @ by_output, design.T**2 @ by_output**2], (2, -1))
        return float((by_output * errors).sum() / 2), by_output @ head.weights.T, by_vector
