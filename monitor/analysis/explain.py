"""Say when a figure got worse, and where."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from monitor.analysis import confusions, finding, onset
from monitor.analysis.contrast import MIN_CASES, Falls, falls
from monitor.analysis.explanation import Explanation, SliceChange
from monitor.analysis.measure import Figures, Measure
from monitor.analysis.slices import Slices
from monitor.analysis.timeline import Bucket, Timeline
from monitor.counts.cells import Counts
from monitor.errors import InputError
from monitor.events.values import iso
from monitor.metrics.json_numbers import defined
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.window_stats import WindowStats

MAX_SLICES_LISTED = 10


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
    Too few cases to compare are an `InputError`.

    >>> from monitor.counts import cells
    >>> from monitor.counts.windows import Contents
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
    timeline = Timeline(buckets, Slices(segments, crosses or {}), like, measure.metric.scored)
    if since is not None:
        boundary = sum(bucket.end <= since for bucket in timeline.buckets)
        found = _explain_at(timeline, measure, boundary, (f"before {iso(since)}", "from then on"))
        return replace(found, onset=timeline.buckets[boundary].start)
    if len(timeline) < 2:
        raise InputError("the predictions span too short a time to look for an onset")
    boundaries, tried = onset.search(timeline, measure)
    verdicts = {b: finding.judge(timeline, measure, b, tried) for b in boundaries}
    boundary = max(verdicts, key=lambda b: verdicts[b].strength)
    verdict = verdicts[boundary]
    start: float | None = timeline.buckets[boundary].start
    if verdict.finding == "none":
        # The figures at the most suspect boundary would show a fall that chance made.
        boundary, start = len(timeline) // 2, None
    sides = ("in the first half of the time", "in the second")
    found = _explain_at(timeline, measure, boundary, sides, verdict)
    return replace(found, onset=start, searched=True)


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
    return _explain_at(timeline, measure, boundary, ("in the reference", "in the files"))


def _explain_at(
    timeline: Timeline,
    measure: Measure,
    boundary: int,
    sides: tuple[str, str],
    judged: finding.Verdict | None = None,
) -> Explanation:
    slices, stats = timeline.slices, timeline.split(boundary)
    before, after = map(measure.of, stats)
    cases = [int(span.cases[0]) if span.trials[0] else 0 for span in (before, after)]
    if min(cases) < MIN_CASES:
        raise InputError(
            f"{measure.metric.key} rests on {cases[0]:,} cases {sides[0]} and {cases[1]:,} "
            f"{sides[1]}: at least {MIN_CASES} are needed on each side"
            + (", with scores" if measure.metric.scored else "")
        )
    verdict, named, _ = judged or finding.judge(timeline, measure, boundary, tried=1)
    found, grown = falls(before, after, slices), None
    if len(stats[0].classes.names) > 2:
        row = named if named and verdict == "slice" and not found.new[named] else 0
        earlier, later = (replace(span, slices=(row,)) for span in stats)
        grown = () if verdict == "none" else confusions.grown(earlier, later, measure)
    extra = _extra_errors(before, after, found)
    return Explanation(
        metric=measure.metric.key,
        class_name=measure.class_name,
        before=defined(before.value[0]),
        after=defined(after.value[0]),
        onset=None,
        searched=False,
        finding=verdict,
        slices=_listed(before, after, found, extra, slices, named),
        confusions=grown,
        extra_errors=round(extra[0]),
        error_name=measure.errors.noun,
    )


def _extra_errors(before: Figures, after: Figures, found: Falls) -> Floats:
    rate = ratio(before.errors, before.size)
    extra = after.errors - np.where(found.new, rate[0], rate) * after.size
    return np.nan_to_num(extra) * (after.size > 0)


def _listed(
    before: Figures, after: Figures, found: Falls, extra: Floats, slices: Slices, named: int | None
) -> tuple[SliceChange, ...]:
    ranked = np.argsort(-extra, kind="stable")
    rows = [row for row in ranked[found.testable[ranked]].tolist() if row not in (0, named)]
    shares = finding.shares(before, slices), finding.shares(after, slices)
    return tuple(
        SliceChange(
            *slices.names[row],
            before=defined(before.value[row]),
            after=defined(after.value[row]),
            cases=int(after.cases[row]),
            extra_errors=round(extra[row]),
            share_before=float(shares[0][row]),
            share_after=float(shares[1][row]),
            new=bool(found.new[row]),
        )
        for row in (rows if named is None else [named, *rows])[:MAX_SLICES_LISTED]
    )
