"""Alerts as the page shows them: their states, and their limits and incidents on the charts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from monitor.alerts.incidents import Incident
from monitor.alerts.result import classes_of
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.conditions import as_given, condition
from monitor.core.figure_text import significant_text
from monitor.output.page.chart import Area, Level
from monitor.queries.analysis.measure import Measure
from monitor.queries.snapshot import ModelSnapshot, Snapshot

_MAX_SHOWN = 100
_HERE = "."  # the page's own address, for links
_STATES_BY_URGENCY = ("firing", "pending", "no_data")


class ChartScope(NamedTuple):
    """What a chart is of. With no window, it is of a range of history."""

    model: ModelSnapshot
    version: str
    window: str | None
    segment: str | None
    value: str | None


def states(snapshot: Snapshot) -> dict[str, Any]:
    """How many alerts are in each state, and those that are not `ok`, the most urgent first."""
    config = snapshot.config
    rules = {(rule.name, config.model_of(rule)): rule for rule in config.alerts}
    not_ok = [alert for alert in snapshot.alerts if alert.state in _STATES_BY_URGENCY]
    # A rule that has a reason not to judge needs a person. One that only lacks cases does not.
    not_ok.sort(key=lambda a: (_STATES_BY_URGENCY.index(a.state), not a.reason, -a.since))
    shown = []
    for alert in not_ok[:_MAX_SHOWN]:
        rule = rules.get((alert.name, alert.slice["model"]))
        shown.append(alert.to_dict(_HERE) | {"slice": dict(alert.slice)} | _about(rule))
    return {"counts": Counter(alert.state for alert in snapshot.alerts), "shown": shown}


def _about(rule: AlertConfig | None) -> dict[str, Any]:
    if rule is None:
        return {}
    return {
        "condition": condition(rule),
        "metric": rule.metric and rule.measured.key,
        "in_seconds": bool(rule.no_predictions_for or rule.no_outcomes_for),
    }


def levels(snapshot: Snapshot, place: ChartScope, measure: Measure) -> Iterator[Level]:
    """The limits of the rules that watch a figure, and the floors of those that gather evidence."""
    model = place.model
    for rule in snapshot.config.alerts:
        if (
            snapshot.config.model_of(rule) != model.name
            or not (rule.metric and rule.measured == measure.metric and rule.covers(place.version))
            or (rule.measured.per_class and measure.class_name not in classes_of(rule, model))
            or (place.window and rule.window not in (None, place.window))
            or place.segment not in (None, rule.segment)
        ):
            continue
        name = f"{rule.name}, each {rule.segment}" if rule.segment else rule.name
        for limit in (rule.below, rule.above):
            if limit is not None:
                yield Level(f"{name} {as_given(limit)}", limit)
        if floor := _floor(snapshot, rule, place, measure):
            label = f"{name}: evidence gathers under {significant_text(floor)}"
            yield Level(label, floor, limit=False)


def _floor(
    snapshot: Snapshot, rule: AlertConfig, place: ChartScope, measure: Measure
) -> float | None:
    if rule.falls_below != "baseline":
        return rule.falls_below
    own = (rule.name, place.model.name, place.version, place.value)
    floors = (
        alert.floor
        for alert in snapshot.alerts
        if (alert.name, *map(alert.slice.get, ("model", "version", "value"))) == own
        and alert.slice.get("class", measure.class_name) == measure.class_name
    )
    return next(floors, None)


def past(incidents: Sequence[Incident]) -> list[dict[str, Any]]:
    """The latest incidents that have ended."""
    ended = islice((own for own in incidents if own.end is not None), _MAX_SHOWN)
    return [own.to_dict(_HERE) | {"slice": dict(own.alert.slice)} for own in ended]


def areas(incidents: Sequence[Incident], place: ChartScope, measure: Measure) -> Iterator[Area]:
    """When alerts fired, unless they were about another version, class or segment value."""
    shown = {"version": place.version, "class": measure.class_name}
    shown |= {"segment": place.segment, "value": place.value}
    for own in incidents:
        labels = own.alert.slice
        if all(text is None or labels.get(key, text) == text for key, text in shown.items()):
            label = " ".join(filter(None, (own.alert.name, labels.get("value"), "fired")))
            yield Area("incident", label, own.alert.since, own.end or place.model.time)
