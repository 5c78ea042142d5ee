"""An HTML file that needs nothing else: its style, script and data are inside it."""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from typing import Any

import msgspec

from monitor.output.page.ticks import time_text

# Charts and bars are placed by inline styles.
POLICY = (
    "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)


@dataclass(frozen=True)
class Heading:
    """What the reader of a saved page must know before any figure. All of it is plain text."""

    subject: str
    source: str
    """The files, or the monitor, that the figures come from."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Short facts by their labels, such as the period that is covered."""
    warnings: Iterable[str] = ()

    def html(self) -> str:
        """The top of the page."""
        facts = (f"<b>{escape(k)}</b> {escape(text)}" for k, text in self.facts.items())
        lines = [
            f"<header><h1>{escape(self.subject)} <span>{escape(self.source)}</span></h1></header>",
            f'<p id="about">{"".join(f"<span>{fact}</span> " for fact in facts)}</p>',
            *(f'<p class="notice">{escape(text)}</p>' for text in dict.fromkeys(self.warnings)),
        ]
        return "\n".join(lines)


def period(start: float, end: float) -> dict[str, str]:
    """The entry of a heading's `facts` for the time that the figures cover."""
    return {"Period": f"{time_text(start)} to {time_text(end)} UTC" if start <= end else "unknown"}


def static(name: str) -> str:
    """One of the files in the folder `static`."""
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def style() -> str:
    """The style sheet of every page."""
    return "\n".join(static(f"{name}.css") for name in ("page", "charts", "overview", "media"))


def head(title: str) -> list[str]:
    """The first lines of an HTML document. The caller closes its `head` element."""
    return [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<title>{escape(title)}</title><link rel="icon" href="data:,">',
    ]


def standalone(heading: Heading, body: Iterable[str], script: str = "", data: Any = None) -> str:
    """A whole document. `body` and `script` go in as they are, and `data` as JSON in `#data`."""
    policy, scripts = POLICY, []
    if script:
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'"
        # Only strings can hold a "<", and without one nothing can end the element.
        payload = msgspec.json.encode(data).decode().replace("<", "\\u003c")
        scripts = [f'<script type="application/json" id="data">{payload}</script>']
        scripts.append(f"<script>{script}</script>")
    return "\n".join(
        [
            *head(f"{heading.subject}: {heading.source}"),
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            f"<style>{style()}</style></head><body>",
            heading.html(),
            *body,
            *scripts,
            "</body></html>\n",
        ]
    )


def card(title: str, *parts: str) -> str:
    """A box with a title, which is plain text, around some HTML."""
    return f'<section class="card"><h3>{escape(title)}</h3>{"".join(parts)}</section>'


def paragraph(text: str, kind: str = "note") -> str:
    """An HTML paragraph of plain text. `kind` is its class in the style sheet."""
    return f'<p class="{kind}">{escape(text)}</p>'


def table(rows: Sequence[Sequence[str]], names: int = 1) -> str:
    """An HTML table of plain text, whose first row is its head.

    `names` is how many columns, 1 or 2, hold names and not numbers.
    """

    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    first, body = row("th", rows[0]), "".join(row("td", cells) for cells in rows[1:])
    kind = f"list plain names{names}"
    return f'<div class="scroll"><table class="{kind}"><thead>{first}</thead>{body}</table></div>'
