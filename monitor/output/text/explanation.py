"""An explanation's JSON as sentences, tables and a chart."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from monitor.core.figure_text import figure_text
from monitor.events.values import instant
from monitor.output.page.chart import Area, Chart, Line
from monitor.output.page.standalone import NewsKind, period
from monitor.output.text.answer import Answer
from monitor.queries.analysis import wording
from monitor.queries.analysis.change import MAX_CONFUSIONS, MAX_SLICES_LISTED
from monitor.queries.analysis.trend import Trend

_CAVEAT = "This says where the change is, not what caused it."


def answer(explanation: Mapping[str, Any], trend: Trend | None = None) -> Answer:
    """An explanation as an `Answer`. With a `trend`, its HTML has a chart too."""
    slices = [_slice_row(change) for change in explanation["slices"]]
    confusions = [_confusion_row(change) for change in explanation.get("confusions") or ()]
    tables = {}
    if slices:
        head = ["segment", "value", "before", "after", "cases", "extra errors"]
        cut = f": the first {len(slices)}" * (len(slices) == MAX_SLICES_LISTED)
        tables[f"Slices, which may overlap{cut}"] = [head, *slices]
    if confusions:
        head = ["actual", "predicted", "before", "after", "extra errors"]
        cut = f": the first {len(confusions)}" * (len(confusions) == MAX_CONFUSIONS)
        tables[f"Confusions that grew, as shares of the actual class{cut}"] = [head, *confusions]
    note = "" if explanation["finding"] in ("none", "withheld") else _CAVEAT
    subject = wording.subject(explanation["metric"], explanation["class"])
    if trend and trend.period != (trend.starts[0], trend.ends[-1]):
        note += " The chart leaves out timestamps that are far from all the others."
    facts = {key.title(): explanation[key] for key in ("model", "version") if explanation.get(key)}
    if explanation.get("start"):
        facts |= period(instant(explanation["start"]), instant(explanation["end"]))
    kind, figure_over_time = _kind_of(explanation), trend and chart(explanation, trend)
    return Answer(subject, kind, explanation["summary"], note, tables, facts, figure_over_time)


def _kind_of(explanation: Mapping[str, Any]) -> NewsKind:
    if explanation["finding"] == "none":
        return "calm"
    if explanation["finding"] == "withheld":
        return "withheld"
    return "recovered" if explanation["recovered"] else "fall"


def _slice_row(change: Mapping[str, Any]) -> list[str]:
    return [
        change["segment"],
        "(none)" if change["value"] is None else change["value"],
        figure_text(change["before"]),
        figure_text(change["after"]),
        f"{change['cases']:,}",
        f"{change['extra_errors']:,}",
    ]


def _confusion_row(change: Mapping[str, Any]) -> list[str]:
    return [
        change["actual"],
        change["predicted"],
        figure_text(change["before"]),
        figure_text(change["after"]),
        f"{change['extra_errors']:,}",
    ]


def chart(explanation: Mapping[str, Any], trend: Trend) -> str | None:
    """An HTML chart of the figure overall and in the slice that is named, with the onset marked."""
    if np.isfinite(trend.whole).sum() < 2:
        return None
    lines = [Line("all cases", trend.starts, trend.ends, trend.whole)]
    if trend.named is not None:
        named = explanation["slices"][0]
        name = wording.slice_name(named["segment"], named["value"])
        lines.append(Line(name, trend.starts, trend.ends, trend.named))
    moments = {key: instant(explanation[key]) for key in ("onset", "recovered") if explanation[key]}
    title = f"{wording.subject(explanation['metric'], explanation['class'])} over time"
    areas = [Area("onset", label, time, time) for label, time in moments.items()]
    return Chart(title, lines, areas=areas).html()
