"""The panels that say which figures are withheld, what range they lie in, and why."""

from collections.abc import Sequence
from typing import Literal

from monitor.config.schema import Config
from monitor.output.grafana import panels
from monitor.output.grafana.board import WINDOW, page_url
from monitor.output.grafana.panels import ChartQuery, Panel, TableQuery
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import POOLED, range_end, select, total


def lines(name: str, matchers: str) -> list[ChartQuery]:
    """Chart lines for the two ends of a figure's range, which show only while it is withheld."""
    legend = name.replace("_", " ") + " {{version}}, withheld:"
    return [
        ChartQuery(range_end(name, "lower", matchers), f"{legend} at least", panels.FAINT),
        ChartQuery(range_end(name, "upper", matchers), f"{legend} at most", panels.FAINT),
    ]


def tables(config: Config, by: Sequence[str]) -> list[Panel]:
    """Two tables for the chosen window: the ranges of withheld figures, and the causes.

    `by` has the labels that name a row.
    """
    labels = (*by, "figure", "class")
    ends = [
        TableQuery("At least", total(labels, _ends("lower"), "min")),
        TableQuery("At most", total(labels, _ends("upper"), "max")),
    ]
    about = "The data cannot settle these figures, so other panels show a dash or a gap for them."
    ranges = panels.listing("Withheld figures", about, labels, ends, 14)
    labels = (*by, "code")
    rows = TableQuery("", total(labels, select(names.WITHHELD, WINDOW), "group"))
    about = "Choose a cause to open the live page, which gives the setting that settles it."
    causes = panels.listing("Why they are withheld", about, labels, [rows], 10)
    model = "${__data.fields.model:percentencode}" if "model" in by else "${model:percentencode}"
    address = page_url(config, f"model={model}&window=${{window:percentencode}}")
    causes.override_by_name("code", panels.properties(panels.link("Show the remedy", address)))
    return [panel.height(5).no_value("none") for panel in (ranges, causes)]


def _ends(end: Literal["lower", "upper"]) -> str:
    """PromQL for one end of each withheld figure's range. The label `figure` names it."""
    return " or ".join(
        f'label_replace({range_end(name, end, WINDOW)}, "figure", "{name}", "", "")'
        for name in (*POOLED, "accuracy")
    )
