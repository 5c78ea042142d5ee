"""Say when a figure got worse, and where."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from monitor.core.errors import InputError
from monitor.counting.counts.cells import Counts
from monitor.events.values import iso
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis import finding, onset
from monitor.queries.analysis.change import explain_at, explain_withheld
from monitor.queries.analysis.dips import Dip, find_dips
from monitor.queries.analysis.explanation import Explanation
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.slices import Slices
from monitor.queries.analysis.timeline import Bucket, Timeline

MAX_DIPS_LISTED = 3
# A dip has two ends to choose, so it is the best of far more tries than an onset is.
_DIPS_TRIED = 100
_HALVES = "in the first half of the time", "in the second"


def explain(
    buckets: Sequence[Bucket],
    measure: Measure,
    like: WindowStats,
    segments: Mapping[str, Mapping[str, int]],
    crosses: Mapping[str, Sequence[str]] | None = None,
    since: float | None = None,
) -> Explanation:
    """Explain the change in a figure over some buckets, oldest first. They may differ in length.

    `like` is any stats of the model: it gives the classes and how figures are adjusted. `segments`
    has the slice code of each value of each segment, and `crosses` the two names behind each
    crossed segment. The onset is the start of the bucket that holds `since`, or is looked for.
    Earlier falls that recovered are left out of the time before it, and are listed apart.
    Too few cases to compare are an `InputError`.

    >>> import numpy as np
    >>> from monitor.counting.counts import cells
    >>> from monitor.counting.aggregators.windows import Contents
    >>> from monitor.metrics.window_stats import Classes
    >>> classes = Classes(("legit", "fraud"), (2, 3), positive="fraud")
    >>> missed_and_found = cells.cell(np.array([3, 3]), np.array([2, 3]))
    >>> buckets = [
    ...     Bucket(60 * i, 60 * i + 60, cells.gather(missed_and_found, np.array([100 - n, n])))
    ...     for i, n in enumerate([90] * 12 + [60] * 4)
    ... ]
    >>> like = WindowStats(Contents(()), classes)
    >>> found = explain(buckets, Measure.find("recall", classes), like, segments={})
    >>> found.finding, found.before, found.after, found.onset
    ('everywhere', 0.9, 0.6, 720)
    """
    slices = Slices(segments, crosses or {})
    timeline_of = partial(Timeline, slices=slices, like=like, scored=measure.metric.scored)
    return _History(timeline_of(buckets), timeline_of, measure).explain(since)


@dataclass(frozen=True)
class _History:
    """One figure's buckets, in which a fall that stands is told apart from those that recovered."""

    timeline: Timeline
    timeline_of: Callable[[Sequence[Bucket]], Timeline]
    measure: Measure

    def explain(self, since: float | None) -> Explanation:
        _, all_the_time = self.timeline.split(0)
        if withheld := explain_withheld(self.measure, all_the_time):
            return withheld
        fall = self._search() if since is None else self._since(since)
        return replace(fall, onset=None, earlier=()) if fall.withheld else fall

    def _since(self, since: float) -> Explanation:
        buckets = self.timeline.buckets
        boundary = sum(bucket.end <= since for bucket in buckets)
        dips = find_dips(self.timeline_of(buckets[:boundary]), self.measure)
        usual = self._usual(boundary, dips)
        timeline = self.timeline_of(usual + buckets[boundary:])
        sides = f"before {iso(since)}", "from then on"
        fall = explain_at(timeline, self.measure, len(usual), sides)
        return replace(fall, onset=buckets[boundary].start, earlier=self._explain_dips(dips))

    def _search(self) -> Explanation:
        """The fall that stands or, failing that, the latest one that recovered."""
        timeline, measure = self.timeline, self.measure
        if len(timeline) < 2:
            raise InputError("the predictions span too short a time to look for an onset")
        dips = find_dips(timeline, measure)
        steady = self.timeline_of(self._usual(len(timeline), dips)) if dips else timeline
        boundary, verdict = _likeliest_fall(steady, measure)
        recovered = self._explain_dips(dips)
        if verdict.finding != "none":
            start = steady.buckets[boundary].start
            if dips:
                # The figures since the onset are of all that time, with any dip in it.
                later = [bucket for bucket in timeline.buckets if bucket.start >= start]
                steady = self.timeline_of(steady.buckets[:boundary] + later)
            fall = explain_at(steady, measure, boundary, _HALVES, verdict)
            return replace(fall, onset=start, searched=True, earlier=recovered)
        if recovered:
            return replace(recovered[-1], earlier=recovered[:-1])
        # The figures at the most suspect boundary would show a fall that chance made.
        halves = explain_at(timeline, measure, len(timeline) // 2, _HALVES, verdict)
        return replace(halves, searched=True)

    def _usual(self, boundary: int, dips: Sequence[Dip]) -> list[Bucket]:
        """The buckets before a boundary that are in no dip."""
        low = {number for dip in dips for number in range(*dip)}
        return [self.timeline.buckets[number] for number in range(boundary) if number not in low]

    def _explain_dips(self, dips: Sequence[Dip]) -> tuple[Explanation, ...]:
        """The latest dips, oldest first, that pass the test which a standing fall has to."""
        explained, buckets = [], self.timeline.buckets
        for dip in dips[-MAX_DIPS_LISTED:]:
            usual, low = self._usual(dip.first, dips), buckets[dip.first : dip.end]
            if not usual:
                continue
            timeline = self.timeline_of(usual + low)
            verdict = finding.judge(timeline, self.measure, len(usual), _DIPS_TRIED)
            if verdict.finding != "none":
                fall = explain_at(timeline, self.measure, len(usual), _HALVES, verdict)
                start, end = low[0].start, buckets[dip.end].start
                explained.append(replace(fall, onset=start, recovered=end, searched=True))
        return tuple(explained)


def _likeliest_fall(timeline: Timeline, measure: Measure) -> tuple[int, finding.Verdict]:
    if len(timeline) < 2:
        return 0, finding.Verdict("none")
    boundaries, tried = onset.search(timeline, measure)
    verdicts = {b: finding.judge(timeline, measure, b, tried) for b in boundaries}
    boundary = finding.likeliest(verdicts)
    return boundary, verdicts[boundary]


def explain_against(
    reference: Sequence[Counts],
    counts: Counts,
    measure: Measure,
    like: WindowStats,
    segments: Mapping[str, Mapping[str, int]],
    crosses: Mapping[str, Sequence[str]] | None = None,
) -> Explanation:
    """Explain how counts differ from a reference, whose parts, in order, show what is usual."""
    buckets = [Bucket(n, n + 1, own) for n, own in enumerate([*reference, counts])]
    timeline = Timeline(buckets, Slices(segments, crosses or {}), like, measure.metric.scored)
    boundary = sum(bucket.end <= len(reference) for bucket in timeline.buckets)
    return explain_at(timeline, measure, boundary, ("in the reference", "in the files"))
