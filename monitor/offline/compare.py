"""`compare` on counted files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monitor.analysis import compare as analysis
from monitor.analysis.blocks import MIN_BLOCKS, VersionCounts, with_same_classes
from monitor.analysis.comparison import Comparison
from monitor.analysis.joint_comparison import JointComparison
from monitor.analysis.timeline import Bucket
from monitor.analysis.wording import plain
from monitor.counts.changes import Changes
from monitor.counts.rekey import without_scores
from monitor.errors import InputError
from monitor.offline.ids import id_series
from monitor.offline.observers import Observer, Rereading
from monitor.offline.recode import SharedCodes
from monitor.offline.versions import FileVersion

Keys = NDArray[np.uint64]
# Each version's time is cut into this many buckets, which the analysis joins into blocks.
_BUCKETS = 100
# With a smaller part of its cases in common, a version is taken to have had traffic of its own.
_MIN_SHARED = 0.1


@dataclass(frozen=True)
class Cases:
    """One version's changes. Those of one case have the same key in any version."""

    name: str
    version: FileVersion
    changes: Changes
    keys: Keys

    def take(self, wanted: NDArray[np.bool_]) -> "Cases":
        """Some of the changes."""
        return replace(self, changes=self.changes.take(wanted), keys=self.keys[wanted])

    @property
    def count(self) -> int:
        """The predictions."""
        return int(self.changes.sign.sum())


class CaseObserver(Observer):
    """Keeps every change. A case is known by its row's number or, `by_id`, by its id if any."""

    def __init__(self, by_id: bool) -> None:
        self._by_id = by_id

    def start(self, now: float) -> None:
        super().start(now)
        self._changes: defaultdict[str, list[Changes]] = defaultdict(list)
        self._ids: defaultdict[str, list[Keys]] = defaultdict(list)

    def apply(self, model: str, changes: Changes) -> Changes:
        self._changes[model].append(changes)
        return changes

    def finish(self, reread: Rereading) -> None:
        for _, validated in reread() if self._by_id else ():
            for part in validated.parts:
                ids = id_series(part.batch)
                self._ids[part.model].append(ids.hash().to_numpy() * ids.is_not_null().to_numpy())

    def of(self, name: str, version: FileVersion) -> Cases:
        """A version's cases, whose times are NaN if most have none."""
        parts = self._changes[version.model.name]
        own = Changes.concatenate([part.take(part.version == version.code) for part in parts])
        # A model numbers its rows from 0, in steps of two.
        rows = own.sequence // 2
        keys = pl.Series(rows).hash().to_numpy()
        if self._by_id:
            ids = np.concatenate(self._ids[version.model.name])[rows]
            keys = np.where(ids > 0, ids, keys)
        timed = own.time < self.now
        times = np.where(timed, own.time, np.nan)
        if 2 * timed.sum() > len(
            timed
        ):  # a few rows with no time must not cost the rest their blocks
            times[~timed] = times[timed][keys[~timed] % np.uint64(timed.sum())]
        return Cases(name, version, replace(own, time=times), keys)


def compare(
    both: Sequence[Cases], metric: str | None, class_name: str | None, margin: float
) -> JointComparison:
    """Compare the baseline and the candidate, on the cases that they share if they share some."""
    codes = SharedCodes(*(cases.version for cases in both))
    templates = with_same_classes([cases.version.like for cases in both])
    class_name = both[0].version.class_named(class_name)
    measures = analysis.measures_for(metric, templates[0].classes, class_name)
    compared = _in_common(*both) or both
    edges = _edges(compared)
    baseline, candidate = (
        VersionCounts(cases.name, _buckets(cases, edges, codes, measures[0].metric.scored), stats)
        for cases, stats in zip(compared, templates, strict=True)
    )
    timed = edges is not None
    figures = analysis.compare_together(
        baseline, candidate, measures, codes.slices, margin=margin, timed=timed
    ).figures
    _require_defined(figures[0])
    more = [{"code": code, "message": text} for code, text in _warnings(both, compared, timed)]
    return JointComparison([replace(each, warnings=each.warnings + more) for each in figures])


def _require_defined(comparison: Comparison) -> None:
    """Refuse a figure that a version has no cases for: no more of the file is going to come."""
    metric, overall = comparison.measure.metric, comparison.overall
    for name, value in zip(comparison.names, (overall.baseline, overall.candidate), strict=True):
        if value is None and not comparison.withheld:
            lack = "scores and outcomes of both kinds" if metric.scored else "cases for it"
            raise InputError(f"{metric.key} is undefined for {plain(name)}: it has no {lack}")


def _in_common(baseline: Cases, candidate: Cases) -> Sequence[Cases] | None:
    first = baseline.take(np.isin(baseline.keys, candidate.keys))
    if first.count < max(1, _MIN_SHARED * min(baseline.count, candidate.count)):
        return None
    # A candidate may have scored the cases long afterwards, so the baseline's times stand.
    second, order = candidate.take(np.isin(candidate.keys, baseline.keys)), first.keys.argsort()
    times = first.changes.time[order[first.keys[order].searchsorted(second.keys)]]
    return first, replace(second, changes=replace(second.changes, time=times))


def _edges(both: Sequence[Cases]) -> NDArray[np.float64] | None:
    """The buckets' starts and the last one's end. None if there are too few times to go by."""
    shares = np.linspace(0, 1, _BUCKETS + 1)
    own = [np.unique(np.quantile(o.changes.time, shares, method="lower")) for o in both]
    if any(len(starts) < MIN_BLOCKS or np.isnan(starts).any() for starts in own):
        return None
    starts = np.union1d(*own)
    return np.append(starts, starts[-1] + 1)


def _buckets(
    cases: Cases, edges: NDArray[np.float64] | None, codes: SharedCodes, scores: bool
) -> list[Bucket]:
    if edges is None:
        edges, numbers = np.arange(_BUCKETS + 1.0), (cases.keys % _BUCKETS).astype(np.intp)
    else:
        numbers = edges.searchsorted(cases.changes.time, "right") - 1
    counts = {number: own.delta for number, own in cases.changes.grouped(numbers)}
    recoded = zip(
        counts,
        codes.in_shared_slices(
            cases.version, [own if scores else without_scores(own) for own in counts.values()]
        ),
        strict=True,
    )
    return [Bucket(edges[number], edges[number + 1], own) for number, own in recoded]


def _warnings(
    both: Sequence[Cases], compared: Sequence[Cases], timed: bool
) -> Iterator[tuple[str, str]]:
    for whole, own in zip(both, compared, strict=True):
        if lost := whole.count - own.count:
            yield (
                "rows_left_out",
                (
                    f"only cases that both predicted are compared, which leaves out {lost:,} of "
                    f"the {whole.count:,} of {plain(own.name)}"
                ),
            )
        for warning in own.version.warnings():
            yield warning["code"], f"{plain(own.name)}: {warning['message']}"
    times = [own.changes.time for own in compared]
    if not timed and max(map(np.min, times)) > min(map(np.max, times)):
        yield "different_periods", "one ran after the other: the difference may be the period's"
