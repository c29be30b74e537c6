"""The checks that end a fit: its chains' statistics, and the warnings."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.exceptions import ConvergenceWarning

from pbdn_pymc.alerts import warn
from pbdn_pymc.ishm.relabelling import invariants
from pbdn_pymc.numerics.rows import Matrix, probe_rows
from pbdn_pymc.results import convergence
from pbdn_pymc.results.fit import Fit
from pbdn_pymc.stacking.ensemble import DrawnNetwork
from pbdn_pymc.stacking.heads import pool
from pbdn_pymc.stacking.layers import inputs_of, row_chunks
from pbdn_pymc.stacking.stack import Stack
from pbdn_pymc.tables.training import Extras, Training

ESTIMATOR_REMEDY = (
    "The intervals include that disagreement, but their ends are rough. Set ess=100 or more to "
    "sample for longer, or raise chains to average over more modes."
)
STACKS_REMEDY = (
    "Raise tune and draws, fourfold for example. If the gap stays, the posterior has several "
    "modes: raise chains, so that predictions average over more of them."
)

LEAST_GAIN = 0.01
"""A point estimate that removes less than this share of a constant's log-loss has collapsed."""


def chain_statistics(stack: Stack, rows: Training) -> dict[tuple[int, int], pd.DataFrame]:
    """Return the table of each iSHM of a stack that has draws, keyed by its layer and side."""
    tables = {}
    for index, sides in enumerate(stack.posteriors[: stack.depth]):
        inputs = inputs_of(stack.layers, index, rows.matrix)
        for code, side in enumerate(sides):
            traces = invariants(side.draws(), len(side.c0), inputs, rows.y == code)
            tables[index, code] = convergence.table(traces)
    return tables


def joint_statistics(fit: Fit, rows: Training) -> pd.DataFrame:
    """Judge the joint network's chains on some of the training rows, and return their table."""
    some = rows.at(probe_rows(len(rows.y)))
    total = fit.by_chain(fit.log_likelihood(some.matrix, some.y, some.extras) @ some.weights)
    what, shown = probed(fit, some.matrix)
    noise = noise_of(fit, some.matrix, some.y, some.extras)
    return convergence.judged({"log_likelihood": total}, what, shown, ESTIMATOR_REMEDY, noise)


def noise_of(fit: Fit, X: Matrix, y: np.ndarray, extras: Extras) -> float:
    """Return the spread of outcomes about their means, for each unit of exposure."""
    errors = y - fit.outcome_mean(X, extras)
    return float(np.sqrt(np.mean(errors**2)) / np.mean(extras.get("exposure", 1.0)))


def effective_draws_of(fit: Fit, rows: Training) -> float:
    """Return the effective draws of a typical row, or of the table's median row if it has fewer."""
    _, shown = probed(fit, rows.matrix[probe_rows(len(rows.y))])
    median = shown[..., [convergence.telling_rows(shown)["median"]]]
    return min(convergence.effective_draws(shown), convergence.effective_draws(median))


def probed(fit: Fit, X: Matrix) -> tuple[str, np.ndarray]:
    """Name and return each row's mean or likeliest class's probability (chains, draws, rows)."""
    response = fit.response_draws(X)
    draws = response[:, np.arange(X.shape[0]), response.mean(axis=0).argmax(axis=1)]
    return fit.quantity.replace("prediction", "mean"), fit.by_chain(draws)


def check_gain(log_likelihood: float, rows: Training) -> None:
    """Warn if a point estimate fits the rows' classes hardly better than a constant does."""
    totals = np.bincount(rows.y, rows.weights)
    if log_likelihood < (LEAST_GAIN - 1) * totals.sum() * entr(totals / totals.sum()).sum():
        warn(
            "The fit is hardly better than a constant: it found no pattern, or it collapsed. "
            'inference="gibbs" can tell the two apart.',
            ConvergenceWarning,
        )


def check_stacks(stacks: Sequence[Stack], X: Matrix) -> None:
    """Warn if the chains of these stacks disagree on the probability of a row's likeliest class.

    Only top layers count: a lower one passes on a single machine, whichever modes it found, and
    a side that the pair does not trust moves no prediction.
    """
    rows, found = X[probe_rows(X.shape[0])], []
    for stack in stacks:
        network, chains = DrawnNetwork(stack), len(stack.posteriors[stack.depth - 1][0].c0)
        for part in row_chunks(network.layers, rows):
            p = pool(network.own(rows[part]), network.trust)
            likeliest = p[np.arange(len(p)), :, p.mean(axis=1).argmax(axis=1)]
            found.append(likeliest.T.reshape(chains, -1, len(p)))
    convergence.check_chains(np.concatenate(found, axis=-1), STACKS_REMEDY)


def check_widths(stacks: Sequence[Stack], names: Collection, max_hyperplanes: int) -> None:
    """Warn, once, if any iSHM that predicts has filled its truncation. `names` are the classes."""
    uses = [
        (float(active), f"class '{name}' in layer {index}")
        for stack in stacks
        for index, sides in enumerate(stack.posteriors[: stack.depth])
        for name, active in zip(
            names,
            [side.active_hyperplanes.mean() for side in sides] or stack.heads[index].sizes,
            strict=True,
        )
    ]
    active, who = max(uses, key=lambda use: use[0])
    convergence.check_truncation(active, max_hyperplanes, who)
