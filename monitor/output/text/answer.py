"""A few sentences and tables, for a terminal or as one HTML file with no scripts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from monitor.output.page import standalone as html
from monitor.output.text.text import escaped, table


@dataclass(frozen=True)
class Answer:
    """What `explain` and `compare` print. `chart` is HTML, and the rest is plain text."""

    subject: str
    kind: html.NewsKind
    summary: str
    note: str
    tables: Mapping[str, Sequence[Sequence[str]]]
    """Each table's rows, by its title. The first row is the head, and two columns hold names."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Labelled facts for the top of the HTML page, where the files do not give them."""
    chart: str | None = None

    def text(self) -> str:
        """The answer for a terminal: the sentences, and then the tables."""
        sections = [list(filter(None, [self.summary, self.note]))]
        for title, rows in self.tables.items():
            sections.append([title, *table([list(map(escaped, row)) for row in rows], left=2)])
        return "\n\n".join(map("\n".join, sections))

    def html(self, heading: html.Heading) -> str:
        """The answer as a whole HTML document, under a heading that says what was read."""
        body = [html.paragraph(self.note)]
        body += [html.card(f"{self.subject} over time", self.chart)] if self.chart else []
        body += [html.card(title, html.table(rows, 2)) for title, rows in self.tables.items()]
        facts, leads = {**self.facts, **heading.facts}, [html.Lead(self.kind, self.summary)]
        return html.standalone(
            replace(heading, subject=self.subject, facts=facts, leads=leads), body
        )
