"""`report --format html`: the live page's views of counted files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from monitor.core.caching import cached_property
from monitor.core.errors import InputError, quoted
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.metrics.goals import Goals
from monitor.output.page import findings
from monitor.output.page.headline import Focus
from monitor.output.page.page_data import PageData, TimeSeries, points_for
from monitor.output.page.standalone import Heading, period
from monitor.queries.analysis.timeline import Bucket
from monitor.queries.analysis.timestamp_outliers import main_run
from monitor.queries.compare import compare_versions
from monitor.queries.comparison.blocks import VersionCounts
from monitor.runners.files.buckets import BucketObserver, TimeBuckets
from monitor.runners.files.examples import WrongPairs
from monitor.runners.files.periods import periods
from monitor.runners.files.reading.checks import merged_values
from monitor.runners.files.reading.observers import NO_TIMESTAMPS, TimeRange
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.source import Source
from monitor.runners.files.reports import read_for_report

MAX_CLASSES = 20


@dataclass(frozen=True)
class SavedPage(PageData):
    """One version in the files. Its charts go by row if most predictions have no timestamp."""

    by_time: TimeBuckets
    by_row: TimeBuckets

    @cached_property
    def report(self) -> dict[str, Any]:
        return self.model.report(None, self.version)

    def _counts_in(self, buckets: TimeBuckets) -> VersionCounts:
        return VersionCounts(self.version, buckets.timed(), self.model.empty_stats(self.version))

    @cached_property
    def _with_times(self) -> VersionCounts:
        return self._counts_in(self.by_time)

    @cached_property
    def _without_times(self) -> VersionCounts:
        return self._counts_in(self.by_row)

    @cached_property
    def _timed(self) -> bool:
        """Whether the charts go by time, and not by row."""
        return bool(self._with_times.predictions.sum() >= self._without_times.predictions.sum())

    @cached_property
    def _charted(self) -> VersionCounts:
        """The buckets in the charts, which leave out timestamps far from all the others."""
        if not self._timed:
            return self._without_times
        counts = self._with_times
        return replace(counts, buckets=counts.buckets[main_run(counts.starts, counts.predictions)])

    def time_series(self, scores: bool) -> TimeSeries | None:
        if not self._charted.buckets:
            return None
        found = periods(self._charted.buckets, points_for(self.report["pairs"]))
        counts = cells.side_by_side([bucket.counts for bucket in found])
        starts, ends = np.array([(bucket.start, bucket.end) for bucket in found], float).T
        contents = Contents((counts,), row_edges=[*starts, ends[-1]] if self._timed else ())
        stats = self.model.stats_of(contents, self.version, range(len(found)))
        return TimeSeries(starts, ends, stats, "time" if self._timed else "row")

    def warnings(self) -> Iterator[str]:
        """The report's warnings, and what the charts and the ranking of segments leave out."""
        yield from (warning["message"] for warning in self.report["warnings"])
        timed, untimed = (
            int(counts.predictions.sum()) for counts in (self._with_times, self._without_times)
        )
        outliers = timed - int(self._charted.predictions.sum()) if self._timed else 0
        left_out = {
            "with no timestamp": untimed * self._timed,
            "with a timestamp, since most have none": timed * (not self._timed),
            "with a timestamp far from all the others": outliers,
        }
        for reason, count in left_out.items():
            if count:
                what = f"{count:,} prediction{'s' * (count != 1)} {reason}"
                yield f"The charts over time leave out {what}. The figures have them."
        yield from merged_values(self.model, "ranked")

    def data(self, versions: Sequence["SavedPage"], wrong: WrongPairs | None) -> dict[str, Any]:
        """The page's JSON. Only the first focus has findings, which compare it with `versions`."""
        result = self.to_dict(focuses := self._focuses())
        others = {page.version: page for page in versions if page is not self}
        against = cache(partial(self._compare, focuses[0], others))
        for name, figure in result["focuses"][0]["figures"].items():
            measure = self.measure(name, focuses[0])
            ask = self._in_time, against, list(others)
            figure["findings"] = findings.findings(self.model, self.version, measure, *ask)
        examples = wrong and wrong.of(self.model, self.version)
        return result | {"examples": examples, "by_row": not self._timed}

    def _focuses(self) -> list[Focus]:
        """The default focus, the macro average, and then the weakest `MAX_CLASSES` classes."""
        figures, asked = self.report["per_class"], self.goals.for_class
        weakest = sorted(figures, key=lambda c: (not figures[c]["support"], figures[c]["f1"] or 0))
        first = self.focus_of(asked if asked in figures else None)
        return list(dict.fromkeys([first, None, *weakest[:MAX_CLASSES]]))

    def _in_time(self) -> Sequence[Bucket]:
        """The buckets in which to search for a fall."""
        if not self._timed:
            few = "most predictions have no timestamp"
            raise InputError(few if self._with_times.buckets else NO_TIMESTAMPS)
        return self._charted.buckets

    def _compare(
        self, focus: Focus, others: dict[str, "SavedPage"], baseline: str
    ) -> dict[str, Any]:
        if not (self._timed and others[baseline]._timed):
            raise InputError("without timestamps, run `evalmon compare`")
        both = others[baseline]._charted, self._charted
        margin = findings.MARGIN
        return compare_versions(self.model, both, None, focus, margin, anytime=False).to_dict()


def contents(
    source: Source,
    options: ReportOptions,
    goals: Goals,
    time_range: TimeRange | None = None,
    examples: int | None = None,
) -> tuple[Heading, list[dict[str, Any]]]:
    """The heading of the page, and its view of each version of each model."""
    wrong_pairs = WrongPairs(examples) if examples else None
    observer = BucketObserver(0, scores=False, rows=True)
    options = replace(options, every_value=True)
    counts, models = read_for_report(source, options, time_range, wrong_pairs, False, [observer])
    pages, views = list[SavedPage](), list[dict[str, Any]]()
    for model in models:
        codes, versions = counts.engine.models[model.name].vocabulary.versions, []
        for name in model.live_versions:
            key = model.name, codes.get(name, -1)
            buckets = observer.buckets[key], observer.by_row[key]
            versions.append(SavedPage(model, name, goals, model.config.first_window, *buckets))
        pages += versions
        views += [page.data(versions, wrong_pairs) for page in versions]
    first, last = min(p.by_time.first for p in pages), max(p.by_time.last for p in pages)
    facts = period(first, last) | {
        "Rows": f"{counts.rejections.rows:,}",
        "Rows left out": f"{counts.rejections.total:,}",
    }
    warnings = [
        f"{_name(page)}: {warning}" if len(pages) > 1 else warning
        for page in pages
        for warning in page.warnings()
    ]
    title = f"{source.name}, {time_range}" if time_range else source.name
    return Heading("Report", title, facts, source.warnings + warnings), views


def _name(page: SavedPage) -> str:
    return f"Model {quoted(page.model.name)}, version {quoted(page.version)}"
