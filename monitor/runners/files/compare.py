"""`compare` on files, where two versions can be paired case by case."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.core.errors import InputError, NotFoundError
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts.rekey import resliced, without_scores
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.timeline import Bucket
from monitor.queries.analysis.wording import plain
from monitor.queries.compare import NO_VERSION_OPTION, about_version, check_question
from monitor.queries.comparison import compare as analysis
from monitor.queries.comparison.blocks import MIN_BLOCKS, VersionCounts, with_same_classes
from monitor.queries.comparison.comparison import Comparison
from monitor.queries.comparison.joint_comparison import JointComparison
from monitor.runners.files import columns
from monitor.runners.files.cases import CaseObserver, Cases
from monitor.runners.files.reading.observers import TimeRange
from monitor.runners.files.reading.options import ReportOptions
from monitor.runners.files.reading.read import read
from monitor.runners.files.reading.recognition.apply import recognised
from monitor.runners.files.reading.source import Source
from monitor.runners.files.recode import SharedCodes
from monitor.runners.files.same_cases import doubt_about_gaps, on_same_cases
from monitor.runners.files.versions import FileVersion

# Each version's time is cut into this many buckets, which the analysis joins into blocks.
_BUCKETS = 100


def compare(
    source: Source,
    options: ReportOptions,
    names: tuple[str, str],
    metric: str | None = None,
    class_name: str | None = None,
    margin: float = 0,
    time_range: TimeRange | None = None,
) -> JointComparison:
    """Compare a baseline with a candidate. `names` has the two, as versions or as columns."""
    check_question(*names, metric, class_name, margin)
    tables = source.first_tables(options.base)
    if columns.are_columns(tables, names):
        both = columns.read_columns(source, tables, options, names, time_range)
    elif options.version is not None:
        raise InputError(NO_VERSION_OPTION)
    else:
        if any(columns.are_columns(tables, [name]) for name in names):  # the other is misspelt
            columns.require_versions(tables, names, options)
        needs = ["version", "id", *["timestamp"] * bool(time_range)]
        source, options = recognised(source, options, needs)
        columns.require_versions(tables, names, options)
        cases = CaseObserver(by_id=True)
        try:
            reading = read(source, options, [cases], time_range)
            both = [cases.of(name, FileVersion.of(reading, name)) for name in names]
        except NotFoundError as error:
            raise InputError(f"{error}. To compare columns, both names must be columns") from None
    counts = (f"{cases.count:,} cases of {plain(cases.name)}" for cases in both)
    source.provenance.basis = " and ".join(counts)
    return _compare_cases(both, metric, class_name, margin)


def _compare_cases(
    both: Sequence[Cases], metric: str | None, class_name: str | None, margin: float
) -> JointComparison:
    """Compare the baseline and the candidate, on the cases that they share if they share some."""
    codes = SharedCodes(*(cases.version for cases in both))
    templates = with_same_classes([cases.version.template for cases in both])
    class_name = both[0].version.class_named(class_name)
    measures = analysis.measures_for(metric, templates[0].classes, class_name)
    both = [_in_shared_slices(cases, codes) for cases in both]
    paired = on_same_cases(both, [stats.classes for stats in templates])
    compared = paired or both
    edges = _edges(compared)
    baseline, candidate = (
        _counts(cases, stats, edges, measures, codes)
        for cases, stats in zip(compared, templates, strict=True)
    )
    if paired:
        baseline = _with_gaps_in_doubt(baseline, both[0], both[1])
        candidate = _with_gaps_in_doubt(candidate, both[1], both[0])
    timed = edges is not None
    figures = analysis.compare_together(
        baseline, candidate, measures, codes.slices, margin=margin, timed=timed
    ).figures
    _require_defined(figures[0])
    more = list(_warnings(both, compared, timed))
    return JointComparison([replace(each, warnings=each.warnings + more) for each in figures])


def _counts(
    cases: Cases,
    template: WindowStats,
    edges: NDArray[np.float64] | None,
    measures: Sequence[Measure],
    codes: SharedCodes,
) -> VersionCounts:
    """A version's side of the comparison, corrected for delay and for review sampling."""
    counts = VersionCounts(cases.name, _buckets(cases, edges, measures[0].metric.scored), template)
    if not cases.version.model.corrections(cases.version.name).is_stratified:
        return cases.version.evened(counts.buckets, measures).in_place_of(counts)
    # The review rates are known by the slice codes of the version's reading.
    shared = codes.slice_codes(cases.version)
    version_codes = np.full(shared.max() + 1, -1)
    version_codes[shared[shared >= 0]] = np.flatnonzero(shared >= 0)
    found = cases.version.evened(_resliced(counts.buckets, version_codes), measures)
    return found._replace(buckets=_resliced(found.buckets, shared)).in_place_of(counts)


