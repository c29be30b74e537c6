"""A fit in a few lines and tables, as text and as HTML."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from pbdn_pymc.network.rows import Scaling

MOST_ROWS = 40
TRAITS = 3


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text, and shows as HTML in a notebook."""

    title: str
    facts: tuple[str, ...]
    tables: dict[str, pd.DataFrame]

    def __repr__(self) -> str:
        tables = [
            f"\n{heading}\n{table.to_string(index=False, max_rows=MOST_ROWS, float_format=_number)}"
            for heading, table in self.tables.items()
        ]
        return "\n".join([self.title, *self.facts, *tables])

    def _repr_html_(self) -> str:
        parts = [f"<p><code>{escape(self.title)}</code></p>"]
        parts.append(f"<p>{'<br>'.join(map(escape, self.facts))}</p>")
        for heading, table in self.tables.items():
            with pd.option_context("display.max_colwidth", None):
                cells = table.to_html(index=False, max_rows=MOST_ROWS, float_format=_number)
            parts.append(f"<p><b>{escape(heading)}</b></p>{cells}")
        # These classes keep a notebook from typesetting the text between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def traits(means: np.ndarray, scaling: Scaling, names: tuple[str, ...]) -> list[str]:
    """Name the features in which each subtype lies furthest from the average row, once scaled."""
    described = []
    for scores in scaling.apply(means):
        furthest = np.argsort(-np.abs(scores), kind="stable")[:TRAITS]
        words = [f"{names[v]} {scores[v]:+.1f}" for v in furthest if abs(scores[v]) >= 0.05]
        described.append("(too few rows)" if np.isnan(scores).any() else ", ".join(words))
    return described
