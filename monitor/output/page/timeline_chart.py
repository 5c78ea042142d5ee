"""A replay's alerts as one HTML file: each rule's figure over time, shaded while it fires."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.conditions import condition
from monitor.output.page.chart import Area, Chart, Level, Line
from monitor.output.page.standalone import Heading, card, paragraph, period, standalone, table
from monitor.output.page.ticks import time_text
from monitor.output.text.timeline import ReplayResult
from monitor.queries.alert_status import AlertStatus
from monitor.queries.analysis.wording import subject
from monitor.queries.snapshot import Snapshot

_MAX_LINES = 6
_FLOOR_NOTE = (
    "The floor is not a limit. Each error beyond what the floor allows adds evidence, and each "
    "success takes some away, so a short or shallow dip does not fire. It fires when the evidence, "
    "below, reaches 1."
)


class TimelineChart:
    """Collects each alert's status from the snapshots of a replay."""

    def __init__(self) -> None:
        # By the alert's key, and then by time.
        self._statuses: defaultdict[bytes, dict[float, AlertStatus]] = defaultdict(dict)
        self._first, self._last = math.inf, -math.inf

    def add(self, snapshot: Snapshot) -> None:
        """Record each alert's status at the snapshot's time."""
        self._first, self._last = min(self._first, snapshot.time), max(self._last, snapshot.time)
        for alert in snapshot.alerts:
            self._statuses[alert.key][snapshot.time] = alert

    def html(
        self, config: Config, timeline: ReplayResult, files: str, warnings: Sequence[str]
    ) -> str:
        """A standalone page with a chart for each rule and a table of transitions."""
        rows = [["Time (UTC)", "State", "Alert", "Finding"]]
        for change in timeline.transitions:
            alert, finding = change.alert, change.finding
            rows.append([time_text(change.time), change.state, alert.name, finding.description])
            if self._first <= change.time <= self._last:
                self._statuses[alert.key][change.time] = alert
        facts = period(timeline.start, timeline.end) | {
            "Events": f"{timeline.events:,}",
            "Rows left out": f"{timeline.rejected:,}",
        }
        body = [paragraph(sentence, "lead") for sentence in timeline.rule_sentences()]
        for rule in config.alerts:
            model = config.model_of(rule)
            title = f"{rule.name} ({model}): {condition(rule)}"
            body.append(card(title, *self._rule_charts(rule, model, timeline)))
        if timeline.transitions:
            body.append(f'<div id="transitions">{card("Transitions", table(rows))}</div>')
        return standalone(Heading("Replay", files, facts, warnings), body)

    def _rule_charts(self, rule: AlertConfig, model: str, timeline: ReplayResult) -> Iterator[str]:
        """The HTML of one rule's chart and notes, with a line for each slice that fired most."""
        firings = timeline.firings()
        keys = [
            key
            for key, by_time in self._statuses.items()
            if any(
                (alert.name, alert.slice["model"]) == (rule.name, model) and alert.value is not None
                for alert in by_time.values()
            )
        ]
        if not keys:
            rules = {(row["alert"], row["model"]): row for row in timeline.summary()}
            reason = rules.get((rule.name, model), {}).get("reason")
            yield paragraph(reason or "This rule had no data.", "notice" if reason else "note")
            return
        keys.sort(key=lambda key: -len(firings.get(key, ())))
        areas = [
            Area("incident", f"firing {_slice_name(change.alert)}".strip(), change.time, end)
            for key in keys
            for change, end in firings.get(key, ())
        ]
        shown, hidden = keys[:_MAX_LINES], len(keys) - _MAX_LINES
        lines = [self._line(key, "value") for key in shown]
        limits = [] if rule.shifts_by else [*rule.limits]
        limits += [rule.silence] if isinstance(rule.silence, float) else []
        levels = [Level(f"limit {limit:,.10g}", limit) for limit in limits if math.isfinite(limit)]
        if isinstance(rule.falls_below, float):
            levels.append(Level(f"floor {rule.falls_below:g}", rule.falls_below, limit=False))
        elif rule.falls_below and len(lines) == 1:
            lines.append(self._line(shown[0], "floor")._replace(name="floor", dotted=True))
        title = _axis_title(rule)
        hidden_note = f" {hidden:,} slices that fired least have no line." * (hidden > 0)
        yield paragraph(f"{title}. Shaded while firing.{hidden_note}")
        yield Chart(title, lines, levels, areas).html()
        if rule.falls_below:
            yield paragraph(_FLOOR_NOTE)
            evidence = [self._line(key, "evidence") for key in shown]
            yield Chart("Evidence", evidence, [Level("fires at 1", 1)], areas).html()

    def _line(self, key: bytes, part: Literal["value", "floor", "evidence"]) -> Line:
        times, alerts = zip(*sorted(self._statuses[key].items()), strict=True)
        values = np.array([getattr(alert, part) for alert in alerts], float)
        return Line(_slice_name(alerts[0]), np.array(times), np.array(times), values)


def _slice_name(alert: AlertStatus) -> str:
    return ", ".join(filter(None, map(alert.slice.get, ("version", "class", "value"))))


def _axis_title(rule: AlertConfig) -> str:
    if rule.metric:
        return subject(rule.catalog_metric.key, None) + ", less the baseline's" * bool(
            rule.worse_than
        )
    others = {"rejected": "The share of rows rejected", "new_class": "New classes"}
    return others.get(rule.kind, "Seconds of silence")
