"""A few sentences and tables, for a terminal or as one HTML file with no scripts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from monitor.output.page import standalone as html
from monitor.output.text.text import escaped, table


@dataclass(frozen=True)
class Answer:
    """What `explain` and `compare` print. `chart` is HTML, and the rest is plain text."""

    subject: str
    summary: str
    note: str
    tables: Mapping[str, Sequence[Sequence[str]]]
    """Each table's rows, by its title. The first row is the head, and two columns hold names."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Labelled facts for the top of the HTML page, such as the period."""
    chart: str | None = None

    def text(self) -> str:
        """The answer for a terminal: the sentences, and then the tables."""
        sections = [list(filter(None, [self.summary, self.note]))]
        for title, rows in self.tables.items():
            sections.append([title, *table([list(map(escaped, row)) for row in rows], left=2)])
        return "\n\n".join(map("\n".join, sections))

    def html(self, source: str, warnings: Iterable[str]) -> str:
        """The answer as a whole HTML document. `source` names what was read."""
        body = [html.paragraph(self.summary, "lead"), html.paragraph(self.note)]
        body += [html.card(f"{self.subject} over time", self.chart)] if self.chart else []
        body += [html.card(title, html.table(rows, 2)) for title, rows in self.tables.items()]
        return html.standalone(html.Heading(self.subject, source, self.facts, warnings), body)
