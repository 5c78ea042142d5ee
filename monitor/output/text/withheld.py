"""The words for a withheld figure, so that no reader takes it for zero or undefined."""

from collections.abc import Mapping, Sequence
from typing import Any

from monitor.core.figure_text import figure_text
from monitor.metrics.catalog import AVERAGES
from monitor.queries.figures import curves_withheld

NOTE = (
    "The data cannot settle a figure that is marked withheld: it lies in the range beside it. "
    "The warnings above say why, and what settles it."
)


def withheld_text(ends: Sequence[float] | None) -> str:
    """What stands in the place of a withheld figure.

    >>> withheld_text([0.25, 1]), withheld_text([900, 12000.4]), withheld_text(None)
    ('withheld [0.250, 1.000]', 'withheld [900, 12,000]', 'withheld')
    """
    if not ends:
        return "withheld"
    low, high = ends
    decimals = 0 if high >= 1000 else 3
    return f"withheld [{figure_text(low, decimals)}, {figure_text(high, decimals)}]"


def if_withheld(section: Mapping[str, Any], name: str) -> str | None:
    """The words for a figure of one section of a report, if it is withheld."""
    if name not in section.get("withheld", ()):
        return None
    return withheld_text(section.get(f"{name}_interval"))


def has_figure(section: Mapping[str, Any], name: str) -> bool:
    """Whether a section of a report has something to show for a figure: a value or a range."""
    return section.get(name) is not None or name in section.get("withheld", ())


def withholds(report: Mapping[str, Any]) -> bool:
    """Whether any figure of a report is withheld."""
    sections = [report, *map(report.get, AVERAGES), *report["per_class"].values()]
    return any(section and section.get("withheld") for section in sections)


def hides_scores(report: Mapping[str, Any]) -> bool:
    """Whether a report has scores, and withholds the thresholds and curves that they would give."""
    classes = report["per_class"].values()
    return curves_withheld(report) and any(has_figure(figures, "roc_auc") for figures in classes)
