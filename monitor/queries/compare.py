"""`compare`, over history."""

from itertools import pairwise
from typing import Any

from monitor.counting.counts.tiers import DAY, HOUR, MINUTE
from monitor.events.vocabulary import OVERALL
from monitor.queries.analysis.measure import judgeable
from monitor.queries.analysis.wording import plain
from monitor.queries.comparison import compare as analysis
from monitor.queries.comparison.blocks import Both, VersionCounts, with_same_classes
from monitor.queries.comparison.paired_blocks import ANYTIME_BLOCKS
from monitor.queries.evening import both_evened
from monitor.queries.ranges import Range
from monitor.queries.warnings import warnings_of
from monitor.queries.warnings.scope import Scope

_WIDTHS = (DAY, 4 * HOUR, HOUR, 10 * MINUTE, MINUTE)


def answer(
    baseline: Range, candidate: Range, metric: str | None, class_name: str | None, margin: float
) -> dict[str, Any]:
    """A verdict that stays valid however often it is asked for, as JSON has it."""
    model = baseline.model
    scored = metric is not None and judgeable(metric, class_name is not None).scored
    analysis.check(baseline.version, candidate.version, margin)
    both = counts_of(baseline, candidate, scored, by_slice=bool(model.slices))
    measures = analysis.measures_for(metric, both[0].like.classes, class_name)
    both = both_evened(model, both, measures)
    comparison = analysis.compare_together(
        *both, measures, model.slices, margin=margin, anytime=True
    )
    found = comparison.to_dict()
    for span in (baseline, candidate):
        scope = Scope(span.total(OVERALL, scores=False), model, span.version)
        found["warnings"] += [
            own | {"message": f"{plain(span.version)}: {own['message']}"}
            for own in (*warnings_of(scope), *span.warnings())
        ]
    return {"model": model.name} | found


def counts_of(baseline: Range, candidate: Range, scores: bool, by_slice: bool) -> Both:
    """Two versions' history, in the same buckets and with the same classes."""
    spans, finest = (baseline, candidate), HOUR if scores else MINUTE
    edges = sorted(_edges(baseline, finest) | _edges(candidate, finest))
    templates = with_same_classes([span.model.empty_stats(span.version) for span in spans])
    first, second = (
        VersionCounts(
            span.version,
            [
                own
                for own in span.buckets(edges, scores, None if by_slice else OVERALL)
                if own.counts
            ],
            template,
        )
        for span, template in zip(spans, templates, strict=True)
    )
    return first, second


def _edges(span: Range, finest: int) -> set[int]:
    """Boundaries that are close enough, wherever a version has pairs, to make even blocks of."""
    tiers = span.history.tiers
    edges = {tiers.floor(span.start, finest), tiers.ceil(span.end, finest)}
    used = list(pairwise(sorted(edges)))
    for width in (width for width in _WIDTHS if width >= finest):
        if not 0 < len(used) < 2 * ANYTIME_BLOCKS:
            break
        edges.update(edge for own in used for edge in span.edges(*own, width))
        pairs = span.stats(ordered := sorted(edges), OVERALL, scores=False).pairs
        used = [own for own, count in zip(pairwise(ordered), pairs, strict=True) if count]
    return edges
