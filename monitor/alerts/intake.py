"""Rules on a model's input: no predictions, no outcomes, or too many rejected rows."""

import math
from collections.abc import Iterator

from msgspec import Struct

from monitor.alerts.result import RuleResult, within
from monitor.config.sections.alerts import AlertConfig
from monitor.queries.snapshot import ModelSnapshot, Snapshot

BUCKETS = 60


def silence(rule: AlertConfig, model: ModelSnapshot, listening_since: float) -> RuleResult:
    """Seconds without a prediction, or without an outcome.

    Only time in which the monitor was listening counts towards firing, so a restart after an
    outage pages nobody. Only an event resolves.
    """
    activity = model.activity
    last = activity.last_prediction if rule.no_predictions_for else activity.last_outcome
    limit = rule.no_predictions_for or rule.no_outcomes_for or 0
    arrived = last is not None and model.time < last + limit
    bad = model.time >= (listening_since if last is None else max(last, listening_since)) + limit
    value = model.time - (listening_since if last is None else last)
    return RuleResult({"model": model.name}, value, arrived or bad, bad, arrived)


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
