"""A move along the ridge between the user's variables and the iSHM's weights.

In ``rate * exp(effect[site])``, adding a number to every effect and taking it from every ln r
leaves the likelihood as it was. Samplers that hold one side fixed cross that ridge only slowly.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable

from pbdn_pymc.backend.graphs import AtPoint, made_by, sources
from pbdn_pymc.backend.pymc_internals import Point
from pbdn_pymc.backend.variables import OwnRV
from pbdn_pymc.ishm.conjugacy import Site, readers_of

PROPOSALS = 3
FIRST_STEP = 0.5
LARGEST_STEP = 3.0
TARGET_ACCEPTANCE = 0.44
GAIN = 0.1


class Ridge:
    """Evaluates a factor that depends on the user's variables, and moves along its ridges.

    A direction shifts one of those variables on its unconstrained scale, alone or together with a
    parameter of its prior, such as the mean of group effects. The move is considered only if that
    multiplies the factor by the same number for every observation, so any graph is safe.
    """

    def __init__(self, model: pm.Model, site: Site, roles: set[str], **options: Any) -> None:
        def shiftable(expressions: list[Variable]) -> list[Variable]:
            free = [each for each in sources(expressions) if each in model.free_RVs]
            return [rv for rv in free if rv.dtype.startswith("float") and not made_by(rv, OwnRV)]

        groups = [
            [rv, *parent]
            for rv in (shiftable([site.product.factor]) if "log_r" in roles else [])
            for parent in [[], *([each] for each in shiftable(rv.owner.inputs))]
        ]
        self.directions = [[model.rvs_to_values[rv].name for rv in group] for group in groups]

        # Scaling c0 against r keeps the prior of r from resisting the move.
        ours = {site.parts["log_r"]: -1.0} if groups else {}
        if groups and "c0" in roles and model.rvs_to_transforms[site.parts["c0"]] is not None:
            ours[site.parts["c0"]] = 1.0
        self._signs = {model.rvs_to_values[rv].name: sign for rv, sign in ours.items()}

        readers, moved = readers_of(model), {rv for group in groups for rv in group} | set(ours)
        changed = moved.union(*(readers[rv] for rv in moved)) - {site.observed}
        terms = [each for each in model.basic_RVs + model.potentials if each in changed]
        outputs = model.replace_rvs_by_values([site.product.factor, site.likelihood.dispersion])
        self._evaluate = AtPoint(model, outputs + ([model.logp(terms)] if terms else []), **options)

    def run(
        self, point: Point, steps: np.ndarray, rng: np.random.Generator, learn: bool
    ) -> list[np.ndarray]:
        """Move the point in place, and return the factor and the dispersion where it ends.

        `steps` holds each direction's step size. With `learn` they adapt, and a direction that
        turns out not to be a ridge gets the size 0, which ends its proposals.
        """
        current = self._evaluate(point)
        for which, names in enumerate(self.directions * PROPOSALS):
            which %= len(steps)
            if not steps[which]:
                continue
            shift = steps[which] * rng.standard_normal()
            proposal = _shifted(point, dict.fromkeys(names, shift))
            growth = _common_growth(current, self._evaluate(proposal))
            acceptance = 0.0
            if growth is not None:
                proposal = _shifted(proposal, {n: s * growth for n, s in self._signs.items()})
                proposed = self._evaluate(proposal)
                change = float(proposed[2]) - float(current[2])
                acceptance = math.exp(min(change, 0.0)) if math.isfinite(change) else 0.0
                if rng.random() < acceptance:
                    point.update(proposal)
                    current = proposed
            if learn:
                wanted = steps[which] * math.exp(GAIN * (acceptance - TARGET_ACCEPTANCE))
                steps[which] = 0.0 if growth is None else min(wanted, LARGEST_STEP)
        return current[:2]


def _shifted(point: Point, shifts: dict[str, float]) -> Point:
    return point | {n: np.asarray(point[n] + s, point[n].dtype) for n, s in shifts.items()}


def _common_growth(before: list[np.ndarray], after: list[np.ndarray]) -> float | None:
    """Return the change in the factor's logarithm, if all observations share it, to rounding."""
    old, new = before[0].ravel(), after[0].ravel()
    at, rounding = np.argmax(old), 100 * np.finfo(old.dtype).eps
    with np.errstate(all="ignore"):
        ratio = new[at] / old[at]
        shared = 0 < ratio < np.inf and (np.abs(new - ratio * old) <= rounding * new).all()
    return math.log(ratio) if shared and (before[1] == after[1]).all() else None
