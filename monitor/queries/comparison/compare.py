"""Say whether one version of a model is better than another."""

from collections.abc import Mapping, Sequence

from monitor.core.errors import InputError, quoted
from monitor.metrics.window_stats import Classes
from monitor.queries.analysis.measure import Measure
from monitor.queries.comparison.blocks import VersionCounts
from monitor.queries.comparison.comparison import Comparison
from monitor.queries.comparison.joint_comparison import JointComparison
from monitor.queries.comparison.paired_blocks import PairedBlocks

ALPHA = 0.05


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

    `segments` has the slice code of each value of each segment. A difference within `margin` counts
    as none. With `anytime` the verdict stays valid however often it is read. `timed=False` says
    that the data has no times, and that its cases were dealt into the buckets at random.

    >>> import numpy as np
    >>> from monitor.queries.analysis.timeline import Bucket
    >>> from monitor.counting.counts import cells
    >>> from monitor.counting.aggregators.windows import Contents
    >>> from monitor.metrics.window_stats import WindowStats
    >>> classes = Classes(("legit", "fraud"), (2, 3), positive="fraud")
    >>> missed_and_found = cells.cell(np.array([3, 3]), np.array([2, 3]))
    >>> def version(name, hits):
    ...     counts = [cells.gather(missed_and_found, np.array([100 - n, n])) for n in hits]
    ...     buckets = [Bucket(i, i + 1, c) for i, c in enumerate(counts)]
    ...     return VersionCounts(name, buckets, WindowStats(Contents(()), classes))
    >>> old, new = version("v6", [70, 90] * 10), version("v7", [73, 91] * 10)
    >>> found = compare(old, new, Measure.find("recall", classes))
    >>> found.verdict, [round(end, 3) for end in found.overall.interval]
    ('better', [0.015, 0.025])
    """
    joint = compare_together(
        baseline, candidate, [measure], segments, margin=margin, anytime=anytime, timed=timed
    )
    return joint.figures[0]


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
    """As `compare`, but with one verdict on several figures.

    The intervals are Bonferroni-corrected, so that they all hold at once.
    """
    check(baseline.name, candidate.name, margin)
    blocks = PairedBlocks.of((baseline, candidate), segments, anytime, timed)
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
    """Raise an `InputError` if the two versions are the same, or the margin is out of range."""
    if baseline == candidate:
        raise InputError(f"the baseline and the candidate are both {quoted(baseline)}")
    if not 0 <= margin < 1:
        raise InputError(f"the margin must be from 0 up to 1: write 1% as 0.01, not {margin:g}")
