"""Warnings that a report's figures may mislead. To add one, add its check to `CHECKS`.

A check returns None, or a message that names the cause and the key or flag that mends it. Every
scrape runs it on every window, so it should return early.
"""

from collections.abc import Callable

from monitor.metrics.warnings import classes, coverage, delay, rows, scores
from monitor.metrics.warnings.scope import Scope

CHECKS: dict[str, Callable[[Scope], str | None]] = {
    "rows_left_out": rows.rows_left_out,
    "repeated_ids": rows.repeated_ids,
    "disjoint_classes": classes.disjoint_classes,
    "missing_value_as_class": classes.missing_value_as_class,
    "score_looks_like_confidence": scores.score_looks_like_confidence,
    "uneven_coverage": coverage.uneven_coverage,
    "outcomes_still_arriving": delay.outcomes_still_arriving,
    "delay_unknown": delay.delay_unknown,
}


def warnings_of(scope: Scope) -> list[dict[str, str]]:
    """The warnings that apply, as a report lists them."""
    found = ((code, check(scope)) for code, check in CHECKS.items())
    return [{"code": code, "message": message} for code, message in found if message]
