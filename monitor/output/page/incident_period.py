"""The predictions that a resolved incident was about.

An alert fires some time after a fall begins, and resolves some time after it ends. So the time in
which it fired would mix the fall with healthy predictions, and may even miss it altogether. The
fall itself is found in history, as the run of buckets that is most surely worse than the others.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.alerts.explaining import explainable
from monitor.alerts.incidents import Incident
from monitor.config.sections.alerts import AlertConfig
from monitor.core.errors import InputError
from monitor.counting.counts.tiers import HOUR
from monitor.events.values import instant
from monitor.metrics.margins import Floats
from monitor.queries.analysis.measure import Measure
from monitor.queries.explain import edges_of
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot

# A run of buckets is taken for the fall only if it is this many standard errors below the others.
_MIN_Z = 3


class Period(NamedTuple):
    """A span of prediction time, in Unix seconds."""

    start: float
    end: float

    def with_context(self) -> "Period":
        """The period with enough time on each side to show what was usual."""
        length = self.end - self.start
        return Period(self.start - max(5 * length, HOUR), self.end + max(length, HOUR / 4))


def period_of(
    incident: Incident,
    incidents: Sequence[Incident],
    rule: AlertConfig | None,
    model: ModelSnapshot,
) -> Period:
    """The fall behind a resolved incident or, failing that, all that its rule saw as it fired."""
    alert = incident.alert
    window = model.config.windows.get(alert.slice.get("window", ""))
    offset = window.offset if window else 0
    duration = window.duration if window and window.holds_predictions else None
    noticed, resolved = alert.since - offset, (incident.end or model.time) - offset
    seen = Period(noticed - (duration or 0), max(resolved, noticed + 1))
    if rule is None or rule.metric is None:
        return seen
    version = alert.slice.get("version", "")
    looked_back = instant(alert.view["from"]) if "from" in alert.view else None
    # An earlier incident of the same alert may have been deeper, so its time is searched last.
    earlier_ends = [
        other.end - offset
        for other in incidents
        if other.alert.key == alert.key and other.end is not None and other.end <= alert.since
    ]
    starts = [looked_back]
    if earlier_ends and max(earlier_ends) > (looked_back or -math.inf):
        starts.insert(0, max(earlier_ends))
    # The fall must reach into the window that made the rule fire.
    earliest_end = seen.start - rule.for_ if duration else -math.inf
    try:
        if not duration:  # the rule's cases may be of any age
            seen = Period(min(looked_back or Range(model, version).start, noticed), seen.end)
        if not _watches_for_a_fall(rule, model):
            return seen
        spans = (Range(model, version, start, seen.end) for start in starts)
        falls = (_fall(incident, rule, span, noticed, earliest_end) for span in spans)
        return next(filter(None, falls), seen)
    except InputError:  # its version, class or segment value is gone
        return seen


def _watches_for_a_fall(rule: AlertConfig, model: ModelSnapshot) -> bool:
    if not explainable(rule, model):
        return False
    too_good, too_bad = rule.above, rule.below
    if rule.catalog_metric.better != "higher":
        too_good, too_bad = too_bad, too_good
    return too_good is None or too_bad is not None


def _fall(
    incident: Incident, rule: AlertConfig, span: Range, noticed: float, earliest_end: float
) -> Period | None:
    """The worst run of a range's buckets that began by the time that the alert was `noticed`."""
    model, labels = span.model, {**incident.alert.slice, **incident.alert.view}
    code = model.choose_slice(labels.get("value") and labels["segment"], labels.get("value"))
    classes = model.empty_stats(model.choose_version(span.version)).classes
    measure = Measure.for_class(rule.catalog_metric, classes, labels.get("class") or None)
    edges = edges_of(span, measure.metric.scored, None, noticed)
    if len(edges) < 3:
        return None
    figures = measure.of(span.stats(edges, code, measure.metric.scored))
    used = figures.trials > 0
    if not used.any():
        return None
    starts, ends = np.array(edges[:-1])[used], np.array(edges[1:])[used]
    z = _shortfalls(figures.rate[used], figures.trials[used])
    z[starts > noticed, :] = z[:, ends <= earliest_end] = 0
    first, last = np.unravel_index(z.argmax(), z.shape)
    return Period(float(starts[first]), float(ends[last])) if z[first, last] > _MIN_Z else None


def _shortfalls(rates: Floats, trials: Floats) -> Floats:
    """For each first and last bucket, the z-score by which that run is worse than the others.

    >>> z = _shortfalls(np.array([0.9, 0.4, 0.4, 0.9]), np.full(4, 100.0))
    >>> divmod(int(z.argmax()), 4)
    (1, 2)
    """

    def sums_of_runs(values: Floats) -> Floats:
        totals = values.cumsum()
        return np.asarray(np.triu(totals[None, :] - (totals - values)[:, None]))

    mean = np.average(rates, weights=trials)
    missing, inside = sums_of_runs((mean - rates) * trials), sums_of_runs(trials)
    variance = mean * (1 - mean) * inside * (1 - inside / trials.sum())
    return np.asarray(missing / np.sqrt(variance.clip(1e-6)))