def _resliced(buckets: Sequence[Bucket], codes: NDArray[np.int64]) -> list[Bucket]:
    return [bucket._replace(counts=resliced(bucket.counts, codes)) for bucket in buckets]


def _in_shared_slices(cases: Cases, codes: SharedCodes) -> Cases:
    slices = codes.slice_codes(cases.version).clip(min=0)[cases.changes.slices]
    return replace(cases, changes=replace(cases.changes, slices=slices))


def _require_defined(comparison: Comparison) -> None:
    """Refuse a figure that is undefined for a version. In a file, no more cases will come."""
    metric, overall = comparison.measure.metric, comparison.overall
    for name, value in zip(comparison.names, (overall.baseline, overall.candidate), strict=True):
        if value is None and not comparison.withheld:
            lack = "scores and outcomes of both kinds" if metric.scored else "cases for it"
            raise InputError(f"{metric.key} is undefined for {plain(name)}: it has no {lack}")


def _with_gaps_in_doubt(counts: VersionCounts, version: Cases, other: Cases) -> VersionCounts:
    """The same counts, whose doubt about blank predictions covers just the compared cases."""
    source = Contents(tuple(bucket.counts for bucket in counts.buckets))
    gaps = doubt_about_gaps(version, other, replace(counts.template_stats, source=source))
    doubts = [doubt for doubt in counts.template_stats.doubts if doubt.code != "unanswered"]
    return replace(
        counts,
        template_stats=replace(counts.template_stats, doubts=(*doubts, *filter(None, [gaps]))),
    )


def _edges(both: Sequence[Cases]) -> NDArray[np.float64] | None:
    """The buckets' starts and the last one's end. None if there are too few times to go by."""
    shares = np.linspace(0, 1, _BUCKETS + 1)
    quantiles = [
        np.unique(np.quantile(cases.changes.time, shares, method="lower")) for cases in both
    ]
    if any(len(starts) < MIN_BLOCKS or np.isnan(starts).any() for starts in quantiles):
        return None
    starts = np.union1d(*quantiles)
    return np.append(starts, starts[-1] + 1)


def _buckets(cases: Cases, edges: NDArray[np.float64] | None, scores: bool) -> list[Bucket]:
    """A version's counts between the edges or, with no edges, dealt out by each case's key."""
    if edges is None:
        edges, numbers = np.arange(_BUCKETS + 1.0), (cases.keys % _BUCKETS).astype(np.intp)
    else:
        numbers = edges.searchsorted(cases.changes.time, "right") - 1
    return [
        Bucket(edges[n], edges[n + 1], changes.delta if scores else without_scores(changes.delta))
        for n, changes in cases.changes.grouped(numbers)
    ]


def _warnings(
    both: Sequence[Cases], compared: Sequence[Cases], timed: bool
) -> Iterator[dict[str, str]]:
    for whole, cases in zip(both, compared, strict=True):
        if (lost := whole.count - cases.count) > 0:
            message = (
                f"only cases that both answered are compared, which leaves out {lost:,} of "
                f"the {whole.count:,} of {plain(cases.name)}"
            )
            yield {"code": "rows_left_out", "message": message}
        yield from about_version(cases.name, cases.version.warnings())
    times = [cases.changes.time for cases in compared]
    if not timed and max(map(np.min, times)) > min(map(np.max, times)):
        message = "one ran after the other: the difference may be the period's"
        yield {"code": "different_periods", "message": message}
