"""A quantity of any shape: y = g(f + sigma * noise), with standard normal noise and a learned g.

g never falls. It is linear between some quantiles of y, and flat at each common value, which so
gets a point mass. Zeros, caps, ratings, counts and skew are then one model. Whole numbers are g
rounded. This is a transformation model (Hothorn, Möst and Bühlmann 2018; Kowal and Wu 2024), and
with point masses alone it is ordered probit.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy

from pbdn_pymc.numerics.links import is_small, is_traced
from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.parameters import Own, Parameter, Vector
from pbdn_pymc.outcomes.quantity import Quantity, mixture_quantiles, noise_factor
from pbdn_pymc.outcomes.segments import positions_in, segments_of, width_prior
from pbdn_pymc.tables.training import Extras, Training

FAR = 1e4
"""A latent value that no row reaches. It stands for infinity, whose gradient would be NaN."""

FINE_RANGE = 100
"""In a range of more whole numbers than this, the density at one of them is its probability."""

EXACT_STEPS = 24
"""The mean of whole numbers rounds this many of them, about the median, and treats g as unrounded
beyond. That changes it by hundredths of a unit, or by up to a half where there is no noise."""


@dataclass(frozen=True)
class Flexible(Family):
    """The first output is the latent mean, and a second scales the latent noise.

    g joins the points (knots, edges). The "knots" are a variable of the likelihood, scaled so that
    the training rows have a latent mean of about 0 and a variance of about 1.

    Attributes
    ----------
    edges : ndarray of shape (segments + 1,)
        As `Segments` has them. The outer segments go on as straight lines.
    shares : ndarray of shape (segments,)
        Of the training rows.
    prior_mean, prior_root : ndarray
        The segments' log widths are ``prior_mean + raw_knots @ prior_root``.
    floor, ceiling : float
        g stops at these: at an outermost point mass, and at 0 if y was never negative.
    is_whole : bool
    """

    name = "flexible"
    is_precise = True

    outputs: int = 2
    edges: Any = None
    shares: Any = None
    prior_mean: Any = None
    prior_root: Any = None
    floor: float = -np.inf
    ceiling: float = np.inf
    is_whole: bool = False

    @classmethod
    def of(cls, y: np.ndarray, extras: Extras) -> Self:
        is_whole = bool((y % 1 == 0).all() and np.abs(y).max() < 2**50)
        edges, counts, is_mass = segments = segments_of(y, is_whole)
        floor = float(y.min()) if is_mass[0] else 0.0 if y.min() >= 0 else -np.inf
        ceiling = float(y.max()) if is_mass[-1] else np.inf
        return cls(2, edges, counts / len(y), *width_prior(segments), floor, ceiling, is_whole)

    def plain(self) -> Self:
        return replace(self, outputs=1)

    @property
    def parameters(self) -> Mapping[str, Parameter]:  # type: ignore[override]
        return {**Quantity.parameters, "knots": Vector("raw_knots", self.edges.size)}

    @property
    def noise_outputs(self) -> tuple[int, ...]:
        return tuple(range(1, self.outputs))

    @property
    def limits(self) -> tuple[float, float]:
        return self.floor, self.ceiling

    def has_mass(self, y: np.ndarray) -> np.ndarray:
        return np.ones(len(y), bool)

    def values(self, free: Own, maths: Any = np) -> Own:
        own = super().values(free, maths)
        widths = maths.exp(self.prior_mean + own["knots"] @ self.prior_root)
        knots = maths.concatenate([0 * widths[..., :1], widths], axis=-1).cumsum(axis=-1)
        # These are the mean and the variance of rows that are spread evenly within each segment.
        knots = knots - ((knots[..., 1:] - widths / 2) @ self.shares)[..., None]
        variance = ((knots[..., 1:] - widths / 2) ** 2 + widths**2 / 12) @ self.shares
        return {**own, "knots": knots / maths.sqrt(variance)[..., None]}

    def start(self, linear_rows: Callable[[], Training]) -> dict[str, np.ndarray]:
        """Start from the likeliest knots when f is a ridge regression, with constant noise.

        Where there is little noise, the knots and the network hold each other in place, so a chain
        is slow to find the shape of g by itself.
        """
        rows = linear_rows()
        segment, along = positions_in(self.edges, rows.y)
        counts, size = np.bincount(segment, rows.weights, len(self.shares)), self.edges.size
        in_masses = counts * (np.diff(self.edges) <= self.is_whole)
        # A row's latent value is its row of B times the widths.
        B = np.clip(segment[:, None] - np.arange(len(counts)), 0, 1).astype(float)
        B[np.arange(len(B)), segment] = along
        X, B = (
            (each - np.average(each, 0, rows.weights)) * np.sqrt(rows.weights)[:, None]
            for each in (rows.matrix, B)
        )
        explained = B.T @ X @ np.linalg.solve(X.T @ X + np.eye(X.shape[1]), X.T @ B)
        squares = B.T @ B - explained + np.diag(in_masses / 12 + 1e-9)

        def loss(raw: np.ndarray) -> tuple[float, np.ndarray]:
            """Return minus the log posterior, with sigma profiled out, and its gradient."""
            widths = np.exp((self.prior_mean + raw @ self.prior_root).clip(-100, 100))
            parts = widths * (squares @ widths)
            value = counts.sum() / 2 * np.log(parts.sum()) - counts @ np.log(widths) + raw @ raw / 2
            return value, self.prior_root @ (counts.sum() * parts / parts.sum() - counts) + raw

        best = scipy.optimize.minimize(loss, np.zeros(size), method="L-BFGS-B", jac=True)
        return {"raw_knots": best.x}

    def sigma(self, f: Any, own: Own, maths: Any = np) -> Any:
        """Return the size of the latent noise."""
        factor = noise_factor(f[1].astype("float64"), maths) if self.outputs > 1 else 1 + 0 * f[0]
        return own["sigma"] * factor

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        given = f[0], self.sigma(f, own, pm.math), own["knots"], self.edges
        return pm.CustomDist.dist(
            *given,
            self.floor,
            self.ceiling,
            dist=partial(_drawn, self.is_whole),
            logp=partial(_logp, self.is_whole),
            signature="(),(),(k),(k),(),()->()",
        )

    def log_density(self, f: np.ndarray, own: Own, y: np.ndarray, extras: Extras) -> np.ndarray:
        given = f[0], self.sigma(f, own), own["knots"], self.edges, self.floor, self.ceiling
        density, rows, mass = _log_density(self.is_whole, y, *given, np, scipy.special)
        density[:, rows] = mass
        return density

    def draw(self, f: np.ndarray, own: Own, extras: Extras, rng: np.random.Generator) -> np.ndarray:
        latent = f[0] + self.sigma(f, own) * rng.standard_normal(f.shape[1:])
        return self._rounded(self._transformed(own["knots"], latent))

    def quantiles(self, f: np.ndarray, own: Own, extras: Extras, levels: np.ndarray) -> np.ndarray:
        transform = partial(self._transformed, own["knots"])
        given = f[0].astype(float), self.sigma(f, own), scipy.stats.norm, levels
        return self._rounded(mixture_quantiles(*given, transform))

    def _rounded(self, y: np.ndarray) -> np.ndarray:
        return np.floor(y + 0.5) if self.is_whole else y

    def _transformed(self, knots: np.ndarray, latent: Any) -> Any:
        """Return g before rounding, for latent values (..., draws, any) and knots (draws, k)."""
        # Each value's place in the flat tables (draws, segments). Counting the knots below it is a
        # search that ONNX can do too.
        at = np.arange(len(knots), dtype=np.int32)[:, None] * len(self.shares)
        at = at + (latent < -np.inf).astype(np.int32)  # adds 0, in the shape of the values
        for knot in knots.T[1:-1, :, None]:
            at = at + (knot < latent).astype(np.int32)
        slopes = np.diff(self.edges) / np.diff(knots)
        intercept, slope = (
            (latent.beside(each, float) if is_traced(latent) else each)[at]
            for each in ((self.edges[:-1] - slopes * knots[:, :-1]).ravel(), slopes.ravel())
        )
        return (intercept + slope * latent).clip(self.floor, self.ceiling)

    def _pieces(self, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return g as lines: where each begins, its intercept and its slope, all (draws, pieces).

        A piece that holds one whole number is flat at it.
        """
        edges, median = self.edges, np.searchsorted(self.shares.cumsum(), 0.5)
        if self.is_whole and edges[median + 1] - edges[median] <= FINE_RANGE:
            steps = max(edges[median] - EXACT_STEPS // 2, self.floor - 0.5) + np.arange(EXACT_STEPS)
            edges = np.unique(np.append(edges, steps).clip(self.floor - 0.5, self.ceiling + 0.5))
            segment, along = positions_in(self.edges, edges)
            knots = knots[:, segment] + along * np.diff(knots)[:, segment]
        lengths, middles = np.diff(edges), (edges[1:] + edges[:-1]) / 2
        is_flat = lengths <= self.is_whole
        is_flat[0] &= middles[0] <= self.floor
        is_flat[-1] &= middles[-1] >= self.ceiling
        slopes = np.where(is_flat, 0.0, lengths) / np.diff(knots)
        intercepts = middles - slopes * (knots[:, 1:] + knots[:, :-1]) / 2
        starts = np.column_stack([np.full(len(knots), -FAR), knots[:, 1:-1]])
        if is_flat[0] or np.isinf(self.floor):
            return starts, intercepts, slopes
        # The first line meets the floor somewhere, and a flat piece comes before it.
        starts[:, 0] = (self.floor - intercepts[:, 0]) / slopes[:, 0]
        flat = np.minimum(starts[:, 0], -FAR), np.full(len(knots), self.floor), 0 * knots[:, 0]
        starts, intercepts, slopes = map(
            np.column_stack, zip(flat, (starts, intercepts, slopes), strict=True)
        )
        return starts, intercepts, slopes

    def mean(self, f: np.ndarray, own: Own) -> np.ndarray:
        """The first piece's line, plus the mean of the bend and the jump at each later start."""
        starts, intercepts, slopes = self._pieces(own["knots"])
        location, knots, bends = f[0].astype(float), starts[:, 1:], np.diff(slopes)
        jumps = np.diff(intercepts) + bends * knots
        line = intercepts[:, :1] + slopes[:, :1] * location
        mean = _plus_expected_steps(location, self.sigma(f, own), knots, bends, jumps, line)
        return mean.clip(self.floor, self.ceiling)[None]  # only rounding errors can lie outside

    def variance(self, f: np.ndarray, own: Own, extras: Extras) -> np.ndarray:
        """Sum the second moments of the pieces, each that of a truncated normal."""
        starts, intercepts, slopes = (each.T[..., None] for each in self._pieces(own["knots"]))
        sigma, mean, total = self.sigma(f, own), self.mean(f, own)[0], 0.0
        a = below = at_a = 0.0  # the first piece starts at minus infinity, where these terms vanish
        for end, intercept, slope in zip([*starts[1:], FAR], intercepts, slopes, strict=True):
            b = (end - f[0]) / sigma
            mass, at_b = scipy.special.ndtr(b) - below, _normal_pdf(b)
            offset, size = intercept + slope * f[0] - mean, slope * sigma
            rounding = self.is_whole * (slope > 0) / 12  # Sheppard's correction
            total += (offset**2 + size**2 + rounding) * mass + 2 * offset * size * (at_a - at_b)
            total += size**2 * (a * at_a - b * at_b)
            a, below, at_a = b, below + mass, at_b
        return np.maximum(total, 0.0)


def _plus_expected_steps(location: Any, sigma: Any, *steps_and_total: Any) -> Any:
    """Return what `add_expected_steps` makes of the total. A few rows, or ONNX, take no kernel."""
    *steps, total = steps_and_total
    if is_traced(location) or is_small(location, -1):
        for knot, bend, jump in np.transpose(steps, (2, 0, 1))[..., None]:
            z = (location - knot) / sigma
            total = total + (bend * sigma * z + jump) * scipy.special.ndtr(z)
            total = total + bend * sigma * _normal_pdf(z)
        return total
    from pbdn_pymc.numerics.normal_moments import add_expected_steps  # imports numba

    given = [np.ascontiguousarray(each) for each in (location, sigma, *steps, total)]
    add_expected_steps(*given)
    return given[-1]


def _normal_pdf(z: Any) -> Any:
    return np.exp(z * z * -0.5) / np.sqrt(2 * np.pi)


def _log_cdf(z: Any, maths: Any, special: Any) -> Any:
    """Return the standard normal's log-cdf. Both branches are finite, and so is the gradient."""
    tail = maths.log(special.erfcx(abs(z) / np.sqrt(2)) / 2) - z * z / 2
    return maths.where(z < 0, tail, maths.log1p(-maths.exp(tail)))


def _log_density(
    is_whole: bool,
    y: Any,
    location: Any,
    sigma: Any,
    knots: Any,
    edges: Any,
    floor: Any,
    ceiling: Any,
    maths: Any,
    special: Any,
) -> tuple[Any, Any, Any]:
    """Return each row's log-density, the rows that have a probability instead, and its logarithm.

    `location` and `sigma` have shape (..., rows), and `knots` (..., segments + 1).
    """
    last, lengths = edges.shape[0] - 2, edges[1:] - edges[:-1]
    lengths = maths.where(lengths > 0, lengths, 1.0)
    stretches = (knots[..., 1:] - knots[..., :-1]) / lengths  # the slopes of g's inverse

    def latent(at: Any, segment: Any) -> Any:
        return knots[..., segment] + stretches[..., segment] * (at - edges[segment])

    first = maths.searchsorted(edges, y)
    segment = maths.clip(first - 1, 0, last)
    z = (latent(y, segment) - location) / sigma
    density = maths.log(stretches[..., segment] / sigma) - (z * z + np.log(2 * np.pi)) / 2

    # The other rows have the probability of an interval of the latent scale.
    if is_whole:
        has_mass = lengths[segment] <= FINE_RANGE
    else:
        has_mass = maths.searchsorted(edges, y, side="right") - first > 1
    rows = maths.nonzero(has_mass | (y <= floor) | (y >= ceiling))[0]
    at, segment, location, sigma = y[rows], segment[rows], location[..., rows], sigma[..., rows]
    low = latent(at - is_whole / 2, segment)
    if is_whole:
        high = latent(at + 0.5, segment)
    else:
        high = maths.where(has_mass[rows], knots[..., maths.clip(first[rows], 0, last) + 1], low)
    low = (maths.where(at <= floor, -FAR, low) - location) / sigma
    high = (maths.where(at >= ceiling, FAR, high) - location) / sigma
    # By symmetry the interval can be put in the lower tail, where the cdf is precise.
    flips = low + high > 0
    upper = _log_cdf(maths.where(flips, -low, high), maths, special)
    lower = _log_cdf(maths.where(flips, -high, low), maths, special)
    mass = upper + maths.log(1e-300 - maths.expm1(maths.minimum(lower - upper, 0.0)))
    return density, rows, maths.where((at < floor) | (at > ceiling), -np.inf, mass)


def _logp(is_whole: bool, y: Any, location: Any, sigma: Any, *shared: Any) -> Any:
    import pytensor.tensor as pt

    knots, edges, floor, ceiling = (each.ravel() for each in shared)
    given = location, sigma, knots, edges, floor[0], ceiling[0]
    density, rows, mass = _log_density(is_whole, y, *given, pt, pt)
    return density[rows].set(mass)


def _drawn(
    is_whole: bool, location: Any, sigma: Any, knots: Any, edges: Any, *limits_and_size: Any
) -> Any:
    import pymc as pm
    import pytensor.tensor as pt

    (*limits, size), knots, edges = limits_and_size, knots.ravel(), edges.ravel()
    latent = pm.Normal.dist(location, sigma, size=size)
    at = (latent[..., None] > knots[1:-1]).sum(axis=-1)
    slopes = (edges[1:] - edges[:-1]) / (knots[1:] - knots[:-1])
    y = pt.clip(edges[at] + slopes[at] * (latent - knots[at]), *limits)
    return pt.floor(y + 0.5) if is_whole else y
