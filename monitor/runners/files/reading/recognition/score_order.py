"""Whose probability a column of scores is."""

from typing import NamedTuple

import numpy as np

from monitor.events.column_names import words
from monitor.runners.files.reading.recognition.samples import ColumnSample, class_key

BEYOND_CHANCE = 5
"""The standard errors from which an order of scores is taken to be real."""


class HigherClass(NamedTuple):
    """The one of two classes whose rows have the higher scores."""

    name: str
    share: float
    """How often a row of this class outscores a row of the other, from 0.5 to 1."""
    deviations: float
    """How many standard errors that share is above a half."""


def higher_class(scores: ColumnSample, classes: ColumnSample) -> HigherClass | None:
    """Compare the scores of two classes. None unless the two columns are in the same rows."""
    if scores.file is not classes.file or len(classes.classes) != 2:
        return None
    keys = np.array([class_key(text or "") for text in classes.texts])
    names = list({class_key(name): name for name in classes.distinct}.values())
    scored = ~np.isnan(scores.numbers)
    first, second = (np.sort(scores.numbers[scored & (keys == class_key(n))]) for n in names)
    if not (comparisons := len(first) * len(second)):
        return None
    below = second.searchsorted(first, "left") + second.searchsorted(first, "right")
    share = float(below.sum() / 2 / comparisons)
    error = ((len(first) + len(second) + 1) / (12 * comparisons)) ** 0.5
    return HigherClass(names[share < 0.5], max(share, 1 - share), abs(share - 0.5) / error)


def class_in_name(column: str, classes: list[str]) -> str | None:
    """The class that a column's name begins or ends with, if the rest of it is one word.

    >>> class_in_name("prob_on_time", ["late", "on_time"]), class_in_name("p_not_late", ["late"])
    ('on_time', None)
    """
    spelling = words(".".join(column.split(".")[-2:]))
    rests = {spelling.partition("_")[2], spelling.rpartition("_")[0]} - {""}
    named = [name for name in classes if words(name) in rests]
    return named[0] if len(named) == 1 else None
