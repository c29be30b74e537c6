"""The checks that end a fit: its chains' statistics, and the warnings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pbdn_pymc.diagnosis import convergence
from pbdn_pymc.diagnosis.relabelling import invariants, probe_rows
from pbdn_pymc.network.layers import Side, inputs_of, pool
from pbdn_pymc.network.machine import probability
from pbdn_pymc.network.rows import Matrix
from pbdn_pymc.network.stack import Stack

REMEDY = (
    "Raise tune and draws, fourfold for example. If the gap stays, the posterior has several "
    "modes: raise chains or n_networks, so that predictions average over more of them."
)


def _chains(side: Side) -> int:
    assert side.posterior is not None
    return len(side.posterior.gamma0)


def chain_statistics(stack: Stack, X: Matrix, codes: np.ndarray) -> pd.DataFrame:
    """Return the table of every iSHM of a sampled stack, indexed by layer, side and quantity."""
    tables = {
        (index, code): convergence.table(
            invariants(side.draws(), _chains(side), inputs_of(stack.used, index, X), codes == code)
        )
        for index, layer in enumerate(stack.used)
        for code, side in enumerate(layer.sides)
    }
    return pd.concat(tables, names=["layer", "side"])


def predicted_by_chain(stacks: Sequence[Stack], X: Matrix) -> np.ndarray:
    """Return the probability of each row's likeliest class (chains, draws, networks x rows).

    Only top layers count: a lower one passes on a single machine, whichever modes it found, and
    a side that the pair does not trust moves no prediction.
    """
    rows, found = X[probe_rows(X.shape[0])], []
    for stack in stacks:
        top, inputs = stack.used[-1], inputs_of(stack.used, stack.depth - 1, rows)
        drawn = [side.draws() for side in top.sides]
        for part in inputs.parts(sum(len(draws.hyperplanes.r) for draws in drawn)):
            block = inputs[part]
            p = pool(probability(np.stack([d.rates(block) for d in drawn], axis=-1)), top.trust)
            likeliest = p[np.arange(len(p)), :, p.mean(axis=1).argmax(axis=1)]
            found.append(likeliest.T.reshape(_chains(top.sides[0]), -1, len(p)))
    # A warm start may have changed the number of chains or draws between networks.
    return np.concatenate([p for p in found if p.shape[:2] == found[0].shape[:2]], axis=-1)


def check_truncation(stacks: Sequence[Stack], classes: np.ndarray, max_hyperplanes: int) -> None:
    """Warn, once, if any iSHM that predicts has filled its truncation."""
    uses = [
        (*_use(side, max_hyperplanes), f"class '{label}' in layer {index}")
        for stack in stacks
        for index, layer in enumerate(stack.used)
        for label, side in zip(classes, layer.sides, strict=True)
    ]
    convergence.check_truncation(*max(uses, key=lambda use: use[0] / use[1]))


def _use(side: Side, max_hyperplanes: int) -> tuple[float, int]:
    if side.posterior is None:
        return len(side.machine.r), max_hyperplanes
    return float(side.posterior.active_hyperplanes.mean()), side.posterior.log_r.shape[-1]
