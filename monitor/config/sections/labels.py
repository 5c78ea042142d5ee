"""The labels of alerts: those that evalmon sets, and the names that users may add."""

import re
from typing import Annotated

from pydantic import AfterValidator

# The labels that evalmon gives an alert to say which slice it is about.
SLICE_LABELS = ("model", "version", "window", "class", "segment", "value")
STORAGE_ALERT, STORAGE_LABELS = "EvalmonStorageFailing", {"severity": "page"}
FIGURE_WITHHELD, OUTCOMES_UNMATCHED = "FigureWithheld", "OutcomesUnmatched"
# These need no rule, and go to every receiver whatever its `match`.
BUILT_IN_ALERTS = (STORAGE_ALERT, FIGURE_WITHHELD, OUTCOMES_UNMATCHED)


def checked_name(name: str) -> str:
    """A name that Prometheus takes for a label or an annotation, or else a `ValueError`."""
    if not re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", name):
        raise ValueError("use only letters, digits and _ in this name")
    return name


def checked_label(name: str) -> str:
    """A name for a user's label, which must not be one of evalmon's, or else a `ValueError`."""
    if name in (*SLICE_LABELS, "alert", "alertname"):
        raise ValueError("evalmon sets this label itself: choose another name")
    return checked_name(name)


LabelName = Annotated[str, AfterValidator(checked_label)]
