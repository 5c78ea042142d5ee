"""Say whether one version of a model is better than another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.analysis import comparability, jackknife
from monitor.analysis.blocks import Both, VersionCounts, in_blocks, in_shared_time
from monitor.analysis.comparison import Comparison, SliceComparison, Withheld
from monitor.analysis.joint_comparison import JointComparison
from monitor.analysis.measure import Measure
from monitor.caching import cached_property
from monitor.counts.cells import Counts
from monitor.counts.windows import Contents
from monitor.errors import InputError, quoted
from monitor.events.vocabulary import OVERALL
from monitor.metrics import withholding
from monitor.metrics.json_numbers import defined
from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import Classes, WindowStats

ALPHA = 0.05
# More blocks give a surer error, and fewer allow for longer runs of errors. The anytime boundary is
# far out in the tail, where an unsure error costs more.
FIXED_BLOCKS, ANYTIME_BLOCKS = 20, 50


def compare(
    baseline: VersionCounts,
    candidate: VersionCounts,
    measure: Measure,
    segments: Mapping[str, Mapping[str, int]] | None = None,
    *,
    margin: float = 0.0,
    anytime: bool = False,
    timed: bool = True,
) -> Comparison:
    """Compare two versions over the time that they share. Both must have the same classes.

    `segments` has the slice code of each value of each segment. With `anytime` the verdict stays
    valid however often it is read. Buckets that are not `timed` hold cases dealt out at random.

    >>> from monitor.analysis.timeline import Bucket
    >>> from monitor.counts import cells
    >>> like = WindowStats(Contents(()), Classes(("legit", "fraud"), (2, 3), positive="fraud"))
    >>> missed_and_found = cells.cell(np.array([3, 3]), np.array([2, 3]))
    >>> def version(name, hits):
    ...     counts = [cells.gather(missed_and_found, np.array([100 - n, n])) for n in hits]
    ...     return VersionCounts(name, [Bucket(i, i + 1, c) for i, c in enumerate(counts)], like)
    >>> old, new = version("v6", [70, 90] * 10), version("v7", [73, 91] * 10)
    >>> found = compare(old, new, Measure.find("recall", like.classes))
    >>> found.verdict, [round(end, 3) for end in found.overall.interval]
    ('better', [0.015, 0.025])
    """
    check(baseline.name, candidate.name, margin)
    blocks = _Blocks.of((baseline, candidate), segments, anytime, timed)
    return blocks.compare(measure, margin, ALPHA)


def compare_together(
    baseline: VersionCounts,
    candidate: VersionCounts,
    measures: Sequence[Measure],
    segments: Mapping[str, Mapping[str, int]] | None = None,
    *,
    margin: float = 0.0,
    anytime: bool = False,
    timed: bool = True,
) -> JointComparison:
    """As `compare`, with one verdict on several figures. Their intervals hold together."""
    check(baseline.name, candidate.name, margin)
    blocks = _Blocks.of((baseline, candidate), segments, anytime, timed)
    alpha = ALPHA / len(measures)
    return JointComparison([blocks.compare(measure, margin, alpha) for measure in measures])


def measures_for(metric: str | None, classes: Classes, class_name: str | None) -> list[Measure]:
    """The metric that is named, or else a class's recall and precision, or else accuracy.

    Recall alone would reward a candidate for flagging everything.
    """
    if metric is not None:
        return [Measure.find(metric, classes, class_name)]
    if class_name is None and classes.positive is None:
        return [Measure.find("accuracy", classes)]
    return [Measure.find(name, classes, class_name) for name in ("recall", "precision")]


def check(baseline: str, candidate: str, margin: float) -> None:
    """Refuse a question that has no answer."""
    if baseline == candidate:
        raise InputError(f"the baseline and the candidate are both {quoted(baseline)}")
    if not 0 <= margin < 1:
        raise InputError(f"the margin must be from 0 up to 1: write 1% as 0.01, not {margin:g}")


@dataclass(frozen=True)
class _Blocks:
    """Two versions, cut into blocks once for all the figures that are compared."""

    versions: Both
    shared: Both | None
    """The two in the time that they share, if they share some."""
    counts: list[list[Counts]]
    """By version and block."""
    slices: list[tuple[str, str]]
    codes: list[int]
    """The code of the whole, and then of each of `slices`."""
    anytime: bool
    timed: bool

    @classmethod
    def of(
        cls,
        versions: Both,
        segments: Mapping[str, Mapping[str, int]] | None,
        anytime: bool,
        timed: bool,
    ) -> "_Blocks":
        shared = in_shared_time(versions) if timed else versions
        code_of = {
            (segment, value): code
            for segment, values in (segments or {}).items()
            for value, code in values.items()
        }
        codes = [OVERALL, *code_of.values()]
        most = ANYTIME_BLOCKS if anytime else FIXED_BLOCKS
        counts = in_blocks(shared or versions, most, shared is not None, max(codes) + 1)
        return cls(versions, shared, counts, list(code_of), codes, anytime, timed)

    @property
    def names(self) -> tuple[str, str]:
        return self.versions[0].name, self.versions[1].name

    @cached_property
    def stats(self) -> list[WindowStats]:
        """Each version over all the blocks, with a row for each of `codes`."""
        return [
            replace(version.like, source=Contents(tuple(counts)), slices=self.codes, lifetime=None)
            for version, counts in zip(self.versions, self.counts, strict=True)
        ]

    @cached_property
    def warnings(self) -> list[dict[str, str]]:
        warnings = [
            *(comparability.of_periods(self.versions, self.shared) if self.timed else ()),
            *comparability.of_traffic(self.names, self.stats, self.slices),
        ]
        return [{"code": code, "message": message} for code, message in warnings]

    @property
    def span(self) -> tuple[float, float] | None:
        spans = [each.span for each in self.shared or () if self.timed and each.predictions.any()]
        return (min(spans)[0], max(end for _, end in spans)) if spans else None

    def radius(self, difference: jackknife.Difference, alpha: float) -> Floats:
        if not self.anytime:
            return difference.fixed_radius(alpha)
        buckets = min(np.count_nonzero(each.pairs) for each in self.shared or self.versions)
        return difference.anytime_radius(alpha, int(buckets))

    def compare(self, measure: Measure, margin: float, alpha: float) -> Comparison:
        # Whether a figure is withheld is decided on all the blocks, not as each is left out.
        first, second = (
            jackknife.leaving_out(counts, replace(version.like, doubts=()), measure, self.codes)
            for counts, version in zip(self.counts, self.versions, strict=True)
        )
        difference = jackknife.difference(first, second)
        old, new = (_estimate(measure, stats) for stats in self.stats)
        withheld = old.withheld | new.withheld

        def of_slice(row: int, radius: Floats) -> SliceComparison:
            figures = defined(old.value[row]), defined(new.value[row])
            cases = int(difference.cases[row])
            if withheld[row]:
                low, high = new.low[row] - old.high[row], new.high[row] - old.low[row]
                return SliceComparison(*figures, None, _interval(low, high), cases)
            change = difference.value[row]
            interval = _interval(change - radius[row], change + radius[row])
            return SliceComparison(*figures, defined(change), interval, cases)

        tested = np.isfinite(difference.error) & (np.array(self.codes) != OVERALL)
        tested &= ~withheld & ~withheld[0]
        plain_radius = self.radius(difference, alpha)
        strict_radius = self.radius(difference, alpha / max(1, tested.sum()))
        loss = difference.value * (-1 if measure.metric.better == "higher" else 1)
        radius = np.where(loss > strict_radius, strict_radius, plain_radius)
        is_worse = tested & (loss > radius) & (loss + radius >= margin)
        # A steady slice inside a noisy one may pass the strict test alone. So once any slice
        # passes, those that lose more cases than it does need only pass the plain test.
        lost_cases = loss * difference.cases
        least = lost_cases.min(initial=np.inf, where=is_worse & (loss > strict_radius))
        worse = np.flatnonzero(is_worse & (lost_cases >= least))
        worse = worse[np.argsort(-lost_cases[worse], kind="stable")]
        return Comparison(
            measure,
            self.names,
            of_slice(0, plain_radius),
            margin,
            blocks=int(difference.blocks[0]),
            span=self.span,
            worse_slices={self.slices[row - 1]: of_slice(row, radius) for row in worse.tolist()},
            warnings=self.warnings,
            withheld=[
                Withheld(name, _interval(estimate.low[0], estimate.high[0]), _why(measure, stats))
                for name, estimate, stats in zip(self.names, (old, new), self.stats, strict=True)
                if estimate.withheld[0]
            ],
        )


def _estimate(measure: Measure, stats: WindowStats) -> withholding.Estimate:
    """A figure in each slice. One that has no interval has itself as both ends."""
    value, low, high, withheld = (
        measure.pick(stats, array) for array in withholding.estimate(measure.metric, stats)
    )
    return withholding.Estimate(value, np.fmin(low, value), np.fmax(high, value), withheld > 0)


def _why(measure: Measure, stats: WindowStats) -> str:
    """Why the figure over all the cases is withheld, and what settles it."""
    where = (0, stats.classes.index(measure.class_name)) if measure.metric.per_class else 0
    return "; ".join(doubt.message for doubt in withholding.reasons(measure.metric, stats, where))


def _interval(low: float, high: float) -> tuple[float, float] | None:
    return (float(low), float(high)) if np.isfinite([low, high]).all() else None
