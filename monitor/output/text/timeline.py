"""A replay's alerts as text or JSON."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from monitor.alerts.manager import Transition
from monitor.core.errors import listed, quoted
from monitor.events.values import iso
from monitor.output.text.text import escaped
from monitor.queries.alert_status import AlertStatus

_STATES_BY_SEVERITY = ("no_data", "ok", "pending", "firing")
_FIRINGS_IN_BRIEF = 10


@dataclass(frozen=True)
class ReplayResult:
    """What the rules did between `start` and `end`. `statuses` are as they ended."""

    start: float
    end: float
    events: int
    rejected: int
    transitions: Sequence[Transition]
    statuses: Sequence[AlertStatus]
    unjudged: Collection[tuple[str, str]] = ()
    """The name and model of each rule that never had enough data."""
    time_text: Callable[[float], str] = iso
    """Puts a time into words. For rows that had no times, it gives the row's number."""

    def firings(self) -> dict[bytes, list[tuple[Transition, float]]]:
        """The firings of each alert, by its key, each with the time at which it ended.

        One that never resolved ends with the replay.
        """
        found: dict[bytes, list[tuple[Transition, float]]] = {}
        for change in self.transitions:
            firings = found.setdefault(change.alert.key, [])
            if change.state == "firing":
                firings.append((change, max(self.end, change.time)))
            else:
                firings[-1] = firings[-1][0], change.time
        return found

    def summary(self) -> list[dict[str, Any]]:
        """For each rule, over all its slices: how often it fired, and how it ended."""
        states: dict[tuple[str, str], list[str]] = {}
        for status in self.statuses:
            states.setdefault((status.name, status.slice["model"]), []).append(status.state)
        fired = (change.alert for change in self.transitions if change.state == "firing")
        firings = Counter((alert.name, alert.slice["model"]) for alert in fired)
        worst = {
            rule: max(of_slices, key=_STATES_BY_SEVERITY.index)
            for rule, of_slices in states.items()
        }
        reasons = {
            (status.name, status.slice["model"]): status.reason
            for status in self.statuses
            if status.reason
        }
        return [
            {"alert": name, "model": model, "firings": firings[name, model], "state": state}
            | {"judged": (name, model) not in self.unjudged, "reason": reasons.get((name, model))}
            for (name, model), state in worst.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """As `--format json` prints it."""
        return {
            "start": iso(self.start),
            "end": iso(self.end),
            "events": self.events,
            "rejected": self.rejected,
            "transitions": [_transition(change) for change in self.transitions],
            "alerts": self.summary(),
        }

    @property
    def heading(self) -> str:
        """The number of events and their time range."""
        start, end = map(self.time_text, (self.start, self.end))
        return f"{self.events:,} events from {start} to {end}"

    def rule_sentences(self) -> list[str]:
        """For each rule, a sentence on how often it fired and how it ended."""
        return [
            f"{escaped(rule['alert'])} of model {quoted(rule['model'])} "
            f"{_times(rule['firings'])} and ends {rule['state']}.{_why_not_judged(rule)}"
            for rule in self.summary()
        ] or ["The config has no alerts."]

    def text(self) -> str:
        """The transitions and a summary, for a terminal."""
        parts = [
            [f"Replayed {self.heading}."],
            self._lines(self.transitions),
            self.rule_sentences(),
        ]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def brief(self) -> str:
        """The first few firings, and the rules that could not judge yet."""
        fired = [change for change in self.transitions if change.state == "firing"]
        pages = {0: "nobody", 1: "once:"}.get(len(fired), f"{len(fired):,} times:")
        lines = [f"On {self.heading}, its alerts would have paged {pages}{'.' * (not fired)}"]
        lines += ["", *self._lines(fired[:_FIRINGS_IN_BRIEF])] if fired else []
        if (more := len(fired) - _FIRINGS_IN_BRIEF) > 0:
            lines.append(f"... and {more:,} more, which `evalmon check` lists if given the files.")
        if waiting := sorted({name for name, _ in self.unjudged}):
            lines += ["", f"These need more events before they can judge: {listed(waiting)}."]
        return "\n".join(lines)

    def _lines(self, transitions: Sequence[Transition]) -> list[str]:
        return [
            f"{self.time_text(change.time)}  {change.state:8}  {escaped(change.alert.name)}\n"
            f"    {change.finding.description}"
            for change in transitions
        ]


def _why_not_judged(rule: Mapping[str, Any]) -> str:
    if rule["reason"]:
        return f" {escaped(rule['reason'])}"
    return "" if rule["judged"] else " It never had enough data to judge."


def _times(firings: int) -> str:
    return {0: "never fired", 1: "fired once"}.get(firings, f"fired {firings:,} times")


def _transition(change: Transition) -> Mapping[str, Any]:
    alert = change.alert
    return {
        "time": iso(change.time),
        "alert": alert.name,
        "state": change.state,
        "labels": alert.all_labels,
        "value": alert.value,
        **msgspec.to_builtins(change.finding),
    }
