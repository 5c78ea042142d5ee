"""Rules on a model's input: no predictions, no outcomes, or too many rejected rows."""

import math
from collections.abc import Iterator

from msgspec import Struct

from monitor.alerts.result import RuleResult, within
from monitor.config.sections.alerts import AlertConfig
from monitor.counting.counts.rhythm import MIN_SILENCE
from monitor.queries.snapshot import ModelSnapshot, Snapshot

BUCKETS = 60
# Both are in seconds.
_SHORT_BREAK, _NOTE_EVERY = 1800.0, 300.0


def silence(rule: AlertConfig, model: ModelSnapshot, listening: "Listening") -> RuleResult:
    """Seconds without a prediction, or without an outcome.

    Only time in which the monitor was listening counts towards firing, so a restart after an
    outage pages nobody. Only an event resolves.
    """
    activity, labels, now = model.activity, {"model": model.name}, model.time
    last, rhythm = activity.last_prediction, activity.prediction_rhythm
    if rule.no_outcomes_for:
        last, rhythm = activity.last_outcome, activity.outcome_rhythm
    if isinstance(limit := rule.silence, float):
        arrived = last is not None and now < last + limit
        bad = now >= (listening.since if last is None else max(last, listening.since)) + limit
        value = now - (listening.since if last is None else last)
        return RuleResult(labels, value, arrived or bad, bad, arrived)
    if last is None:  # a feed that has never begun has not stopped
        return RuleResult(labels)
    if now < last + MIN_SILENCE or now < last + (allowed := rhythm.allowed_silence(last)):
        return RuleResult(labels, now - last, enough=True, recovered=True)
    start = max(last, listening.nearly_since)
    bad = now >= max(start + rhythm.allowed_silence(start), listening.since + _SHORT_BREAK)
    observed = (now - last) / allowed
    return RuleResult(
        labels, now - last, bad, bad, usual=allowed, observed=observed, lately_bad=bad
    )


class Listening(Struct):
    """For how long the monitor has been able to take events."""

    since: float = 0
    """When it last started or caught up, or its clock jumped."""
    nearly_since: float = 0
    """The same, overlooking short breaks. A `usual` silence may outlast many a restart."""
    noted: float = 0
    """A recent time at which it was listening."""

    def resume(self, now: float) -> None:
        """Note that it was not listening until now."""
        self.since = now
        if abs(now - self.noted) > _SHORT_BREAK:
            self.nearly_since = now

    def note(self, now: float) -> bool:
        """Note that it is still listening, and say whether that is worth storing."""
        if stale := abs(now - self.noted) >= _NOTE_EVERY:
            self.noted = now
        return stale


class RowCounts(Struct):
    """What a `rejected_above` rule remembers: a model's rejected rows, and all its rows.

    Each count is a pair of those two numbers.
    """

    totals: tuple[int, int] | None = None
    """The model's totals at the last evaluation."""
    buckets: dict[float, tuple[int, int]] = {}
    """The rows within the rule's `over`, by the time at which each bucket leaves it."""
    backfills: int = 0
    """How many backfills the model had at the last evaluation.

    A backfill's rows do not count. Nor do the live rows that came between the same two
    evaluations, since the totals cannot tell them apart.
    """

    def update(self, rule: AlertConfig, model: ModelSnapshot, snapshot: Snapshot) -> bool:
        """Put new rows in the present bucket, and say whether there were any."""
        rejected = sum(model.activity.rejected.values())
        if snapshot.config.only_model:
            rejected += sum(snapshot.unrouted.values())
        totals = rejected, rejected + sum(model.activity.events.values())
        before, self.totals = self.totals, totals
        width, now = rule.over / BUCKETS, snapshot.time
        self.buckets = {end: n for end, n in self.buckets.items() if 0 < end - now <= 2 * rule.over}
        live, self.backfills = self.backfills == model.backfills, model.backfills
        if before and live and totals[0] >= before[0] and totals[1] > before[1]:
            end = math.ceil(now / width) * width + rule.over
            bad, rows = self.buckets.get(end, (0, 0))
            self.buckets[end] = bad + totals[0] - before[0], rows + totals[1] - before[1]
        return totals != before

    def read(self, rule: AlertConfig, model: ModelSnapshot) -> Iterator[RuleResult]:
        """The share of rows that were rejected within the rule's `over`."""
        rejected, rows = (sum(part[i] for part in self.buckets.values()) for i in (0, 1))
        share = rejected / rows if rows else None
        due = min(self.buckets) if rejected else math.inf
        labels = {"model": model.name}
        if share is None or rows < (rule.min_support or 0):
            yield RuleResult(labels, share, cases=rows, due=due)
        else:
            bad = share > rule.limits[1]
            yield RuleResult(labels, share, True, bad, within(rule, share), rows, due=due)
