"""What a budget of reviews would buy, as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from monitor.output.text.text import table


def plan(rows: Sequence[Mapping[str, Any]], span: str = "") -> str:
    """A table of budgets and their intervals. `span` is what a budget is for, such as a week."""
    if not rows:
        return "There are no predictions to plan from yet."
    cells = [
        [f"{row['reviews']:,}", "unknown" if row["margin"] is None else f"±{row['margin']:.3f}"]
        for row in rows
    ]
    heading = [f"reviews{span}", f"95% interval of {rows[0]['metric']}"]
    caution = (
        "These are forecasts from the scores. If errors are rarer than the scores say, "
        "recall's interval will be wider."
    )
    return "\n".join([*table([heading, *cells], left=0), caution])
