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
from monitor.queries.analysis.timeline import Bucket, Slices, Timeline

MAX_DIPS_LISTED = 3
# The number of comparisons that the test of a dip is corrected for. Both ends of a dip are chosen
# from the data, so it is the best of far more tries than an onset is.
_DIPS_TRIED = 100
_HALVES = "in the first half of the time", "in the second"


def explain(
    buckets: Sequence[Bucket],
    measure: Measure,
    template_stats: WindowStats,
    segments: Mapping[str, Mapping[str, int]],
    crosses: Mapping[str, Sequence[str]] | None = None,
    since: float | None = None,
) -> Explanation:
    """Explain the change in a figure over some buckets, oldest first. They may differ in length.

    `template_stats` is any stats of the model. It gives the classes and how figures are adjusted,
    and its counts are not read. `segments` has the slice code of each value of each segment, and
    `crosses` has the two segments that each crossed segment is made of.

    The onset is the start of the bucket that holds the time `since`. Without `since`, it is
    searched for. Earlier falls that have recovered are left out of the time before the onset, and
    are listed separately. Having too few cases to compare is an `InputError`.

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
    >>> template_stats = WindowStats(Contents(()), classes)
    >>> found = explain(buckets, Measure.find("recall", classes), template_stats, segments={})
    >>> found.finding, found.before, found.after, found.onset
    ('everywhere', 0.9, 0.6, 720)
    """
    slices = Slices(segments, crosses or {})
    timeline_of = partial(
        Timeline, slices=slices, template_stats=template_stats, scored=measure.metric.scored
    )
    return _History(timeline_of(buckets), timeline_of, measure).explain(since)


@dataclass(frozen=True)
class _History:
    """One figure over time. It separates a fall that still stands from those that recovered."""

    timeline: Timeline
    timeline_of: Callable[[Sequence[Bucket]], Timeline]
    """Makes a timeline of the same slices from other buckets."""
    measure: Measure

    def explain(self, since: float | None) -> Explanation:
        _, all_the_time = self.timeline.split(0)
        if withheld := explain_withheld(self.measure, all_the_time):
            return withheld
        fall = self._search() if since is None else self._since(since)
        return replace(fall, onset=None, earlier=()) if fall.withheld else fall

    def _since(self, since: float) -> Explanation:
        """Explain the change at an onset that the caller has given."""
        buckets = self.timeline.buckets
        boundary = sum(bucket.end <= since for bucket in buckets)
        dips = find_dips(self.timeline_of(buckets[:boundary]), self.measure)
        usual = self._outside_dips(boundary, dips)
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
        steady = self.timeline_of(self._outside_dips(len(timeline), dips)) if dips else timeline
        boundary, verdict = _likeliest_fall(steady, measure)
        recovered = self._explain_dips(dips)
        if verdict.finding != "none":
            start = steady.buckets[boundary].start
            if dips:
                # The search left out all dips, but the figures after the onset must include them.
                later = [bucket for bucket in timeline.buckets if bucket.start >= start]
                steady = self.timeline_of(steady.buckets[:boundary] + later)
            fall = explain_at(steady, measure, boundary, _HALVES, verdict)
            return replace(fall, onset=start, searched=True, earlier=recovered)
        if recovered:
            return replace(recovered[-1], earlier=recovered[:-1])
        # Nothing fell. Report the two halves of the time, since the figures at the most suspect
        # boundary would show a fall that is only chance.
        halves = explain_at(timeline, measure, len(timeline) // 2, _HALVES, verdict)
        return replace(halves, searched=True)

    def _outside_dips(self, boundary: int, dips: Sequence[Dip]) -> list[Bucket]:
        """The buckets before a boundary that are in no dip."""
        low = {number for dip in dips for number in range(*dip)}
        return [self.timeline.buckets[number] for number in range(boundary) if number not in low]

    def _explain_dips(self, dips: Sequence[Dip]) -> tuple[Explanation, ...]:
        """Explain the latest dips, oldest first. Each must pass the same test as a lasting fall."""
        explained, buckets = [], self.timeline.buckets
        for dip in dips[-MAX_DIPS_LISTED:]:
            usual, low = self._outside_dips(dip.first, dips), buckets[dip.first : dip.end]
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
    """The boundary at which a fall most likely began, and the verdict there."""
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
    template_stats: WindowStats,
    segments: Mapping[str, Mapping[str, int]],
    crosses: Mapping[str, Sequence[str]] | None = None,
) -> Explanation:
    """Explain how `counts` differ from a reference.

    The reference comes in parts, in order of time, whose differences show how much the figure
    usually varies. The other arguments are as for `explain`.
    """
    buckets = [Bucket(n, n + 1, part) for n, part in enumerate([*reference, counts])]
    timeline = Timeline(
        buckets, Slices(segments, crosses or {}), template_stats, measure.metric.scored
    )
    boundary = sum(bucket.end <= len(reference) for bucket in timeline.buckets)
    return explain_at(timeline, measure, boundary, ("in the reference", "in the files"))
