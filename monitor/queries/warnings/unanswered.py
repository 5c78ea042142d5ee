"""The doubt about blank predictions, which may count as errors or be left out."""

from dataclasses import replace

from monitor.core.figure_text import percent_text
from monitor.counting.counts.rekey import without_scores
from monitor.metrics.formulas.unanswered import unanswered_and_all
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.metrics.withholding import TOLERANCE
from monitor.queries.warnings.scope import Scope


def unanswered(scope: Scope) -> Doubt | None:
    """Whether the model left predictions blank, and nothing says how those count."""
    if not scope.model or scope.model.config.unanswered:
        return None
    blank, predictions = (counts[0] for counts in unanswered_and_all(scope.stats))
    if not blank > 0:
        return None
    message = (
        f"The model gave no answer in {blank:,.0f} of {predictions:,.0f} cases "
        f"({percent_text(blank / predictions)}). To count those as errors, set `unanswered: wrong` "
        "(--unanswered wrong). To leave them out, set `unanswered: skip` (--unanswered skip)."
    )
    is_common = blank > TOLERANCE * predictions
    return Doubt("unanswered", message, lambda stats: [stats, _as_errors(stats, is_common)])


def _as_errors(stats: WindowStats, is_common: bool) -> WindowStats:
    """The stats with blank predictions counted as errors.

    A blank has no score, so if blanks are common, the scores are dropped and their figures unknown.
    """
    if not is_common:
        return stats.with_same_cells(unanswered_are_errors=True)
    source = replace(stats.source, parts=(without_scores(stats.source.counts),), pairs=None)
    return replace(stats, source=source, unanswered_are_errors=True)
