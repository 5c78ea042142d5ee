"""A replay's alerts as one HTML file: each rule's figure over time, shaded while it fires."""

import math
from html import escape
from pathlib import Path
from typing import Any

from monitor.config.alerts import AlertConfig
from monitor.config.schema import Config
from monitor.events.values import iso
from monitor.snapshot import AlertStatus, Snapshot, key_of
from monitor.views.standalone import standalone
from monitor.views.timeline import Timeline

_MAX_LINES = 12
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #ddd; padding: .3rem .6rem; text-align: left }
td:first-child { white-space: nowrap }
.firing { color: #b3261e; font-weight: 600 }
"""


class TimelineChart:
    """Collects each alert's value from the snapshots of a replay."""

    def __init__(self) -> None:
        self._slices: dict[bytes, tuple[str, dict[str, str]]] = {}
        self._points: dict[bytes, list[tuple[float, float | None]]] = {}

    def add(self, snapshot: Snapshot) -> None:
        """Record each alert's value at the snapshot's time."""
        for alert in snapshot.alerts:
            self._add_point(alert, snapshot.time)

    def _add_point(self, alert: AlertStatus, time: float) -> None:
        self._slices[key := key_of(alert.name, alert.slice)] = alert.name, dict(alert.slice)
        self._points.setdefault(key, []).append((time, alert.value))

    def html(self, config: Config, timeline: Timeline) -> str:
        """A standalone page with a chart for each rule and a table of transitions."""
        for change in timeline.transitions:
            self._add_point(change.alert, change.time)
        rows = "".join(
            f'<tr><td>{iso(change.time)}</td><td class="{change.state}">{change.state}</td>'
            f"<td>{escape(change.alert.name)}</td><td>{escape(change.finding.description)}</td></tr>"
            for change in timeline.transitions
        )
        body = [
            f"<h1>Replay</h1><p>{timeline.heading}. Times are UTC.</p><ul>",
            *(f"<li>{escape(sentence)}</li>" for sentence in timeline.rule_sentences()),
            '</ul><div id="charts"></div><h2>Transitions</h2>',
            f"<table><tr><th>Time<th>State<th>Alert<th>Finding</tr>{rows}</table>",
        ]
        data = [self._rule(rule, config.model_of(rule), timeline) for rule in config.alerts]
        script = Path(__file__).with_name("timeline.js").read_text(encoding="utf-8")
        return standalone("evalmon replay", "\n".join(body), data, script, _STYLE)

    def _rule(self, rule: AlertConfig, model: str, timeline: Timeline) -> dict[str, Any]:
        firings = timeline.firings()
        keys = [
            key
            for key, (name, labels) in self._slices.items()
            if (name, labels["model"]) == (rule.name, model)
            and any(value is not None for _, value in self._points[key])
        ]
        keys.sort(key=lambda key: -len(firings.get(key, ())))
        limits = [] if rule.shifts_by else [limit for limit in rule.limits if math.isfinite(limit)]
        given = (rule.falls_below, rule.no_predictions_for, rule.no_outcomes_for)
        unit = "share of rows rejected" if rule.kind == "rejected" else "seconds of silence"
        return {
            "title": f"{rule.name} ({model})",
            "axis": rule.measured.key + " difference" * bool(rule.worse_than)
            if rule.metric
            else unit,
            "limits": limits + [limit for limit in given if isinstance(limit, float)],
            "range": [iso(timeline.start), iso(timeline.end)],
            "left_out": max(0, len(keys) - _MAX_LINES),
            "lines": [self._line(key) for key in keys[:_MAX_LINES]],
            "firings": [[iso(c.time), iso(end)] for key in keys for c, end in firings.get(key, ())],
        }

    def _line(self, key: bytes) -> dict[str, Any]:
        labels, points = self._slices[key][1], sorted(self._points[key], key=lambda point: point[0])
        name = " ".join(filter(None, (labels.get("version"), labels.get("value"))))
        return {
            # Plotly reads tags in a name.
            "name": escape(name, quote=False),
            "x": [iso(time) for time, _ in points],
            "y": [value for _, value in points],
        }
