"""An HTML file that needs nothing else: its style, script and data are inside it."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import msgspec

from monitor.output.page.ticks import time_text

# Charts and bars are placed by inline styles.
POLICY = (
    "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)
# About how many characters fit across a phone. A wider table is laid out as a list there.
_PHONE_CHARACTERS = 46


NewsKind = Literal["fall", "worse", "withheld", "recovered", "unknown", "calm"]
"""The kinds of finding, from the worst news to the best. Each is a class in the style sheet."""


class Lead(NamedTuple):
    """A finding at the top of a page."""

    kind: NewsKind
    text: str


@dataclass(frozen=True)
class Heading:
    """What the reader of a saved page must know before any figure. All of it is plain text."""

    subject: str
    source: str
    """The files, or the monitor, that the figures come from."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Short facts by their labels, such as the period that is covered."""
    warnings: Sequence[str] = ()
    leads: Sequence[Lead] = ()
    """The findings, the worst first."""
    left_out: Sequence[str] = ()
    """Which rows were left out, and why. `facts` has their number, so this goes at the foot."""

    def html(self) -> str:
        """The top of the page."""
        facts = (f"<b>{escape(k)}</b> {escape(text)}" for k, text in self.facts.items())
        # A finding on a withheld figure quotes its warnings, with a capital letter.
        said = " ".join(lead.text for lead in self.leads)
        warnings = (text for text in dict.fromkeys(self.warnings) if text[1:] not in said)
        lines = [
            f"<header><h1>{escape(self.subject)} <span>{escape(self.source)}</span></h1></header>",
            *(paragraph(text, f"news {kind}") for kind, text in self.leads),
            f'<p id="about">{"".join(f"<span>{fact}</span> " for fact in facts)}</p>',
            *(paragraph(text, "notice") for text in warnings),
        ]
        return "\n".join(lines)

    def footer(self) -> str:
        """The foot of the page."""
        details = "".join(paragraph(text, "notice") for text in dict.fromkeys(self.left_out))
        return details and f"<footer><h2>Which rows were left out?</h2>{details}</footer>"

    def reworded(self, reword: Callable[[str], str]) -> "Heading":
        """The same heading, with each of its sentences passed through a function."""
        return replace(
            self,
            warnings=list(map(reword, self.warnings)),
            leads=[Lead(kind, reword(text)) for kind, text in self.leads],
            left_out=list(map(reword, self.left_out)),
        )


def period(start: float, end: float) -> dict[str, str]:
    """The entry of a heading's `facts` for the time that the figures cover."""
    if start <= end:
        return {"Period": f"{time_text(start)} to {time_text(end)} UTC"}
    return {"Period": "unknown, as the rows have no times"}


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
            heading.footer(),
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

    `names` is how many of the first columns hold words and not numbers.
    """
    head, *body = rows

    def cell(tag: str, column: int, text: str) -> str:
        is_words = column < names or tag == "th"
        content = f'<span class="name">{escape(text)}</span>' if is_words and text else escape(text)
        kind = ' class="text"' * (column < names)
        return f'<{tag}{kind} data-heading="{escape(head[column])}">{content}</{tag}>'

    def row(tag: str, texts: Sequence[str]) -> str:
        return f"<tr>{''.join(cell(tag, *numbered) for numbered in enumerate(texts))}</tr>"

    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    stacks = sum(widths) > _PHONE_CHARACTERS
    return (
        f'<div class="scroll"><table class="list plain{" stacks" * stacks}">'
        f"<thead>{row('th', head)}</thead>{''.join(row('td', texts) for texts in body)}"
        "</table></div>"
    )
