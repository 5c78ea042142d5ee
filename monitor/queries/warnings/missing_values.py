"""The check for a missing value, such as NA, that is being counted as a class."""

import re
from collections.abc import Collection

from monitor.core.errors import listed
from monitor.events.fields.booleans import TWINS
from monitor.events.values import MISSING_WORDS, shell_word
from monitor.metrics.window_stats import Doubt, WindowStats
from monitor.queries.warnings.moved_classes import with_classes_moved
from monitor.queries.warnings.scope import Scope

# With fewer outcomes than this, -1 may be a class that the model has yet to predict.
_MIN_NEVER_PREDICTED = 20
_PLACEHOLDER = re.compile(r"-(100|9{2,})")


def missing_value_as_class(scope: Scope) -> Doubt | None:
    """Whether a class has a name that stands for a missing value, and does not act like a class."""
    names = () if scope.declared else scope.stats.classes.names
    suspects = [index for index, name in enumerate(names) if may_be_missing(name)]
    if not suspects:
        return None
    in_window, lifetime_stats = scope.stats.counted, scope.lifetime_stats.counted
    has_word_classes = any(not may_be_missing(name) and not _is_number(name) for name in names)

    def is_missing(index: int) -> bool:
        if names[index] == "-1":  # a real class when the other is 1, and often beside 0 and 1
            frequent = lifetime_stats.support[0, index] >= _MIN_NEVER_PREDICTED
            return (
                frequent
                and not lifetime_stats.prediction_counts[0, index]
                and {"0", "1"} <= {*names}
            )
        # If NA is ever predicted rightly it may be a class, such as North America, but not when all
        # the other classes are numbers.
        return not lifetime_stats.tp[0, index] or not (has_word_classes or _is_number(names[index]))

    used = in_window.support[0] + in_window.prediction_counts[0] > 0
    if not (indexes := [index for index in suspects if used[index] and is_missing(index)]):
        return None
    missing = [names[index] for index in indexes]
    flags = " ".join(f"--ignore {shell_word(name)}" for name in missing)
    message = f"{listed(missing, 5)} may stand for a missing value, and not for a class. "
    if in_window.prediction_counts[0, indexes].any():
        message += (
            "Where the model gave no answer, leave the prediction blank. To leave those rows out "
            f"of the figures, list it under `ignore` ({flags}). "
        )
    else:
        message += f"If it does, list it under `ignore` ({flags}). "
    message += "If it is a class, declare all the `classes` (--classes)."

    def readings(stats: WindowStats) -> list[WindowStats]:
        return [stats, with_classes_moved(stats, dict.fromkeys(missing))]

    return Doubt("missing_value_as_class", message, None if in_window.multilabel else readings)


def may_be_missing(name: str) -> bool:
    """Whether a class's name is a usual way to write a missing value."""
    if name.lower() in MISSING_WORDS:
        return True
    return name[0] == "-" and (name == "-1" or bool(_PLACEHOLDER.fullmatch(name)))


def surely_missing(classes: Collection[str], predicted: Collection[str]) -> list[str]:
    """The words for a missing value that are never predicted, where all other classes are numbers.

    >>> surely_missing(["0", "1", "NA"], ["0", "1"]), surely_missing(["EU", "NA"], ["EU"])
    (['NA'], [])
    """
    words = {name for name in classes if name.lower() in MISSING_WORDS}
    others = set(classes) - words
    if not others or not all(map(_is_number, others)):
        return []
    answers = {name.lower() for name in predicted}
    return sorted(word for word in words if word.lower() not in answers)


def _is_number(name: str) -> bool:
    return name in TWINS or name.lstrip("-").isdecimal()
