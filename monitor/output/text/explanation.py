"""An explanation's JSON as sentences, tables and a chart."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from monitor.core.figure_text import figure_text
from monitor.events.values import instant
from monitor.output.page.chart import Area, Chart, Line
from monitor.output.page.standalone import period
from monitor.output.text.answer import Answer
from monitor.queries.analysis import wording
from monitor.queries.analysis.trend import Trend

_CAVEAT = "This says where the change is, not what caused it."


def answer(found: Mapping[str, Any], trend: Trend | None = None) -> Answer:
    """`trend` gives the page a chart."""
    slices = [
        [
            own["segment"],
            "(none)" if own["value"] is None else own["value"],
            figure_text(own["before"]),
            figure_text(own["after"]),
            f"{own['cases']:,}",
            f"{own['extra_errors']:,}",
        ]
        for own in found["slices"]
    ]
    confusions = [
        [
            own["actual"],
            own["predicted"],
            figure_text(own["before"]),
            figure_text(own["after"]),
            f"{own['extra_errors']:,}",
        ]
        for own in found.get("confusions") or ()
    ]
    tables = {}
    if slices:
        head = ["segment", "value", "before", "after", "cases", "extra errors"]
        tables["Slices, which may overlap"] = [head, *slices]
    if confusions:
        head = ["actual", "predicted", "before", "after", "extra errors"]
        tables["Confusions that grew, as shares of the actual class"] = [head, *confusions]
    note = f"Finding: {found['finding']}." + (f" Onset: {found['onset']}." * bool(found["onset"]))
    note += f" {_CAVEAT}" * (found["finding"] not in ("none", "withheld"))
    subject = wording.subject(found["metric"], found["class"])
    facts = period(*trend.period) if trend else {}
    if trend and trend.period != (trend.starts[0], trend.ends[-1]):
        note += " The chart leaves out timestamps that are far from all the others."
    if found.get("start"):
        facts = period(instant(found["start"]), instant(found["end"]))
    return Answer(subject, found["summary"], note, tables, facts, trend and chart(found, trend))


def chart(found: Mapping[str, Any], trend: Trend) -> str | None:
    """As HTML: the whole, the slice that is named, and the onset."""
    if np.isfinite(trend.whole).sum() < 2:
        return None
    lines = [Line("all cases", trend.starts, trend.ends, trend.whole)]
    if trend.named is not None:
        named = found["slices"][0]
        name = wording.slice_name(named["segment"], named["value"])
        lines.append(Line(name, trend.starts, trend.ends, trend.named))
    moments = {key: instant(found[key]) for key in ("onset", "recovered") if found[key]}
    title = f"{wording.subject(found['metric'], found['class'])} over time"
    areas = [Area("onset", label, time, time) for label, time in moments.items()]
    return Chart(title, lines, areas=areas).html()
