"""Checking and encoding the arguments of `fit`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pbdn_pymc.outcomes.family import Family
from pbdn_pymc.outcomes.registry import family_for, family_named
from pbdn_pymc.results.fit import Fit, Target
from pbdn_pymc.tables.constraints import ordered_columns
from pbdn_pymc.tables.frames import Table
from pbdn_pymc.tables.inputs import Inputs, training_table
from pbdn_pymc.tables.targets import (
    amounts,
    class_factors,
    codes_among,
    complete_column,
    encode_labels,
    extras_of,
    group_codes,
    numeric_targets,
)
from pbdn_pymc.tables.training import Extras, Given, Training, prepared


class Prepared(NamedTuple):
    """The rows to fit, and how to read others like them."""

    inputs: Inputs
    target: Target
    rows: Training


def prepare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    extras: Extras | None = None,
    *,
    classify: bool = False,
    class_weight: Any = None,
    earlier: Fit | None = None,
    channels: int | None = None,
    monotonic_cst: Any = None,
) -> Prepared:
    """Encode the user's rows, and decide how much each counts.

    Parameters
    ----------
    X, y, sample_weight, groups, class_weight, monotonic_cst
        As the user gave them.
    extras : dict, optional
        The positive columns beside y, such as "exposure". Those that are None are left out.
    classify : bool
        Whether y holds labels.
    earlier : Fit, optional
        A fit whose encoding and classes are kept.
    channels : int, optional
        The rows are images with so many channels.

    Returns
    -------
    Prepared
    """
    table, names = training_table(X) if earlier is None else (earlier.inputs.table(X), None)
    n_rows = table.shape[0]
    labels: Any = earlier and earlier.target.labels
    named = {key: getattr(each, "name", "") for key, each in {"y": y, **(extras or {})}.items()}
    y = complete_column(y, "y", n_rows)
    weights = amounts(
        1.0 if sample_weight is None else sample_weight, "sample_weight", n_rows, zero=True
    )
    extras = extras_of(n_rows, **extras or {})
    groups = None if groups is None else group_codes(groups, n_rows)
    used, values = weights > 0, np.zeros(n_rows, int)
    if not classify:
        values = numeric_targets(y)
    elif labels is None:
        labels, values[used] = encode_labels(y[used])
    else:
        values[used] = codes_among(labels, y[used])

    known = ordered_columns(table, monotonic_cst) if isinstance(table, Table) else ()
    if earlier is not None:  # its encoding is kept
        columns = earlier.inputs.encoder.columns
        ranked = {each.name for each in columns if getattr(each, "is_ordered", False)}
        if new := [each.name for each in known if each.name not in ranked]:
            raise ValueError(
                f"monotonic_cst names {new[0]!r}, whose order the last fit did not keep. Set "
                "warm_start=False."
            )
        known = ()
    given = Given(table, values, weights, groups, extras, known)
    encoder, rows = prepared(given, earlier.inputs.encoder if earlier else None, channels)
    if class_weight is not None:
        totals = np.bincount(rows.y, rows.weights, len(labels))
        rows = rows.favouring(class_factors(class_weight, labels, totals))
    if earlier is not None:
        return Prepared(replace(earlier.inputs, basis=None), earlier.target, rows)
    named = {key: name for key, name in named.items() if isinstance(name, str) and name}
    target = Target(labels, named, int(used.sum()), "exposure" in extras)
    return Prepared(Inputs(encoder, names), target, rows)


def quantity_family(likelihood: Any, y: Any, rows: Training, usual: type[Family]) -> Family:
    """Return the named family of a quantity. "auto" without an exposure is the `usual` one.

    `y` is the user's own, so that an error names the user's own row.
    """
    if len(rows.y) < 2:
        raise ValueError("X has 1 sample, or copies of one; a regressor needs at least two.")
    if likelihood != "auto":
        kind = family_named(likelihood, "prediction")
    else:
        kind = family_for(rows) if "exposure" in rows.extras else usual
    kind.check(numeric_targets(y), rows.extras)
    return kind.of(rows.y, rows.extras)
