"""The checks that end a fit: its chains' statistics, and the warnings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pbdn_pymc.diagnosis import convergence
from pbdn_pymc.diagnosis.relabelling import invariants, probe_rows
from pbdn_pymc.network.ensemble import DrawnNetwork
from pbdn_pymc.network.heads import pool
from pbdn_pymc.network.layers import inputs_of, row_chunks
from pbdn_pymc.network.rows import Matrix
from pbdn_pymc.network.stack import Stack

REMEDY = (
    "Raise tune and draws, fourfold for example. If the gap stays, the posterior has several "
    "modes: raise chains or n_networks, so that predictions average over more of them."
)


def chain_statistics(stack: Stack, X: Matrix, codes: np.ndarray) -> pd.DataFrame:
    """Return the table of every iSHM of a sampled stack, indexed by layer, side and quantity."""
    tables = {
        (index, code): convergence.table(
            invariants(side.draws(), len(side.c0), inputs_of(stack.layers, index, X), codes == code)
        )
        for index in range(stack.depth)
        for code, side in enumerate(stack.posteriors[index])
    }
    return pd.concat(tables, names=["layer", "side"])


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
    convergence.check_chains(np.concatenate(found, axis=-1), REMEDY)


def check_truncation(stacks: Sequence[Stack], names: Sequence, max_hyperplanes: int) -> None:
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
