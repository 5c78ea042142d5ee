"""Warnings that a report's figures may mislead. To add one, add its check to `CHECKS`.

A check returns None, or a message that names the cause and the key or flag that mends it. Every
scrape runs it on every window, so it should return early.
"""

from collections.abc import Callable

from monitor.metrics.warnings import coverage, delay
from monitor.metrics.warnings.scope import Scope

CHECKS: dict[str, Callable[[Scope], str | None]] = {
    "uneven_coverage": coverage.uneven_coverage,
    "outcomes_still_arriving": delay.outcomes_still_arriving,
    "delay_unknown": delay.delay_unknown,
}


def warnings_of(scope: Scope) -> list[dict[str, str]]:
    """The warnings that apply, as a report lists them."""
    found = ((code, check(scope)) for code, check in CHECKS.items())
    return [{"code": code, "message": message} for code, message in found if message]
