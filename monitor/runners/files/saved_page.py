"""`report --format html`: the live page's views of counted files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monitor.core.caching import cached_property
from monitor.core.errors import InputError, quoted
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.metrics.goals import Goals
from monitor.output.page.findings import Findings, News
from monitor.output.page.headline import Focus
from monitor.output.page.page_data import MARGIN, PageData, Search, TimeSeries, points_for
from monitor.output.page.standalone import Heading, Lead
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timestamp_outliers import main_run
from monitor.queries.analysis.wording import plain
from monitor.queries.compare import compare_versions
from monitor.queries.comparison.blocks import VersionCounts
from monitor.queries.explain import FallSearch
from monitor.runners.files.buckets import BucketObserver, TimeBuckets
from monitor.runners.files.examples import WrongPairs
from monitor.runners.files.heading import heading_of
from monitor.runners.files.periods import periods
from monitor.runners.files.reading.checks import merged_values
from monitor.runners.files.reading.observers import NO_TIMESTAMPS, TimeRange
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.source import Source
from monitor.runners.files.reports import read_for_report

MAX_CLASSES = 20
# Findings take long to work out, so only the first few choices in the menu of classes have them.
_MAX_WITH_FINDINGS = 3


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

    def focuses(self) -> list[Focus]:
        """The default focus, the macro average, and then the weakest `MAX_CLASSES` classes."""
        figures, asked = self.report["per_class"], self.goals.for_class
        weakest = sorted(figures, key=lambda c: (not figures[c]["support"], figures[c]["f1"] or 0))
        first = self.focus_of(asked if asked in figures else None)
        return list(dict.fromkeys([first, None, *weakest[:MAX_CLASSES]]))

    def searches(self, measure: Measure) -> Iterator[Search]:
        if not self._timed:
            few = "most predictions have no timestamp"
            raise InputError(few if self._with_times.buckets else NO_TIMESTAMPS)
        yield Search(FallSearch.of(self.model, self.version, self._charted.buckets, measure))

    def compare_with(
        self, baseline: "SavedPage", metric: str | None, class_name: str | None
    ) -> dict[str, Any]:
        if not (self._timed and baseline._timed):
            raise InputError("without timestamps, run `evalmon compare`")
        both = baseline._charted, self._charted
        return compare_versions(self.model, both, metric, class_name, MARGIN, False).to_dict()

    @property
    def lifespan(self) -> tuple[float, float]:
        buckets = self._charted.buckets
        return (buckets[0].start, buckets[-1].end) if buckets else (0, 0)

    def data(self, findings: dict[Focus, Findings], wrong: WrongPairs | None) -> dict[str, Any]:
        """The page's JSON. `findings` has those of the model's versions, for some focuses."""
        result = self.to_dict(self.focuses())
        for focus in result["focuses"]:
            for metric, figure in focus["figures"].items():
                found = findings.get(focus["class"])
                figure["findings"] = found.of(self.version, metric) if found else _NO_FINDINGS
        examples = wrong and wrong.of(self.model, self.version)
        return result | {"examples": examples, "by_row": not self._timed}


_NO_FINDINGS = {
    "explanation": {
        "problem": "this file has the findings of only a few classes. For those of another, make "
        "the report with --for-class CLASS"
    }
}


def contents(
    source: Source,
    options: ReportOptions,
    goals: Goals,
    time_range: TimeRange | None = None,
    examples: int | None = None,
) -> tuple[Heading, list[dict[str, Any]]]:
    """The heading of the page, and its view of each version of each model, the worst first."""
    wrong_pairs = WrongPairs(examples) if examples else None
    observer = BucketObserver(0, scores=False, rows=True)
    options = replace(options, every_value=True)
    counts, models = read_for_report(source, options, time_range, wrong_pairs, False, [observer])
    pages, views, news = list[SavedPage](), list[dict[str, Any]](), list[tuple[str, News]]()
    for model in models:
        codes, versions = counts.engine.models[model.name].vocabulary.versions, {}
        for name in model.live_versions:
            key = model.name, codes.get(name, -1)
            buckets = observer.buckets[key], observer.by_row[key]
            versions[name] = SavedPage(model, name, goals, model.config.first_window, *buckets)
        # Where the news does not decide, the page opens on the version that predicted last.
        latest_first = sorted(
            versions.values(), key=lambda page: (-page.lifespan[1], -page.overall.pairs[0])
        )
        focuses = latest_first[0].focuses()[:_MAX_WITH_FINDINGS]
        findings = {focus: Findings(versions, focus) for focus in focuses}
        of_model = findings[focuses[0]].news([page.version for page in latest_first])
        news += [(model.name, item) for item in of_model]
        pages += latest_first
        views += [page.data(findings, wrong_pairs) for page in latest_first]
    news.sort(key=lambda entry: entry[1].rank)
    bad = [(model, item.version) for model, item in news if item.kind not in ("unknown", "calm")]
    views.sort(
        key=lambda view: _place_in(bad, (view["report"]["model"], view["report"]["version"]))
    )
    leads = [
        Lead(item.kind, f"Model {plain(model)}. " * (len(models) > 1) + item.summary)
        for model, item in news
    ]
    heading = _heading(source, options, pages, time_range)
    return replace(heading, subject="Report", leads=leads), views


def _place_in(ranking: Sequence[object], entry: object) -> int:
    return ranking.index(entry) if entry in ranking else len(ranking)


def _heading(
    source: Source, options: ReportOptions, pages: Sequence[SavedPage], time_range: TimeRange | None
) -> Heading:
    provenance = source.provenance
    provenance.models = list(dict.fromkeys(page.model.name for page in pages))
    provenance.versions = sorted({page.version for page in pages})
    provenance.period = min(p.by_time.first for p in pages), max(p.by_time.last for p in pages)
    provenance.basis = f"{sum(page.report['pairs'] for page in pages):,} pairs"
    warnings = [
        f"{_name(page)}: {warning}" if len(pages) > 1 else warning
        for page in pages
        for warning in page.warnings()
    ]
    return heading_of(source, options, warnings, {"predictions made": time_range})


def _name(page: SavedPage) -> str:
    return f"Model {quoted(page.model.name)}, version {quoted(page.version)}"
