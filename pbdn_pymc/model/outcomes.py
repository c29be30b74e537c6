"""The built-in likelihoods of a deep network, declared in PyMC."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pbdn_pymc.model.distributions import check_weights
from pbdn_pymc.model.scales import LogScale
from pbdn_pymc.network.heads import straightened_exp
from pbdn_pymc.network.joint_heads import CLASSES, COUNTS, LIKELIHOODS, JointHead, noise_factor
from pbdn_pymc.network.rows import Scaling
from pbdn_pymc.options import check_choice
from pbdn_pymc.tables.targets import amounts, numeric_targets


class Outcomes(NamedTuple):
    """Outcomes with their likelihood. The arrays have shape (rows,), and may be symbolic."""

    head: JointHead
    y: Any
    exposure: Any = None
    weights: Any = None


def head_for(likelihood: str, y: np.ndarray, exposure: np.ndarray | None) -> JointHead:
    """Return the head under which outputs of about 0 and spread 1 suit these outcomes."""
    if likelihood in CLASSES:
        return JointHead(likelihood, 1 if likelihood == "bernoulli" else max(int(y.max()) + 1, 2))
    if likelihood in COUNTS:
        mean = Scaling.of(y[:, None]).mean.item() + 0.5 / len(y)
        return JointHead(likelihood, spread=mean / (1.0 if exposure is None else exposure.mean()))
    scaling = Scaling.of(y[:, None])
    return JointHead(likelihood, centre=scaling.mean.item(), spread=scaling.scale.item())


def checked_outcomes(likelihood: str, n_rows: int, y: Any, exposure: Any, weights: Any) -> Outcomes:
    """Return a user's outcomes, or say why the likelihood cannot take them."""
    check_choice("likelihood", likelihood, LIKELIHOODS)
    values = numeric_targets(y)
    weights = None if weights is None else check_weights(weights)
    for name, each in (("y", values), ("weights", weights)):
        if each is not None and each.shape != (n_rows,):
            raise ValueError(f"X has {n_rows} rows, but {name} has shape {each.shape}.")
    if likelihood in COUNTS + CLASSES:
        most = 1 if likelihood == "bernoulli" else np.inf
        wrong = values[(values < 0) | (values > most) | (values % 1 != 0)]
        if wrong.size:
            wanted = "0 and 1" if most == 1 else "whole numbers from 0"
            raise ValueError(f"y must hold only {wanted}, but it holds {wrong[0]:g}.")
        values = values.astype(np.int64)
    if exposure is not None:
        if likelihood not in COUNTS:
            raise ValueError(f"An exposure needs a likelihood for counts, not {likelihood!r}.")
        exposure = amounts(exposure, "exposure", n_rows, zero=False)
    return Outcomes(head_for(likelihood, values, exposure), values, exposure, weights)


def distribution(f: TensorVariable, head: JointHead, own: dict[str, Any], exposure: Any) -> tuple:
    """Return the PyMC distribution of the outcomes and its parameters, for f (rows, outputs)."""
    if head.likelihood == "categorical":
        return pm.Categorical, {"logit_p": f}
    if head.likelihood == "bernoulli":
        return pm.Bernoulli, {"logit_p": f[:, 0]}
    if head.likelihood in COUNTS:
        kind = pm.Poisson if head.likelihood == "poisson" else pm.NegativeBinomial
        return kind, own | {"mu": head.spread * straightened_exp(f[:, 0], head.knee, pt) * exposure}
    sigma = own["sigma"] * (noise_factor(f[:, 1], pt) if head.outputs > 1 else 1)
    kind = pm.Normal if head.likelihood == "normal" else pm.StudentT
    return kind, own | {"mu": head.centre + head.spread * f[:, 0], "sigma": sigma}


def declare_outcomes(
    f: TensorVariable, outcomes: Outcomes, start: dict[str, Any] | None = None
) -> None:
    """Add the likelihood's own variables and the observed "y" to the current model."""
    head, y, exposure, weights = outcomes
    own = {}
    for name, parameter in head.parameters.items():
        first = (start or {}).get(parameter.free, np.log(parameter.shape / parameter.rate))
        free = LogScale(
            parameter.free, *np.array([parameter.shape, parameter.rate, first], f.dtype)
        )
        own[name] = pm.Deterministic(name, head.value_of(name, pt.exp(free)))
    if isinstance(exposure, np.ndarray):
        exposure = pm.Data("exposure", exposure)
    kind, parameters = distribution(f, head, own, 1 if exposure is None else exposure)
    # Following f, not y, lets `pm.set_data` change the number of rows.
    if head.censored:
        latent = kind.dist(**parameters)
        y = pm.Censored("y", latent, head.floor, None, observed=y, shape=f.shape[0])
    else:
        y = kind("y", **parameters, observed=y, shape=f.shape[0])
    if weights is not None:  # y is now the model's variable, so this follows `pm.observe`
        each = pm.logp(kind.dist(**parameters), y)
        if head.censored:  # pm.logp of a pm.Censored would copy the model's variables
            each = pt.where(y > head.floor, each, pm.logcdf(kind.dist(**parameters), y))
        pm.Potential("weights", (weights - 1) @ each)
