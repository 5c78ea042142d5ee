"""Keeps one problem from paging many times: as it comes and goes, and under several rules.

An alert that fires again soon after it resolved goes on with the same incident. Receivers hear that
it has resolved only once that can no longer happen, so a lasting problem never looks resolved.
"""

from collections.abc import Container
from dataclasses import replace

from monitor.alerts.incidents import Incident
from monitor.alerts.result import RuleResult
from monitor.config.sections.alerts import AlertConfig
from monitor.counting.counts import cells
from monitor.counting.counts.tiers import DAY
from monitor.events.vocabulary import FIRST_CLASS, OVERALL
from monitor.queries.alert_status import AlertStatus
from monitor.queries.snapshot import ModelSnapshot

# A lifetime window, or a detector with no window, counts as a window of this many pairs.
_PAIRS_WITHOUT_WINDOW = 10_000
# The longest span, in seconds, of a window that is measured in pairs.
_MAX_SPAN = 7.0 * DAY

Scope = tuple[str, str, str | None]
"""A rule's name, a model, and the version, if the rule judges versions."""


def pairs_so_far(alert: AlertStatus, model: ModelSnapshot) -> int:
    """How many pairs an alert's version has ever had, or 0 if the alert is about no version."""
    if (version := model.versions.get(alert.slice.get("version", "\0"))) is None:
        return 0
    table = version.lifetime.counts.plane(cells.PREDICTIONS, OVERALL, OVERALL)
    return int(table.count[table.actual >= FIRST_CLASS].sum())


def recovery_span(rule: AlertConfig, incident: Incident, model: ModelSnapshot) -> float:
    """For how many seconds an alert that resolves now must stay so, for its incident to be over.

    It is the span of the rule's window. For a window of pairs, that is the time that so many take
    to come, at the rate at which they came during the incident.
    """
    if rule.metric is None:  # a silence or a new class cannot come back sooner than its rule allows
        return 0 if rule.rejected_above is None else rule.over
    window = model.config.windows.get(rule.window or "")
    if window and window.duration:
        return window.duration
    pairs = pairs_so_far(incident.alert, model)
    size = min(pairs, window.last if window and window.last else _PAIRS_WITHOUT_WINDOW)
    elapsed, new_pairs = max(0, model.time - incident.alert.since), pairs - incident.pairs
    return min(_MAX_SPAN, elapsed * size / new_pairs if new_pairs > 0 else elapsed)


def scope_of(name: str, alert: AlertStatus) -> Scope:
    """The scope of the rule `name`, in an alert's model and version."""
    return name, alert.slice["model"], alert.slice.get("version")


def unless_covered(
    rule: AlertConfig,
    result: RuleResult,
    old: AlertStatus | None,
    new: AlertStatus,
    firing: Container[Scope],
) -> AlertStatus:
    """An alert's new status, kept `pending` if it would only repeat the page of a broader alert.

    When a whole model fails, so does each of its segments. A segment has fewer trials, so it is
    also slower to show the recovery. It therefore fires only if it is still low on the trials that
    have come since the broader alert resolved. In the same way, outcomes get a whole new silence
    after predictions have resumed.
    """
    if not rule.covered_by or new.state != "firing" or (old and old.state == "firing"):
        return new
    covered_at = old.covered_at if old else None
    if scope_of(rule.covered_by, new) in firing:
        covered_at = result.observed
    elif covered_at is None or (result.lately_bad and abs(result.observed - covered_at) >= 1):
        return new
    return replace(
        new,
        state="pending",
        since=old.since if old and old.state == "pending" else new.since,
        covered_at=covered_at,
        description=f"It began while {rule.covered_by} was firing, and fires if it outlasts that.",
    )
