"""A few sentences and tables, for a terminal or as one HTML file with no scripts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from monitor.views import html as page
from monitor.views.standalone import POLICY, head
from monitor.views.text import escaped, table

_STYLE = """
body { max-width: 860px; } .lead { font-size: 18px; overflow-wrap: anywhere; }
.card { margin: 16px 0; overflow-x: auto; } svg { width: 100%; min-width: 560px; }
svg text { fill: var(--soft); font-size: 12px; } svg line { stroke: var(--rule); }
svg path { fill: none; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }
.card th:nth-child(-n + 2), .card td:nth-child(-n + 2) { text-align: left; }
"""


@dataclass(frozen=True)
class Answer:
    """What `explain` and `compare` print. All of it but `chart` is plain text."""

    subject: str
    summary: str
    note: str
    tables: Mapping[str, Sequence[Sequence[str]]]
    """By title. The first row is the head, and the first two columns hold names."""
    chart: Iterable[str] = ()
    """Lines of HTML."""

    def text(self) -> str:
        """The sentences, and then the tables."""
        sections = [[self.summary, self.note]]
        for title, rows in self.tables.items():
            sections.append([title, *table([list(map(escaped, row)) for row in rows], left=2)])
        return "\n\n".join(map("\n".join, sections))

    def html(self, source: str, warnings: Iterable[str]) -> str:
        """A whole document. `source` says what was read."""
        lines = [
            *head(f"{self.subject}: {source}"),
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            f"<style>{page.style()}{_STYLE}</style></head><body>",
            f"<header><h1>{escape(self.subject)} <span>{escape(source)}</span></h1></header>",
            *(f'<p class="notice">{escape(warning)}</p>' for warning in warnings),
            f'<p class="lead">{escape(self.summary)}</p>',
            f'<p class="note">{escape(self.note)}</p>',
            *self.chart,
        ]
        for title, (columns, *rows) in self.tables.items():
            lines += [f'<section class="card"><h2>{escape(title)}</h2><table>', _row("th", columns)]
            lines += [*(_row("td", row) for row in rows), "</table></section>"]
        return "\n".join([*lines, "</body></html>\n"])


def decimals(*values: float | None) -> list[str]:
    """Figures for a table's cells."""
    return ["-" if value is None else f"{value:.3f}" for value in values]


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
