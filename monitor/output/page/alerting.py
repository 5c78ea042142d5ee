"""Alerts as the page shows them: their states, and their limits and incidents on the charts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from monitor.alerts.incidents import Incident
from monitor.alerts.result import classes_of
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.conditions import as_given, condition
from monitor.core.figure_text import significant_text
from monitor.output.page.chart import Area, Level
from monitor.queries.alert_status import AlertStatus
from monitor.queries.analysis.measure import Measure
from monitor.queries.snapshot import ModelSnapshot, Snapshot

_MAX_SHOWN = 100
_THIS_PAGE = "."  # the base address of an alert's link
_STATES_BY_URGENCY = ("firing", "pending", "no_data")


class ChartScope(NamedTuple):
    """The slice that a chart shows. `window` is None if it shows a range of history."""

    model: ModelSnapshot
    version: str
    window: str | None
    segment: str | None
    value: str | None


def states(snapshot: Snapshot) -> dict[str, Any]:
    """The number of alerts in each state, and the alerts that are not `ok`, most urgent first."""
    not_ok = [alert for alert in snapshot.alerts if alert.state in _STATES_BY_URGENCY]
    # Among rules with no data, one that gives a reason needs someone to act, so it comes before
    # one that only lacks cases.
    not_ok.sort(
        key=lambda status: (
            _STATES_BY_URGENCY.index(status.state),
            not status.reason,
            -status.since,
        )
    )
    shown = []
    for alert in not_ok[:_MAX_SHOWN]:
        rule = rule_of(alert, snapshot)
        shown.append(alert.to_dict(_THIS_PAGE) | {"slice": dict(alert.slice)} | _rule_details(rule))
    return {"counts": Counter(alert.state for alert in snapshot.alerts), "shown": shown}


def rule_of(alert: AlertStatus, snapshot: Snapshot) -> AlertConfig | None:
    """An alert's rule. A built-in alert has none, nor has one whose rule has been removed."""
    config = snapshot.config
    named = (rule for rule in config.alerts if rule.name == alert.name)
    return next((rule for rule in named if config.model_of(rule) == alert.slice["model"]), None)


def _rule_details(rule: AlertConfig | None) -> dict[str, Any]:
    if rule is None:
        return {}
    return {
        "condition": condition(rule),
        "metric": rule.metric and rule.catalog_metric.key,
        "in_seconds": bool(rule.no_predictions_for or rule.no_outcomes_for),
    }


def levels(snapshot: Snapshot, scope: ChartScope, measure: Measure) -> Iterator[Level]:
    """Chart lines for the limits and the `falls_below` floors of the rules on a figure."""
    for rule in snapshot.config.alerts:
        if snapshot.config.model_of(rule) != scope.model.name or not _judges(rule, scope, measure):
            continue
        name = f"{rule.name}, each {rule.segment}" if rule.segment else rule.name
        for limit in (rule.below, rule.above):
            if limit is not None:
                yield Level(f"{name} {as_given(limit)}", limit)
        if floor := _floor(snapshot, rule, scope, measure):
            label = f"{name}: evidence gathers under {significant_text(floor)}"
            yield Level(label, floor, limit=False)


def _judges(rule: AlertConfig, scope: ChartScope, measure: Measure) -> bool:
    """Whether a rule of the chart's model judges the figure and the slice that the chart shows."""
    if not (rule.metric and rule.catalog_metric == measure.metric and rule.covers(scope.version)):
        return False
    if rule.catalog_metric.per_class and measure.class_name not in classes_of(rule, scope.model):
        return False
    if scope.window and rule.window not in (None, scope.window):
        return False
    return scope.segment in (None, rule.segment)


def _floor(
    snapshot: Snapshot, rule: AlertConfig, scope: ChartScope, measure: Measure
) -> float | None:
    """A `falls_below` rule's floor: the one in the config, or the one learned for this slice."""
    if rule.falls_below != "baseline":
        return rule.falls_below
    wanted = (rule.name, scope.model.name, scope.version, scope.value)
    floors = (
        alert.floor
        for alert in snapshot.alerts
        if (alert.name, *map(alert.slice.get, ("model", "version", "value"))) == wanted
        and alert.slice.get("class", measure.class_name) == measure.class_name
    )
    return next(floors, None)


def past(incidents: Sequence[Incident]) -> list[dict[str, Any]]:
    """The latest incidents that have ended, as the page's JSON has them."""
    ended = islice((incident for incident in incidents if incident.end is not None), _MAX_SHOWN)
    return list(map(_incident_details, ended))


def _incident_details(incident: Incident) -> dict[str, Any]:
    return incident.to_dict(_THIS_PAGE) | {"slice": dict(incident.alert.slice)}


def linked_incident(incidents: Sequence[Incident], query: Mapping[str, str]) -> Incident | None:
    """The incident that a link names, if it is still kept."""
    short_key, _, fired = query.get("incident", "").partition("-")
    if not (fired.isdecimal() and len(fired) < 20):
        return None
    # An alert that fires again soon goes on with its incident, so the time may lie within one.
    earlier = (each for each in incidents if each.alert.since <= int(fired))
    found = next((each for each in earlier if each.alert.short_key == short_key), None)
    return found if found and (found.end is None or int(fired) <= found.end + 1) else None


def about_link(incidents: Sequence[Incident], query: Mapping[str, str]) -> dict[str, Any] | None:
    """What the page says of the incident that its link names. A firing one needs no more words."""
    if not query.get("incident"):
        return None
    if (incident := linked_incident(incidents, query)) is None:
        return {"lost": True}
    return None if incident.end is None else _incident_details(incident)


def areas(incidents: Sequence[Incident], scope: ChartScope, measure: Measure) -> Iterator[Area]:
    """A shaded area for each incident, except those of another version, class or segment value."""
    shown = {"version": scope.version, "class": measure.class_name}
    shown |= {"segment": scope.segment, "value": scope.value}
    for incident in incidents:
        labels = incident.alert.slice
        if all(text is None or labels.get(key, text) == text for key, text in shown.items()):
            label = " ".join(filter(None, (incident.alert.name, labels.get("value"), "fired")))
            yield Area("incident", label, incident.alert.since, incident.end or scope.model.time)
