"""Where a pair's actual class stands in the model's ranking of the classes, for top-k accuracy.

The join keeps a prediction's `RANKING` until its outcome comes. A change has only the `RANK` that
follows from it, and counts in the `RANKS` plane with that rank as its bin.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.events.fields.rankings import MAX_K
from monitor.events.vocabulary import FIRST_CLASS

RANKING = "ranking"
"""An optional column of encoded rows: class codes from the first place on, with 0 for none."""
RANK = "rank"
"""An optional column of changes. The first place is 1, and it is NaN while there is no outcome."""
NO_RANKING, NOT_RANKED = 0, MAX_K + 1
"""The ranks of a pair whose prediction ranked no class, and of one that left out the actual."""


def of_scores(scores: NDArray[np.float64], codes: NDArray[Any]) -> NDArray[np.uint16]:
    """Each row's ranking by its scores, which have a column for each of `codes`.

    Of equal scores, the earlier column comes first. A class with no score is not ranked.

    >>> of_scores(np.array([[0.2, 0.6, 0.2], [np.nan, 0.1, 0.9]]), np.array([2, 3, 4])).tolist()
    [[3, 2, 4], [4, 3, 0]]
    """
    order = (-scores).argsort(axis=1, kind="stable")[:, :MAX_K]
    has_score = ~np.isnan(np.take_along_axis(scores, order, axis=1))
    return np.asarray(codes.take(order) * has_score, np.uint16)


def ranks_in(rankings: NDArray[Any], actual: NDArray[Any]) -> NDArray[np.float64]:
    """The rank of each row's actual class in that row's ranking."""
    is_actual = rankings == actual[:, None]
    ranks = np.where(is_actual.any(axis=1), is_actual.argmax(axis=1) + 1, NOT_RANKED)
    ranks = np.where(rankings[:, 0] > 0, ranks, NO_RANKING)
    return np.where(actual >= FIRST_CLASS, ranks, np.nan)
