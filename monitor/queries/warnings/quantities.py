"""Checks for a `weight` or `amount` that the config names, and that no row has ever had."""

from monitor.core.errors import quoted
from monitor.metrics.window_stats import Doubt
from monitor.queries.warnings.scope import Scope


def weight_never_sent(scope: Scope) -> Doubt | None:
    """Whether every pair would have the weight 1, only because none came with a weight."""
    message = _never_sent(scope, "weight", "no weighted figure is known")
    return Doubt("weight_never_sent", message) if message else None


def amount_never_sent(scope: Scope) -> str | None:
    """Why the figures by amount are undefined, if no pair came with an amount."""
    return _never_sent(scope, "amount", "no figure by amount is known")


def _never_sent(scope: Scope, key: str, consequence: str) -> str | None:
    if not scope.model or not (column := scope.model.config.opt_in_columns.get(key)):
        return None
    # Counts keep a sum only from the first row that has a value for it.
    if key in scope.lifetime_stats.source.counts.sums or not scope.stats.pairs[0]:
        return None
    return (
        f"No row has a value in {quoted(column)}, so {consequence}. Name the column that has "
        f"them in `{key}` (--{key}), or remove that setting."
    )
