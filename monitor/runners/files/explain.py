"""`explain` on counted files."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from monitor.core.errors import InputError
from monitor.counting.counts import cells
from monitor.events.vocabulary import FIRST_CLASS, OVERALL
from monitor.queries.analysis import explain as analysis
from monitor.queries.analysis.change import explain_withheld
from monitor.queries.analysis.explanation import Explanation
from monitor.queries.analysis.measure import judgeable
from monitor.queries.analysis.trend import Trend, trend
from monitor.queries.explain import FallSearch
from monitor.queries.snapshot import ModelSnapshot
from monitor.runners.files.buckets import BucketObserver, TimeBuckets
from monitor.runners.files.reading.checks import merged_values
from monitor.runners.files.reading.observers import NO_TIMESTAMPS, left_out
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.provenance import UNTIMED
from monitor.runners.files.reading.read import read
from monitor.runners.files.reading.recognition.apply import recognised
from monitor.runners.files.reading.source import Source
from monitor.runners.files.recode import SharedCodes
from monitor.runners.files.versions import FileVersion


class Explained(NamedTuple):
    """What `explain` found in files."""

    result: dict[str, Any]
    """The explanation as JSON, with the warnings about the files' figures."""
    trend: Trend | None
    """The figure over time, if that was asked for and is known."""


class _TimedVersion(NamedTuple):
    """A version with its counts by time."""

    version: FileVersion
    buckets: TimeBuckets


def explain(
    source: Source,
    options: ReportOptions,
    metric: str,
    class_name: str | None = None,
    since: float | None = None,
    reference: Source | None = None,
    with_trend: bool = False,
) -> Explained:
    """Say when a figure got worse, unless `since` says when, and in which slice.

    With a `reference`, the source is compared with that, and not with its own earlier rows.
    """
    scores = judgeable(metric, class_name is not None).scored
    options = replace(options, every_cross=True)

    def read_version(rows: Source) -> _TimedVersion:
        observer = BucketObserver(since or 0, scores)
        needs = [] if reference else ["timestamp"]
        reading = read(*recognised(rows, options, needs), [observer])
        # A reference may well be of the version before, so its only version is taken.
        only_one = rows is reference and len(reading.models[0].live_versions) == 1
        version = FileVersion.of(reading, None if only_one else options.version)
        rows.provenance.versions = [version.name]
        rows.provenance.basis = f"{version.stats.counted.pairs[0]:,.0f} pairs"
        return _TimedVersion(version, observer.buckets[version.model.name, version.code])

    version, buckets = current = read_version(source)
    warnings, figure_over_time = version.warnings(), None
    if reference:
        explanation = _against(read_version(reference), current, metric, class_name)
    else:
        if not (timed := buckets.timed()):
            raise InputError(
                f"{NO_TIMESTAMPS}, or compare with an earlier file by --reference FILE"
            )
        measure = version.measure(metric, class_name, version.template.classes)
        search = FallSearch.of(version.model, version.name, timed, measure)
        explanation = analysis.explain(*search, since)
        if not explanation.withheld:
            explanation = explanation if since is None else replace(explanation, onset=since)
            figure_over_time = trend(explanation, *search) if with_trend else None
        untimed = buckets.untimed.compact().plane(cells.PREDICTIONS, OVERALL, OVERALL)
        if count := int(untimed.count.sum()):
            warnings.append({"code": "rows_left_out", "message": left_out(count)})
            source.provenance.leave_out(count, UNTIMED, left_out(count))
            unused = untimed.count[untimed.actual >= FIRST_CLASS].sum()
            pairs = version.stats.counted.pairs[0] - unused
            source.provenance.basis = f"{pairs:,.0f} pairs"
    warnings += [{"code": "not_searched", "message": text} for text in _not_searched(version.model)]
    warnings += [warning for warning in explanation.warnings if warning not in warnings]
    return Explained(explanation.to_dict() | {"warnings": warnings}, figure_over_time)


def _not_searched(model: ModelSnapshot) -> Iterator[str]:
    """A sentence for each place in which the search could not look."""
    config = model.config
    single = [name for name in config.segments if name not in config.crosses]
    if not config.segments:
        yield "there are no segments to search: give --segment COLUMN to see where a fall is"
    if (possible := len(single) * (len(single) - 1) // 2) > len(config.crosses):
        yield (
            f"only {len(config.crosses)} of the {possible} pairs of segments were searched: "
            "give fewer segments, or choose pairs with --cross"
        )
    yield from merged_values(model, "searched")


def _against(
    reference: _TimedVersion, current: _TimedVersion, metric: str, class_name: str | None
) -> Explanation:
    """Explain how the current rows differ from the reference, whatever their times."""
    for version in (current.version, reference.version):
        # Either one may withhold the figure. A class that one of them lacks is dealt with below.
        with suppress(InputError):
            measure = version.measure(metric, class_name, version.template.classes)
            if withheld := explain_withheld(measure, version.stats):
                return withheld
    codes = SharedCodes(current.version, reference.version)
    measure = current.version.measure(metric, class_name, codes.template.classes)
    both = reference, current
    sides = [version.evened(buckets.with_untimed(), [measure]) for version, buckets in both]
    # One template reads both sides, so if either has weights then the other needs them too.
    if any(side.is_weighted for side in sides):
        sides = [
            version.evened(buckets.with_untimed(), [measure], True) for version, buckets in both
        ]
    earlier, later = (
        codes.recoded(version, [bucket.counts for bucket in side.buckets])
        for (version, _), side in zip(both, sides, strict=True)
    )
    template = replace(sides[1].template_stats, classes=codes.template.classes)
    crosses = current.version.model.config.crosses
    return analysis.explain_against(
        earlier, cells.total(later), measure, template, codes.slices, crosses
    )
