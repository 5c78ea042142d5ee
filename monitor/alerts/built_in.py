"""The alerts that need no rule. They tell a person when the configured rules cannot judge.

A built-in alert has no status until its condition first holds. Once it has fired it stays listed,
with the state `ok` after it recovers.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce

import numpy as np

from monitor.alerts.result import RuleResult
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.labels import FIGURE_WITHHELD, OUTCOMES_UNMATCHED
from monitor.core.errors import listed, quoted
from monitor.counting.counts import cells
from monitor.counting.counts.tiers import DAY, HOUR
from monitor.counting.counts.unmatched import Period
from monitor.events.vocabulary import FIRST_CLASS, OVERALL
from monitor.metrics.withholding import TOLERANCE
from monitor.queries.alert_status import AlertStatus, key_of
from monitor.queries.snapshot import ModelSnapshot, Snapshot
from monitor.queries.warnings import unmatched

RULES = {
    name: AlertConfig.model_construct(name=name, for_=wait)
    for name, wait in ((FIGURE_WITHHELD, float(HOUR)), (OUTCOMES_UNMATCHED, 0.0))
}
"""A stand-in rule for each built-in alert, with a name and a `for` but no condition."""
# Unmatched outcomes are looked for among those of the last day, and at least this many.
_RECENT_OUTCOMES = 1000
Judged = tuple[AlertConfig, RuleResult]


def read(
    snapshot: Snapshot,
    judged: Iterable[Judged],
    statuses: Mapping[bytes, AlertStatus],
    catching_up: bool,
) -> Iterator[Judged]:
    """Evaluate the built-in alerts, given the results of the rules and the earlier statuses."""
    blocked_rules: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for rule, result in judged:
        previous = statuses.get(key_of(rule.name, result.slice)) if result.withheld else None
        if result.withheld and rule.notify and not (previous and previous.state == "firing"):
            version = result.slice["model"], result.slice["version"]
            blocked_rules[version].setdefault(rule.name, result.problem or "")
    for model in (each for each in snapshot.models.values() if each.config.built_in_alerts):
        per_version = [
            (FIGURE_WITHHELD, _figure_withheld(model, version, blocked_rules[model.name, version]))
            for version in model.live_versions
        ]
        for name, result in (*per_version, (OUTCOMES_UNMATCHED, _outcomes_unmatched(model))):
            previous = statuses.get(key_of(name, result.slice))
            if catching_up:  # the missing predictions or outcomes may be in the backlog
                result = RuleResult(result.slice, problem=result.problem)
            if result.bad or (previous and previous.state != "pending"):
                yield RULES[name].model_copy(update={"labels": model.config.labels}), result


def _figure_withheld(model: ModelSnapshot, version: str, problems: Mapping[str, str]) -> RuleResult:
    """Whether a withheld figure keeps any rule from judging a version.

    `problems` maps the name of each such rule to the reason.
    """
    where = f"In model {quoted(model.name)}" + f", version {quoted(version)}" * bool(version)
    text = f"{where}, no rule is kept from judging by a withheld figure."
    if problems:
        text = f"{where}, {listed(problems)} cannot judge. {next(iter(problems.values()))}"
    labels = {"model": model.name, "version": version}
    return RuleResult(labels, None, True, bool(problems), not problems, problem=text)


def _outcomes_unmatched(model: ModelSnapshot) -> RuleResult:
    """Whether so many of a class's recent outcomes found no prediction that a figure could move."""
    labels, where = {"model": model.name}, f"In model {quoted(model.name)}"
    fine = f"{where}, outcomes are finding their predictions."
    if not (recent := _recent_arrivals(model)):
        return RuleResult(labels, None, True, False, True, problem=fine)
    by_class = recent.unmatched_by_class
    lost = sum(by_class.values())
    matched, shares = max(0, recent.outcomes - lost), _shares_of_outcomes(model) if lost else {}
    worst = max(
        (count / (count + matched * shares.get(code, 0)) for code, count in by_class.items()),
        default=0,
    )
    bad = lost >= unmatched.MIN_UNMATCHED and worst > TOLERANCE
    if recovered := worst <= TOLERANCE / 2:
        return RuleResult(labels, None, True, False, True, problem=fine)
    text = (
        f"{where}, {lost:,} of the last {matched + lost:,} outcomes found no prediction with their "
        f"id, so no figure counts them. {unmatched.REMEDY}"
    )
    return RuleResult(labels, None, True, bad, recovered, lost, problem=text)


def _recent_arrivals(model: ModelSnapshot) -> Period | None:
    """The recent outcomes as one period, or None if there is nothing to judge."""
    if not unmatched.any_notable(model.activity):
        return None
    recent: list[Period] = []
    for period in reversed(unmatched.relevant_periods(model)):
        enough = sum(each.outcomes for each in recent) >= _RECENT_OUTCOMES
        if enough and period.end < recent[-1].end - DAY:
            break
        recent.insert(0, period)
    return reduce(Period.plus, recent) if recent else None


def _shares_of_outcomes(model: ModelSnapshot) -> dict[int, float]:
    """By class code, its share of the real outcomes that have found their predictions."""
    by_version = [
        model.versions[version].lifetime.counts.plane(cells.PREDICTIONS, OVERALL, OVERALL)
        for version in model.current_versions
    ]
    actual = np.concatenate([predictions.actual for predictions in by_version])
    counts = np.concatenate(
        [predictions.count * ~predictions.assumed for predictions in by_version]
    )
    totals = np.bincount(actual, counts * (actual >= FIRST_CLASS))
    return dict(enumerate((totals / max(1, totals.sum())).tolist()))
