"""What the terminal shows, read from the service as any client would."""

from dataclasses import dataclass
from typing import Any

import httpx
from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from monitor.core.figure_text import figure_text
from monitor.output.text.withheld import if_withheld

_REPORT = "/api/v1/models/phishing/windows/recent"
_COLOURS = {"ok": "green", "pending": "yellow", "firing": "bold red", "no_data": "dim"}


def _format_ratio(figures: dict[str, Any], name: str) -> str:
    return if_withheld(figures, name) or figure_text(figures[name])


@dataclass(frozen=True)
class Screen:
    """The alert, and the figures overall and by client."""

    alert: dict[str, Any]
    reports: dict[str, dict[str, Any]]

    @classmethod
    def fetch(cls, http: httpx.Client) -> "Screen":
        """Get the alert and the reports from the service's HTTP API."""
        alerts = http.get("/api/v1/alerts").json()["alerts"]
        reports = {"all": http.get(_REPORT).json()}
        for value in ("web", "mobile"):
            answer = http.get(_REPORT, params={"segment": "client", "value": value})
            if answer.is_success:
                reports[value] = answer.json()
        unjudged = {"name": "RecallLow", "state": "no_data"}
        return cls(
            next((alert for alert in alerts if alert["name"] == "RecallLow"), unjudged), reports
        )

    def line(self) -> str:
        """The screen in one line, for a log."""
        recalls = (
            f"{name} {_format_ratio(report['per_class']['phishing'], 'recall')}"
            for name, report in self.reports.items()
        )
        return f"{self.alert['name']} {self.alert['state']}; recall: {', '.join(recalls)}"

    def __rich__(self) -> RenderableType:
        table = Table("client", "pairs", "precision", "F1", "recall", "", box=None)
        for name, report in self.reports.items():
            figures = report["per_class"]["phishing"]
            shown = (_format_ratio(figures, key) for key in ("precision", "f1", "recall"))
            recall = figures["recall"]
            bar = "" if recall is None else ProgressBar(1, recall, 30, complete_style="cyan")
            table.add_row(name, f"{report['pairs']:,}", *shown, bar)
        state = self.alert["state"]
        alert = Text(f" {self.alert['name']}: {state}", _COLOURS[state])
        causes = [warning["message"] for warning in self.reports["all"]["warnings"]]
        causes += filter(None, [self.alert.get("reason")])
        notes = (Text(f" {text}", "yellow") for text in dict.fromkeys(causes))
        return Group(Text("\n Class phishing, last 8 seconds", "bold"), table, alert, *notes)
