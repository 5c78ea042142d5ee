"""The check for pairs that top-k accuracy has to leave out."""

from monitor.metrics.formulas.top_k import ranked_pairs
from monitor.metrics.withholding import TOLERANCE
from monitor.queries.warnings.scope import Scope


def pairs_not_ranked(scope: Scope) -> str | None:
    """Whether a model has `top_k`, and many of its predictions rank no classes."""
    if not scope.model or not scope.model.config.top_k:
        return None
    pairs = scope.stats.pairs[0]
    if (unranked := pairs - ranked_pairs(scope.stats.counted)[0]) <= TOLERANCE * pairs:
        return None
    return (
        f"Top-k accuracy leaves out {unranked:,.0f} of {pairs:,.0f} pairs, which came with no "
        "ranking or before `top_k` was set. Give each prediction a score for each class, or make "
        "`prediction` a list with the likeliest class first."
    )
