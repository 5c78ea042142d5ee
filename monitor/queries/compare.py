"""Comparing two versions of one model, from their history or from any buckets of counts."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from monitor.counting.counts.tiers import DAY, HOUR, MINUTE
from monitor.events.vocabulary import OVERALL
from monitor.queries.analysis.measure import judgeable
from monitor.queries.analysis.wording import plain
from monitor.queries.comparison import compare as analysis
from monitor.queries.comparison.blocks import Both, VersionCounts, with_same_classes
from monitor.queries.comparison.joint_comparison import JointComparison
from monitor.queries.comparison.paired_blocks import ANYTIME_BLOCKS
from monitor.queries.evening import both_evened
from monitor.queries.ranges import Range
from monitor.queries.snapshot import ModelSnapshot
from monitor.queries.warnings import warnings_of
from monitor.queries.warnings.scope import Scope

NO_VERSION_OPTION = "--baseline and --candidate name the versions: remove --version"
_WIDTHS = (DAY, 4 * HOUR, HOUR, 10 * MINUTE, MINUTE)


def answer(
    baseline: Range, candidate: Range, metric: str | None, class_name: str | None, margin: float
) -> dict[str, Any]:
    """The comparison of two ranges as JSON. Its verdict is valid however often it is asked for."""
    model = baseline.model
    check_question(baseline.version, candidate.version, metric, class_name, margin)
    scored = metric is not None and judgeable(metric, class_name is not None).scored
    both = counts_of(baseline, candidate, scored, by_slice=bool(model.slices))
    result = compare_versions(model, both, metric, class_name, margin, anytime=True).to_dict()
    for span in (baseline, candidate):
        scope = Scope(span.total(OVERALL, scores=False), model, span.version)
        result["warnings"] += about_version(span.version, [*warnings_of(scope), *span.warnings()])
    return {"model": model.name} | result


def check_question(
    baseline: str, candidate: str, metric: str | None, class_name: str | None, margin: float
) -> None:
    """Raise `InputError` for a comparison that no data could answer."""
    analysis.check(baseline, candidate, margin)
    if metric is not None:
        judgeable(metric, class_name is not None)


def compare_versions(
    model: ModelSnapshot,
    both: Both,
    metric: str | None,
    class_name: str | None,
    margin: float,
    anytime: bool,
) -> JointComparison:
    """Compare two versions' buckets, once they are corrected for delay and for sampling.

    With `anytime`, the verdict stays valid however often it is asked for as more events come.
    """
    measures = analysis.measures_for(metric, both[0].template_stats.classes, class_name)
    both = both_evened(model, both, measures)
    return analysis.compare_together(*both, measures, model.slices, margin=margin, anytime=anytime)


def about_version(version: str, warnings: Iterable[dict[str, str]]) -> list[dict[str, str]]:
    """One version's warnings as a comparison lists them, with its name before each message."""
    return [
        warning | {"message": f"{plain(version)}: {warning['message']}"} for warning in warnings
    ]


def counts_of(baseline: Range, candidate: Range, scores: bool, by_slice: bool) -> Both:
    """Two versions' history, in the same buckets and with the same classes."""
    spans, finest = (baseline, candidate), HOUR if scores else MINUTE
    edges = sorted(_edges(baseline, finest) | _edges(candidate, finest))
    templates = with_same_classes([span.model.empty_stats(span.version) for span in spans])
    first, second = (
        VersionCounts(
            span.version,
            [
                bucket
                for bucket in span.buckets(edges, scores, None if by_slice else OVERALL)
                if bucket.counts
            ],
            template,
        )
        for span, template in zip(spans, templates, strict=True)
    )
    return first, second


def _edges(span: Range, finest: int) -> set[int]:
    """Bucket boundaries that are fine enough for the comparison to form blocks of equal size.

    Periods that hold pairs are split into narrower ones until there are enough of them.
    """
    tiers = span.history.tiers
    edges = {tiers.floor(span.start, finest), tiers.ceil(span.end, finest)}
    used = list(pairwise(sorted(edges)))
    for width in (width for width in _WIDTHS if width >= finest):
        if not 0 < len(used) < 2 * ANYTIME_BLOCKS:
            break
        edges.update(edge for period in used for edge in span.edges(*period, width))
        pairs = span.stats(ordered := sorted(edges), OVERALL, scores=False).pairs
        used = [period for period, count in zip(pairwise(ordered), pairs, strict=True) if count]
    return edges
