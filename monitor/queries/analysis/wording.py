"""The names of figures and slices, and their numbers, as sentences have them."""

from monitor.core.errors import quoted

_NAMES = {
    "f1": "F1",
    "fbeta": "F-beta",
    "mcc": "MCC",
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
    """Such as `country=US`."""
    if value is None:
        return f"cases with no {plain(segment)}"
    return f"{plain(segment)}={plain(value)}"


def figures(before: float | None, after: float | None, least: int = 2) -> tuple[str, str]:
    """Two figures, with as many decimals as it takes to tell them apart, up to four."""
    for decimals in range(least, 5):
        first, second = ("n/a" if v is None else f"{v:.{decimals}f}" for v in (before, after))
        if first != second or before == after:
            break
    return first, second


def plain(name: str) -> str:
    """A user's name for something as it is or, if it is long or unprintable, quoted."""
    return name if name.isprintable() and len(name) <= _MAX_PLAIN_CHARACTERS else quoted(name)
