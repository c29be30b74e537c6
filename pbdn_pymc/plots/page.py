"""The pieces of an HTML page that needs no other file. All of them keep text as text."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from html import escape
from io import BytesIO
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

# The policy lets the page run no script and fetch nothing.
PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: white;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }}
h2 {{ border-bottom: 1px solid #ccc; margin-top: 2rem }}
section {{ overflow-x: auto; break-inside: avoid-page }}
img {{ max-width: 100%; vertical-align: top }}
table {{ border: 0; border-collapse: collapse; margin: 1rem 0; font-size: 14px }}
th, td {{ border: 0; border-bottom: 1px solid #ddd; padding: 0.2rem 0.7rem; text-align: left }}
</style>
</head>
<body>
<h1>{title}</h1>
{sections}
</body>
</html>
"""


def page(title: str, sections: Mapping[str, str]) -> str:
    """Return the page of those sections that are not empty."""
    body = [
        f"<section><h2>{name}</h2>\n{html}</section>" for name, html in sections.items() if html
    ]
    return PAGE.format(title=escape(title), sections="\n".join(body))


def listed(facts: Mapping[str, Any]) -> str:
    """Return a table with a row for each fact that is not None."""
    cells = ((escape(name), escape(str(each))) for name, each in facts.items() if each is not None)
    return f"<table>{''.join(f'<tr><th>{k}</th><td>{v}</td></tr>' for k, v in cells)}</table>\n"


def say(*sentences: str) -> str:
    """Return a paragraph."""
    return f"<p>{escape(' '.join(filter(None, sentences)))}</p>\n"


def image(draw: Callable[[Figure], Any], inches: tuple[float, float], text: str) -> str:
    """Return a figure as an image. An SVG inside an image tag can run no script."""
    figure, svg = Figure(inches, layout="constrained"), BytesIO()
    draw(figure)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "report"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    data = b64encode(svg.getvalue()).decode("ascii")
    return f'<img alt="{escape(text)}" src="data:image/svg+xml;base64,{data}">\n'
