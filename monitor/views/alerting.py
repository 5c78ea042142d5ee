"""Alerts as the page shows them: their states, and their limits on the charts."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from monitor.alerts.result import classes_of
from monitor.config.alerts import AlertConfig
from monitor.snapshot import ModelSnapshot, Snapshot
from monitor.views import headline
from monitor.views.headline import Focus

_MAX_SHOWN = 100
_STATES_BY_URGENCY = ("firing", "pending", "no_data")
_CONDITIONS = {
    "below": "below {:g}",
    "above": "above {:g}",
    "shifts_by": "shifts by {:g}",
    "falls_below": "falls below {}",
    "detector": "changes, by {}",
    "worse_than": "is worse than in version {}",
    "no_predictions_for": "no predictions for {:g}s",
    "no_outcomes_for": "no outcomes for {:g}s",
    "rejected_above": "share of rejected rows above {:g}",
    "new_class_after": "a class appears for the first time",
}


def states(snapshot: Snapshot) -> dict[str, Any]:
    """How many alerts are in each state, and those that are not `ok`, the most urgent first."""
    config = snapshot.config
    rules = {(rule.name, config.model_of(rule)): rule for rule in config.alerts}
    not_ok = [alert for alert in snapshot.alerts if alert.state in _STATES_BY_URGENCY]
    not_ok.sort(key=lambda alert: (_STATES_BY_URGENCY.index(alert.state), -alert.since))
    shown = []
    for alert in not_ok[:_MAX_SHOWN]:
        rule = rules.get((alert.name, alert.slice["model"]))
        more = {"slice": dict(alert.slice), "condition": _condition(rule) if rule else ""}
        shown.append(alert.to_dict() | more | {"average": rule and rule.average})
    return {"counts": Counter(alert.state for alert in snapshot.alerts), "shown": shown}


def _condition(rule: AlertConfig) -> str:
    given = ((text, getattr(rule, key)) for key, text in _CONDITIONS.items())
    limits = " or ".join(text.format(value) for text, value in given if value is not None)
    return f"{rule.measured.key} {limits}" if rule.metric else limits


def limits(
    snapshot: Snapshot, model: ModelSnapshot, version: str, window: str, focus: Focus
) -> Iterator[dict[str, Any]]:
    """The lines to draw across the charts of one focus."""
    for rule in snapshot.config.alerts:
        if (
            snapshot.config.model_of(rule) != model.name
            or rule.window not in (None, window)
            or not rule.covers(version)
            or not _applies_to(rule, model, focus)
        ):
            continue
        values = [rule.below, rule.above, rule.falls_below]
        if rule.falls_below == "baseline" and not rule.segment:
            values = [
                alert.floor
                for alert in snapshot.alerts
                if (alert.name, alert.slice["model"], alert.slice.get("version"))
                == (rule.name, model.name, version)
                and alert.slice.get("class", focus) == focus
            ]
        name = f"{rule.name}, each {rule.segment}" if rule.segment else rule.name
        for value in values:
            if isinstance(value, float):
                yield {"name": name, "metric": rule.measured.name, "value": value}


def _applies_to(rule: AlertConfig, model: ModelSnapshot, focus: Focus) -> bool:
    if not rule.metric or rule.measured.name not in headline.RATES:
        return False
    if focus is None or rule.measured.average:
        return focus is None and rule.measured.average == "macro"
    return focus in classes_of(rule, model)
