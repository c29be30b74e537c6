"""Reading `monotonic_cst`, and encoding the ordered categories that it names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pbdn_pymc.options import check_choice
from pbdn_pymc.tables.cells import text_of
from pbdn_pymc.tables.columns import MISSING, CategoryColumn
from pbdn_pymc.tables.frames import Table, some
from pbdn_pymc.tables.targets import declared_order


def named_signs(constraints: Any, names: Sequence[str]) -> dict[str, int]:
    """Return 1 or -1 for each constrained column, from a dict or from a sign for every column."""
    if constraints is None:
        return {}
    if hasattr(constraints, "keys") and not isinstance(constraints, Mapping):
        raise ValueError("monotonic_cst must be a dict or a list. Call to_dict() on a Series.")
    if not isinstance(constraints, Mapping):
        if np.shape(constraints) != (len(names),):
            raise ValueError(
                f"monotonic_cst must be a dict of column names, or hold a sign for each of the "
                f"{len(names)} columns; got {constraints!r}."
            )
        constraints = dict(zip(names, constraints, strict=True))
    signs = {str(name).strip(): sign for name, sign in constraints.items()}
    for name, sign in signs.items():
        if name not in names:
            raise ValueError(f"monotonic_cst names {name!r}, but the columns are {some(names)}.")
        check_choice(f"monotonic_cst[{name!r}]", sign, (-1, 0, 1))
    return {name: int(sign) for name, sign in signs.items() if sign}


def ordered_columns(table: Table, constraints: Any) -> tuple[CategoryColumn, ...]:
    """Encode each constrained ordered categorical with all its levels, so that none is pooled."""
    names, found = list(named_signs(constraints, table.names)), []
    for name, position in zip(names, table.positions(names), strict=True):
        if (order := declared_order(cells := table.column(position))) is not None:
            counts = [*((cells == level).sum() for level in order), cells.isna().sum()]
            levels = [*(str(text_of(level)) for level in order), MISSING][
                : len(order) + bool(counts[-1])
            ]
            shares = tuple(float(count / len(cells)) for count in counts[: len(levels)])
            found.append(CategoryColumn(name, tuple(levels), shares, is_ordered=True))
    return tuple(found)
