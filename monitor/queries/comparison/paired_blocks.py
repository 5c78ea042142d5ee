"""Two versions cut into the same blocks, and the comparison of one figure over those blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.core.caching import cached_property
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts.cells import Counts
from monitor.counting.counts.rekey import end_to_end
from monitor.events.vocabulary import OVERALL
from monitor.metrics import withholding
from monitor.metrics.json_numbers import defined
from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis import jackknife
from monitor.queries.analysis.measure import Measure
from monitor.queries.comparison import comparability, traffic_mix
from monitor.queries.comparison.blocks import Both, in_blocks, in_shared_time
from monitor.queries.comparison.comparison import Comparison, SliceComparison, Withheld

# More blocks estimate the standard error more precisely, and fewer allow for longer runs of errors.
# An anytime-valid interval gets more, since it lies far out in the tail of Student's t, where an
# imprecise standard error costs more.
FIXED_BLOCKS, ANYTIME_BLOCKS = 20, 50


@dataclass(frozen=True)
class PairedBlocks:
    """Two versions, cut into blocks once for all the figures that are compared."""

    versions: Both
    shared: Both | None
    """Both versions cut down to the time that they share, or None if they share too little."""
    counts: list[list[Counts]]
    """Each version's counts in each block."""
    slices: list[tuple[str, str]]
    codes: list[int]
    """The slice code of the whole stream, and then that of each of `slices`."""
    anytime: bool
    timed: bool

    @classmethod
    def of(
        cls,
        versions: Both,
        segments: Mapping[str, Mapping[str, int]] | None,
        anytime: bool,
        timed: bool,
    ) -> "PairedBlocks":
        """Cut the baseline and the candidate. `compare.compare` describes the arguments."""
        shared = in_shared_time(versions) if timed else versions
        code_of = {
            (segment, value): code
            for segment, values in (segments or {}).items()
            for value, code in values.items()
        }
        codes = [OVERALL, *code_of.values()]
        max_blocks = ANYTIME_BLOCKS if anytime else FIXED_BLOCKS
        counts = in_blocks(shared or versions, max_blocks, shared is not None, max(codes) + 1)
        return cls(versions, shared, counts, list(code_of), codes, anytime, timed)

    @property
    def names(self) -> tuple[str, str]:
        """The names of the baseline and the candidate."""
        return self.versions[0].name, self.versions[1].name

    @cached_property
    def stats(self) -> list[WindowStats]:
        """Each version over all the blocks, with a row for each of `codes`."""
        return [
            replace(
                version.template_stats,
                source=Contents(tuple(counts)),
                slices=self.codes,
                lifetime=None,
            )
            for version, counts in zip(self.versions, self.counts, strict=True)
        ]

    @cached_property
    def warnings(self) -> list[dict[str, str]]:
        """The ways in which the versions were not tested on comparable cases."""
        warnings = [
            *(comparability.of_periods(self.versions, self.shared) if self.timed else ()),
            *comparability.of_traffic(self.names, self.stats, self.slices),
        ]
        return [{"code": code, "message": message} for code, message in warnings]

    @property
    def span(self) -> tuple[float, float] | None:
        """The start and end of the time that is compared, if both versions ran in it."""
        spans = [
            version.span
            for version in self.shared or ()
            if self.timed and version.predictions.any()
        ]
        return (min(spans)[0], max(end for _, end in spans)) if spans else None

    def _radius(self, difference: jackknife.Difference, alpha: float) -> Floats:
        if not self.anytime:
            return difference.fixed_radius(alpha)
        buckets = min(np.count_nonzero(version.pairs) for version in self.shared or self.versions)
        return difference.anytime_radius(alpha, int(buckets))

    @cached_property
    def _plain_stats(self) -> list[WindowStats]:
        """`stats` taken at face value, without the doubts that might withhold a figure."""
        return [stats.with_same_cells(doubts=()) if stats.doubts else stats for stats in self.stats]

    def _doubt_shifts(self, measure: Measure) -> list[float]:
        """How far doubts about the data could move the difference, at each end of their range.

        This matters for doubts that are too small to withhold a figure. A few blank predictions
        hardly move a figure, yet they may account for all of a candidate's lead.
        """
        if not any(stats.doubts for stats in self.stats):
            return []
        moves = []
        for stats, plain_stats in zip(self.stats, self._plain_stats, strict=True):
            doubted, plain = _estimate(measure, stats), _estimate(measure, plain_stats)
            moves.append([doubted.low[0] - plain.low[0], doubted.high[0] - plain.high[0]])
        return list(np.nan_to_num(np.subtract(moves[1], moves[0])))

    def _traffic_shifts(self, measure: Measure) -> list[float]:
        """How far the difference would move if both versions had had the same traffic.

        There is one shift for each way of evening it out that a warning calls for: by actual class,
        by each segment, and by block of time.
        """
        warning_codes = {warning["code"] for warning in self.warnings}
        plain = self._plain_stats
        groupings: list[Sequence[WindowStats]] = []
        shifts = [0.0]
        if "different_traffic" in warning_codes:
            shifts.append(traffic_mix.shift_by_actual_class(measure, plain))
            by_segment: dict[str, list[int]] = {}
            for (segment, _), code in zip(self.slices, self.codes[1:], strict=True):
                by_segment.setdefault(segment, []).append(code)
            for codes in by_segment.values():
                groupings.append([replace(stats, slices=codes) for stats in plain])
        if "different_periods" in warning_codes and self.shared:
            width = max(self.codes) + 1
            rows = range(0, width * len(self.counts[0]), width)
            groupings.append(
                [
                    replace(stats, source=Contents((end_to_end(counts, width),)), slices=rows)
                    for stats, counts in zip(plain, self.counts, strict=True)
                ]
            )
        return shifts + [traffic_mix.shift_by_groups(measure, groups) for groups in groupings]

    def compare(self, measure: Measure, margin: float, alpha: float) -> Comparison:
        """Compare one figure, with an interval that misses the truth with probability `alpha`.

        The overall interval is widened to cover every shift that different traffic or a doubt could
        cause. Slices are tested for being worse too, with a Bonferroni correction.
        """
        # Whether a figure is withheld is decided on all the blocks, not as each is left out.
        first, second = (
            jackknife.leaving_out(
                counts, replace(version.template_stats, doubts=()), measure, self.codes
            )
            for counts, version in zip(self.counts, self.versions, strict=True)
        )
        difference = jackknife.difference(first, second)
        old, new = (_estimate(measure, stats) for stats in self.stats)
        withheld = old.withheld | new.withheld
        traffic_shifts = self._traffic_shifts(measure)
        shifts = traffic_shifts + self._doubt_shifts(measure)

        def of_slice(row: int, radius: Floats) -> SliceComparison:
            figures = defined(old.value[row]), defined(new.value[row])
            cases = int(difference.cases[row])
            if withheld[row]:
                low, high = new.low[row] - old.high[row], new.high[row] - old.low[row]
                return SliceComparison(*figures, None, _interval(low, high), cases)
            change = difference.value[row]
            possible_changes = change + np.array(shifts if row == 0 else [0])
            interval = _interval(
                possible_changes.min() - radius[row], possible_changes.max() + radius[row]
            )
            return SliceComparison(*figures, defined(change), interval, cases)

        tested = np.isfinite(difference.error) & (np.array(self.codes) != OVERALL)
        tested &= ~withheld & ~withheld[0]
        plain_radius = self._radius(difference, alpha)
        corrected_radius = self._radius(difference, alpha / max(1, tested.sum()))
        loss = difference.value * (-1 if measure.metric.better == "higher" else 1)
        radius = np.where(loss > corrected_radius, corrected_radius, plain_radius)
        is_worse = tested & (loss > radius) & (loss + radius >= margin)
        # A steady slice inside a noisy one may be the only one to pass the corrected test. So once
        # any slice passes, those that lose more cases than it need only pass the uncorrected one.
        lost_cases = loss * difference.cases
        least_lost = lost_cases.min(initial=np.inf, where=is_worse & (loss > corrected_radius))
        worse = np.flatnonzero(is_worse & (lost_cases >= least_lost))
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
            turns_on_traffic=bool(max(map(abs, traffic_shifts)) > abs(difference.value[0]) / 2),
        )


def _estimate(measure: Measure, stats: WindowStats) -> withholding.Estimate:
    """Each slice's figure and its bounds. Without an interval, both bounds are the figure."""
    value, low, high, withheld = (
        measure.pick(stats, array.astype(np.float64))
        for array in withholding.estimate(measure.metric, stats)
    )
    return withholding.Estimate(value, np.fmin(low, value), np.fmax(high, value), withheld > 0)


def _why(measure: Measure, stats: WindowStats) -> str:
    """Why the figure over all the cases is withheld, and what settles it."""
    where = (0, stats.classes.index(measure.class_name)) if measure.metric.per_class else 0
    return "; ".join(doubt.message for doubt in withholding.reasons(measure.metric, stats, where))


def _interval(low: float, high: float) -> tuple[float, float] | None:
    return (float(low), float(high)) if np.isfinite([low, high]).all() else None
