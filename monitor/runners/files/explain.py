"""`explain` on counted files."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from monitor.core.errors import InputError, quoted
from monitor.counting.counts import cells
from monitor.events.vocabulary import OTHER, OVERALL
from monitor.queries.analysis import explain as analysis
from monitor.queries.analysis.change import explain_withheld
from monitor.queries.analysis.explanation import Explanation
from monitor.queries.analysis.trend import Trend, trend
from monitor.runners.files.buckets import TimeBuckets
from monitor.runners.files.reading.observers import NO_TIMESTAMPS, left_out
from monitor.runners.files.recode import SharedCodes
from monitor.runners.files.versions import FileVersion


@dataclass(frozen=True)
class TimedVersion:
    """A version with its counts by time."""

    version: FileVersion
    buckets: TimeBuckets

    def warnings(self, by_time: bool) -> list[dict[str, str]]:
        """The warnings of a report on the files, and where the search could not look."""
        found = self.version.warnings()
        untimed = self.buckets.untimed.compact().plane(cells.PREDICTIONS, OVERALL, OVERALL)
        if by_time and (count := int(untimed.count.sum())):
            found.append({"code": "rows_left_out", "message": left_out(count)})
        return found + [{"code": "not_searched", "message": own} for own in self._not_searched()]

    def _not_searched(self) -> Iterator[str]:
        config = self.version.model.config
        single = [name for name in config.segments if name not in config.crosses]
        if not config.segments:
            yield "there are no segments to search: give --segment COLUMN to see where a fall is"
        if (possible := len(single) * (len(single) - 1) // 2) > len(config.crosses):
            yield (
                f"only {len(config.crosses)} of the {possible} pairs of segments were searched: "
                "give fewer segments, or choose pairs with --cross"
            )
        for segment, codes in self.version.model.slices.items():
            if OTHER in codes:
                yield (
                    f"{quoted(segment)} has over {len(codes) - 1:,} values, and the rest are "
                    f"searched together as {OTHER}: for a number, give --bins"
                )


def over_time(
    files: TimedVersion, metric: str, class_name: str | None, since: float | None, chart: bool
) -> tuple[Explanation, Trend | None]:
    """Explain a change within the files. With `chart`, also give the figure's course."""
    if not (buckets := files.buckets.timed()):
        raise InputError(f"{NO_TIMESTAMPS}, or compare with an earlier file by --reference FILE")
    model, like = files.version.model, files.version.like
    measure = files.version.measure(metric, class_name, like.classes)
    buckets, like, _ = files.version.evened(buckets, [measure])
    question = (measure, like, model.slices, model.config.crosses)
    found = analysis.explain(buckets, *question, since=since)
    found = found if since is None or found.withheld else replace(found, onset=since)
    return found, trend(found, buckets, *question) if chart and not found.withheld else None


def against(
    reference: TimedVersion, files: TimedVersion, metric: str, class_name: str | None
) -> Explanation:
    """Explain how the files differ from the reference, whatever their times."""
    for version in (files.version, reference.version):
        # Each has its own doubts. A class that one of them lacks is dealt with below.
        with suppress(InputError):
            measure = version.measure(metric, class_name, version.like.classes)
            if withheld := explain_withheld(measure, version.stats):
                return withheld
    codes = SharedCodes(files.version, reference.version)
    measure = files.version.measure(metric, class_name, codes.like.classes)
    both = reference, files
    sides = [own.version.evened(own.buckets.with_untimed(), [measure]) for own in both]
    if any(side.is_weighted for side in sides):  # one template reads both
        sides = [own.version.evened(own.buckets.with_untimed(), [measure], True) for own in both]
    earlier, later = (
        codes.recoded(own.version, [bucket.counts for bucket in side.buckets])
        for own, side in zip(both, sides, strict=True)
    )
    like = replace(sides[1].like, classes=codes.like.classes)
    question = (measure, like, codes.slices, files.version.model.config.crosses)
    return analysis.explain_against(earlier, cells.total(later), *question)
