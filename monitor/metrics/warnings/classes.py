"""Warnings about learned classes: two spellings of one, and missing values counted as one."""

import re
import shlex
from dataclasses import replace
from itertools import compress

import numpy as np

from monitor.errors import listed
from monitor.events.booleans import TWINS
from monitor.events.values import MISSING_WORDS
from monitor.events.vocabulary import OVERALL
from monitor.metrics.warnings.scope import Scope
from monitor.metrics.window_stats import WindowStats

# Fewer pairs than this may all be errors of a model that is merely poor.
_MANY = 20
_PLACEHOLDER = re.compile(r"-(100|9{2,})")


def disjoint_classes(scope: Scope) -> str | None:
    """Whether the predictions have names for the classes that the outcomes do not share."""
    if scope.declared or not all(side.any() for side in _one_sided(scope.stats)):
        return None
    # In one slice, a class may simply be wrong every time.
    stats = replace(scope.stats.counted, slices=(OVERALL,))
    actual, predicted = _one_sided(stats)
    most, row, column = _largest_cell(stats, actual, predicted)
    swapped = 2 * most >= max(2 * _MANY, stats.support[0, row], stats.predicted[0, column])
    used = np.count_nonzero(stats.support + stats.prediction_counts)
    if not (swapped and used > 2) and not (_are_disjoint(stats) and _are_disjoint(scope.ever)):
        return None
    names = stats.classes.names
    return (
        f"Only predictions have {listed(compress(names, predicted), 5)} and only outcomes have "
        f"{listed(compress(names, actual), 5)}, so none of those is ever right. If they are "
        "spellings of the same classes, list them under `aliases` "
        f"(--alias {_argument(f'{names[column]}={names[row]}')}, if those two are one)."
    )


def _largest_cell(stats: WindowStats, rows: np.ndarray, columns: np.ndarray) -> tuple[int, ...]:
    """The pairs, row and column of the fullest among some cells. A whole matrix could be vast."""
    index, width = stats.index, len(rows)
    wanted = rows[index.actual] & columns[index.predicted]
    if not wanted.any():  # as for a multilabel model
        return 0, int(rows.argmax()), int(columns.argmax())
    cells, place = np.unique((index.actual * width + index.predicted)[wanted], return_inverse=True)
    sizes = np.bincount(place, stats.paired.count[wanted])
    return int(sizes.max()), *divmod(int(cells[sizes.argmax()]), width)


def _one_sided(stats: WindowStats) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the classes that are only ever actual, and of those that are only predicted."""
    actual, predicted = stats.counted.support[0] > 0, stats.prediction_counts[0] > 0
    return actual & ~predicted, predicted & ~actual


def _are_disjoint(stats: WindowStats) -> bool:
    actual = _one_sided(stats)[0]
    whole = stats.counted.support[0, actual].sum() == stats.counted.support[0].sum()
    return bool(whole and actual.sum() > 1 and (stats.counted.predicted[0] > 0).sum() > 1)


def missing_value_as_class(scope: Scope) -> str | None:
    """Whether a class has a name that stands for a missing value, and does not act like a class."""
    names = () if scope.declared else scope.stats.classes.names
    suspects = [index for index, name in enumerate(names) if may_be_missing(name)]
    if not suspects:
        return None
    here, ever = scope.stats.counted, scope.ever.counted
    in_words = any(not may_be_missing(name) and not _is_number(name) for name in names)

    def is_missing(index: int) -> bool:
        if names[index] == "-1":  # a class beside 1 alone, and often beside 0 and 1
            never = not ever.prediction_counts[0, index] and ever.support[0, index] >= _MANY
            return never and "0" in names and "1" in names
        # NA that is predicted rightly may be North America, but not beside 0 and 1.
        return not ever.tp[0, index] or not (in_words or _is_number(names[index]))

    used = here.support[0] + here.prediction_counts[0] > 0
    if not (found := [names[index] for index in suspects if used[index] and is_missing(index)]):
        return None
    flags = " ".join(f"--ignore {_argument(name)}" for name in found[:5])
    return (
        f"{listed(found, 5)} may stand for a missing value, but is counted as a class. If it does, "
        f"list it under `ignore` ({flags}). If it is a class, declare `classes` (--classes)."
    )


def may_be_missing(name: str) -> bool:
    """Whether a class's name is a usual way to write a missing value."""
    if name.lower() in MISSING_WORDS:
        return True
    return name[0] == "-" and (name == "-1" or bool(_PLACEHOLDER.fullmatch(name)))


def _is_number(name: str) -> bool:
    return name in TWINS or name.lstrip("-").isdecimal()


def _argument(text: str) -> str:
    """Users' text as one word of a command."""
    return shlex.quote(text if text.isprintable() else repr(text)[1:-1])
