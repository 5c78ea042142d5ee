"""Puts the weights of a draw into changes, so that only reviews of drawn cases enter a ratio."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.counting.aggregators.cohorts import CohortCounter
from monitor.counting.counts.cells import Ints
from monitor.counting.counts.changes import NO_ANSWER, PREDICTION, REVIEW_SLICE, Changes, Rows
from monitor.counting.counts.other_versions import FIRST_HIDDEN_SLICE
from monitor.events.fields.guide import GUIDE, fingerprint
from monitor.events.schema import REVIEW_WEIGHT
from monitor.events.vocabulary import AWAITING, FIRST_CLASS

GUIDE_RIGHT, GUIDE_WRONG, UNGUIDED = REVIEW_SLICES = range(
    FIRST_HIDDEN_SLICE + 100, FIRST_HIDDEN_SLICE + 103
)
"""Hidden slices. Each review that counts is in one, by whether the guide agreed with it."""


def guide_codes(rows: Rows, classes: Mapping[str, int]) -> Ints:
    """The code of each row's guide, or 0 if it has none or names no known class."""
    if GUIDE not in rows.optional:
        return np.zeros(len(rows), np.int64)
    codes = {fingerprint(name): code for name, code in classes.items()}
    distinct, index = np.unique(rows.optional[GUIDE], return_inverse=True)
    return np.array([codes.get(value, 0) for value in distinct.tolist()], np.int64)[index]


def weighted(
    changes: Changes,
    drawn: NDArray[np.float64],
    is_review: NDArray[np.bool_],
    classes: Mapping[str, int],
) -> Changes:
    """The changes with their weights. `drawn` is each case's weight, or 0 if it was not drawn.

    `is_review` says whether a case's outcome, if it has one, came from a reviewer. An outcome that
    came unasked weighs nothing. Blank predictions are never drawn, and keep the weight 1.
    """
    is_pair = changes.actual >= FIRST_CLASS
    weight = drawn * (is_review | ~is_pair)
    agreed = guide_codes(changes, classes) == changes.actual
    slices = np.where(agreed, GUIDE_RIGHT, GUIDE_WRONG)
    slices = np.where(np.isnan(changes.optional.get(GUIDE, np.nan)), UNGUIDED, slices)
    columns = {
        REVIEW_WEIGHT: drawn,
        REVIEW_SLICE: np.where(is_pair & (weight > 0), slices, np.nan),
        "weight": np.where(changes.predicted == NO_ANSWER, 1, weight),
    }
    return replace(changes, optional=changes.optional | columns)


def as_given(changes: Changes, classes: Mapping[str, int]) -> Changes:
    """The changes with the weights that their rows brought along, from a draw on files."""
    absent = np.full(len(changes), np.nan)
    drawn = np.nan_to_num(changes.optional.get(REVIEW_WEIGHT, absent))
    # The reader gives a row a `weight` only if it has both a review weight and an outcome.
    return weighted(changes, drawn, changes.optional.get("weight", absent) > 0, classes)


class DrawnCohorts(CohortCounter):
    """Cohorts of only the drawn cases, from which the share that was reviewed is learned.

    A case whose outcome came unasked still awaits its review. Reviews are counted as if they came
    at once, since their delay depends on the random order of the list and not on the outcome.
    """

    def __init__(self) -> None:
        super().__init__(by_slice=True)

    def apply(self, changes: Changes) -> None:
        if drawn := changes.take(changes.optional.get(REVIEW_WEIGHT, np.zeros(len(changes))) > 0):
            actual = np.where(drawn.optional["weight"] > 0, drawn.actual, AWAITING)
            cause = np.full(len(drawn), PREDICTION)  # a case may be drawn after it was predicted
            super().apply(
                replace(drawn, actual=actual, cause=cause, outcome_time=drawn.time, optional={})
            )
