"""An encoder as plain dicts and lists, for saved files and for the results of `pm.sample`."""

from typing import Any

import numpy as np

from pbdn_pymc.tables.bounds import Bounds
from pbdn_pymc.tables.columns import CategoryColumn, NumberColumn
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.roles import Role, Unused

type Part = dict[str, Any]


def write_encoder(encoder: TableEncoder) -> Part:
    """Return the training frame's columns in order, or none for an array, and their limits."""
    roles: list[Role] = [*encoder.columns, *encoder.unused]
    by_name = {role.name: role for role in roles}
    bounds = encoder.bounds
    return {
        "width": len(encoder.sources or encoder.names),
        "columns": [_write_column(by_name[name]) for name in encoder.sources],
        "bounds": bounds and {"low": bounds.low, "middle": bounds.middle, "high": bounds.high},
    }


def read_encoder(part: Part) -> TableEncoder:
    limits = part["bounds"]
    bounds = limits and Bounds(*(np.asarray(limits[key]) for key in ("low", "middle", "high")))
    if not part["columns"]:
        return TableEncoder.for_array(part["width"], bounds)
    roles = [_read_column(column) for column in part["columns"]]
    used = tuple(role for role in roles if not isinstance(role, Unused))
    return TableEncoder(
        names=tuple(name for role in used for name in role.names),
        sources=tuple(role.name for role in roles),
        columns=used,
        unused=tuple(role for role in roles if isinstance(role, Unused)),
        bounds=bounds,
    )


def _write_column(role: Role) -> Part:
    if isinstance(role, Unused):
        return {"name": role.name, "kind": "unused", "reason": role.reason}
    if isinstance(role, CategoryColumn):
        levels, shares = list(role.levels), list(role.shares)
        return {"name": role.name, "kind": "category", "levels": levels, "shares": shares} | (
            {"ordered": True} if role.is_ordered else {}
        )
    part = {"name": role.name, "kind": "number", "fill": role.median, "flag": role.flags_gaps}
    return part | {"kind": "date", "day_first": role.day_first} if role.is_date else part


def _read_column(part: Part) -> Role:
    if part["kind"] == "unused":
        return Unused(part["name"], part["reason"])
    if part["kind"] == "category":
        return CategoryColumn(
            part["name"], tuple(part["levels"]), tuple(part["shares"]), "ordered" in part
        )
    is_date = {"number": False, "date": True}[part["kind"]]
    return NumberColumn(part["name"], is_date, part["fill"], part["flag"], part.get("day_first"))
