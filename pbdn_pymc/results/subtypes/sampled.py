"""The subtypes of an iSHM in a result of `pm.sample`."""

from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.ishm.machine import ACTIVE_ROWS, Machine
from pbdn_pymc.numerics.links import probability
from pbdn_pymc.numerics.rows import Scaling, sample_of
from pbdn_pymc.results.submodels import SampledMachine, find_machine
from pbdn_pymc.results.subtypes.membership import SUPPORT_DRAWS, SUPPORT_ROWS, averages
from pbdn_pymc.results.subtypes.support import grouped
from pbdn_pymc.results.subtypes.table import Subtypes
from pbdn_pymc.stacking.heads import NoisyOr
from pbdn_pymc.stacking.layers import Layer
from pbdn_pymc.stacking.stack import Network
from pbdn_pymc.tables.user_columns import columns_of, named_after, row_labels


def subtypes(
    idata: Any, X: Any = None, *, merge: bool = True, name: str | None = None
) -> pd.DataFrame:
    """Return the subtypes of an iSHM: the groups of rows that its hyperplanes explain.

    ::

        with pb.ishm_model(X, y):
            idata = pm.sample()
        pb.subtypes(idata)

    The hyperplanes are those of the draw that predicts most like the posterior mean. Each row
    counts by its probability of an event, so the iSHM may be under any likelihood.

    Parameters
    ----------
    idata : xarray.DataTree
    X : table of shape (rows, features), optional
        The training rows. Needed only if idata does not hold them.
    merge : bool, default=True
        Merge the hyperplanes whose rows the posterior does not tell apart.
    name : str, optional
        The name given to `ishm`. Needed only where a model has several.

    Returns
    -------
    pandas.DataFrame
        Indexed by subtype, with the columns of `PBDNClassifier.subtypes`.
    """
    submodel = find_machine(idata, name, "subtypes")
    _, found, rows = _found(submodel, X, merge)
    columns = named_after(columns_of(submodel.inputs), X)
    return found.table(columns, Scaling.of(rows))


def shares(
    idata: Any, X: Any = None, *, training: Any = None, merge: bool = True, name: str | None = None
) -> pd.DataFrame:
    """Return each subtype's share of each row's rate, as `PBDNClassifier.explain` does.

    Parameters
    ----------
    idata : xarray.DataTree
    X : table of shape (rows, features), optional
        The rows to explain. By default the training rows.
    training : table of shape (rows, features), optional
        The training rows, which define the subtypes. Needed only if idata does not hold them.
    merge, name
        As in `subtypes`.

    Returns
    -------
    pandas.DataFrame of shape (rows, subtypes)
        The columns are the index of `subtypes`, and each row sums to 1.
    """
    submodel = find_machine(idata, name, "subtypes")
    machine, found, rows = _found(submodel, training, merge)
    rows, labelled = (rows, training) if X is None else (submodel.rows(X), X)
    values = machine.shares(rows) @ found.members
    return pd.DataFrame(values, row_labels(labelled, len(rows)), found.index)


def _found(
    submodel: SampledMachine, training: Any, merge: bool
) -> tuple[Machine, Subtypes, np.ndarray]:
    """Return the typical draw's active hyperplanes, their subtypes, and the training rows."""
    rows = submodel.rows(training)
    draws = submodel.weights.thinned(SUPPORT_DRAWS)
    probes = rows[sample_of(len(rows), SUPPORT_ROWS)]
    p = probability(draws.rates(probes).T)
    events = np.maximum(p.mean(axis=0), 1e-12)
    typical = draws.machine(int(np.abs(p - events).sum(axis=1).argmin()))
    explained = events @ typical.shares(probes)
    active = max(1, np.count_nonzero(explained >= ACTIVE_ROWS))
    machine = typical.take(np.argsort(-explained, kind="stable")[:active])

    # One draw is a point estimate, such as a mode, which says nothing about support.
    drawn = [draws.machine(at).shares(probes) for at in range(len(p))] if len(p) > 1 else []
    own, unscaled = machine.shares(probes), Scaling(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
    network = Network((Layer(unscaled, machine.beta),), (NoisyOr(machine.r, np.array([active])),))
    found = grouped(own, drawn, events) | {
        "mean": averages(network, 0, rows, np.ones(len(rows))),
        "share": events @ own / events.sum(),
    }
    units = pd.RangeIndex(active, name="subtype")
    return machine, Subtypes(found, machine.r, units, merge), rows
