"""A fit in a few lines and tables, as text and as HTML."""

from dataclasses import dataclass
from html import escape

import pandas as pd

MOST_ROWS = 40


def number(value: float) -> str:
    """Write a number to three digits, and a large one in full."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def html_table(table: pd.DataFrame) -> str:
    """Write a table as HTML, without its index. Its names and cells are escaped."""
    with pd.option_context("display.max_colwidth", None):
        return table.to_html(index=False, max_rows=MOST_ROWS, float_format=number, na_rep="")


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, some sentences and some tables. It prints as text, and is HTML in a notebook."""

    title: str
    facts: tuple[str, ...]
    tables: dict[str, pd.DataFrame]

    def __repr__(self) -> str:
        tables = [
            f"\n{heading}\n{table.to_string(index=False, max_rows=MOST_ROWS, float_format=number)}"
            for heading, table in self.tables.items()
        ]
        return "\n".join([self.title, *self.facts, *tables])

    def _repr_html_(self) -> str:
        parts = [f"<p><code>{escape(self.title)}</code></p>"]
        parts.append(f"<p>{'<br>'.join(map(escape, self.facts))}</p>")
        for heading, table in self.tables.items():
            parts.append(f"<p><b>{escape(heading)}</b></p>{html_table(table)}")
        # These classes keep a notebook from typesetting the text between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def uses_of(effective_draws: float | None) -> list[str]:
    """Say in plain words what so many effective draws are good for, if that was measured."""
    if effective_draws is None:
        return []
    if effective_draws >= 400:
        uses = "enough for predictions, for the ends of intervals, and for comparing models"
    elif effective_draws >= 20:
        uses = "enough for predictions and rough intervals. For precise intervals, set ess=400"
    else:
        uses = "so few that another seed may change predictions and intervals. Set ess=100 or more"
    return [f"A typical prediction has about {effective_draws:.0f} effective draws: {uses}."]
