"""The checks for evidence that a model's figures are off. To add one, add it to `CHECKS`.

A check returns None if all is well. It returns a `Doubt` to withhold the figures that the fault
could move, or a plain message for a fault that no figure depends on. Either message names the
cause, and the config key or flag that fixes it.

A check sees a whole window and never one segment value, since among many values chance would always
put one in doubt. Every scrape runs each check on every window, so a check should return early.
"""

from collections.abc import Callable
from dataclasses import replace

from monitor.metrics.catalog import CATALOG
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.metrics.withholding import reasons
from monitor.queries.warnings import (
    assumed,
    class_names,
    classes,
    coverage,
    ids,
    missing_values,
    quantities,
    rankings,
    reviews,
    rows,
    scores,
    unanswered,
    unmatched,
)
from monitor.queries.warnings.scope import Scope

CHECKS: dict[str, Callable[[Scope], Doubt | str | None]] = {
    "rows_left_out": rows.rows_left_out,
    "repeated_ids": ids.repeated_ids,
    "decorated_classes": class_names.decorated_classes,
    "lists_as_classes": class_names.lists_as_classes,
    "disjoint_classes": classes.disjoint_classes,
    "missing_value_as_class": missing_values.missing_value_as_class,
    "classes_differ_in_case": classes.classes_differ_in_case,
    "score_of_no_class": classes.score_of_no_class,
    "scores_incomplete": scores.scores_incomplete,
    "pairs_not_ranked": rankings.pairs_not_ranked,
    "weight_never_sent": quantities.weight_never_sent,
    "amount_never_sent": quantities.amount_never_sent,
    "score_looks_like_confidence": scores.score_looks_like_confidence,
    "unanswered": unanswered.unanswered,
    "outcomes_unmatched": unmatched.outcomes_unmatched,
    "uneven_coverage": coverage.uneven_coverage,
    "before_review": reviews.before_review,
    "guide_never_sent": reviews.guide_never_sent,
    "assumed_all_wrong": assumed.assumed_all_wrong,
}


def doubts_of(scope: Scope) -> tuple[Doubt, ...]:
    """Run every check. A plain message becomes a doubt that concerns no figure."""
    findings = ((code, check(scope)) for code, check in CHECKS.items())
    return tuple(
        Doubt(code, finding, concerns=_no_figure) if isinstance(finding, str) else finding
        for code, finding in findings
        if finding
    )


def checked(scope: Scope) -> WindowStats:
    """The scope's stats, with the doubts that the checks find in them."""
    return replace(scope.stats, doubts=doubts) if (doubts := doubts_of(scope)) else scope.stats


def warnings_of(scope: Scope) -> list[dict[str, str]]:
    """The plain messages, and the doubts that withhold a figure, as a report lists them."""
    stats = scope.stats
    shown = {doubt for doubt in stats.doubts if doubt.concerns is _no_figure}
    for metric in (*CATALOG, *scope.top_k):
        if len(shown) == len(stats.doubts):
            break
        shown.update(reasons(metric, stats))
    return [{"code": each.code, "message": each.message} for each in stats.doubts if each in shown]


def _no_figure(key: str, scored: bool) -> bool:
    return False
