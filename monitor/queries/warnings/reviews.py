"""Checks on a model whose cases are drawn for review."""

from monitor.core.errors import quoted
from monitor.counting.counts.cells import PREDICTIONS
from monitor.counting.review.weights import GUIDE_RIGHT, GUIDE_WRONG, UNGUIDED
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.metrics.withholding import TOLERANCE
from monitor.queries.warnings.scope import Scope


def before_review(scope: Scope) -> Doubt | None:
    """Whether a window has outcomes from before `review` was set, whose chances are not known."""
    if not (scope.window and scope.model and scope.model.config.review):
        return None
    weight = scope.stats.paired.sum("weight").sum()
    if weight - _reviewed(scope.stats, GUIDE_RIGHT, UNGUIDED) <= TOLERANCE * weight + 1e-6:
        return None
    message = (
        "This window has outcomes of predictions from before `review` was set. They were not "
        "drawn, so they cannot be weighted. Read a window or a range that begins later."
    )
    return Doubt("before_review", message, is_general=False)


def guide_never_sent(scope: Scope) -> str | None:
    """Say so if cases have been reviewed, and none of them had a class in the guide's column."""
    if not (scope.model and (column := scope.model.config.guide)):
        return None
    if _reviewed(scope.lifetime_stats, GUIDE_RIGHT, GUIDE_WRONG) or not _reviewed(
        scope.lifetime_stats, UNGUIDED, UNGUIDED
    ):
        return None
    return (
        f"No reviewed prediction has a class in {quoted(column)}, so the guide is not steering the "
        "draw. Send it in the prediction's own row, or name the right field in `review.guide`."
    )


def _reviewed(stats: WindowStats, first: int, last: int) -> float:
    """The weight of the reviews in some of their hidden slices."""
    return float(stats.source.counts.plane(PREDICTIONS, first, last).sum("weight").sum())
