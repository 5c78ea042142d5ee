"""How figures, slices and numbers are written in sentences."""

from monitor.core.errors import quoted
from monitor.core.figure_text import figure_text

_NAMES = {
    "f1": "F1",
    "fbeta": "F-beta",
    "mcc": "MCC",
    "top_": "top-",
    "roc_auc": "ROC AUC",
    "brier_score": "Brier score",
}
_MAX_PLAIN_CHARACTERS = 60


def subject(metric: str, class_name: str | None) -> str:
    """The figure's name, such as "Recall of fraud" or "Macro F1"."""
    name = metric
    for key, spelling in _NAMES.items():
        name = name.replace(key, spelling)
    name = name[0].upper() + name[1:].replace("_", " ")
    return name if class_name is None else f"{name} of {plain(class_name)}"


def slice_name(segment: str, value: str | None) -> str:
    """A slice's name, such as `country=US`."""
    if value is None:
        return f"cases with no {plain(segment)}"
    return f"{plain(segment)}={plain(value)}"


def figures(before: float | None, after: float | None, least: int = 2) -> tuple[str, str]:
    """Two figures as text, with enough decimals to tell them apart: from `least` up to four."""
    for decimals in range(least, 5):
        first, second = ("n/a" if v is None else figure_text(v, decimals) for v in (before, after))
        if first != second or before == after:
            break
    return first, second


def plain(name: str) -> str:
    """A name from the user's data, unchanged unless it is long or unprintable, and then quoted."""
    return name if name.isprintable() and len(name) <= _MAX_PLAIN_CHARACTERS else quoted(name)
