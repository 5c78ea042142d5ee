"""Hidden slices that say what a model's other versions predicted for the same case.

Cases are often chosen for review by one version's flags or scores. To the other versions that is a
biased sample, unless they can tell those cases apart. So where outcomes are sampled, a prediction
also counts in one slice of each group below. These slices belong to no segment, and are never
shown. Their codes are stored, and are the same in every worker.
"""

from bisect import bisect_right

import numpy as np

from monitor.counting.counts.bins import bins_of

FIRST_HIDDEN_SLICE = 32_600
"""Above the code of any segment's value."""
_POSITIVE, _SAME, _DIFFERENT = _RELATIONS = range(3)
# The first band is for no score.
_BAND_STARTS = bins_of(np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9])).tolist()
_BANDS = len(_BAND_STARTS) + 1
_GROUP_SIZE = len(_RELATIONS) * _BANDS
COLUMNS = ("other_version_0", "other_version_1", "other_version_2")
"""The optional columns of `Rows` that hold a row's slice in each group."""
GROUPS = tuple(
    range(FIRST_HIDDEN_SLICE + n * _GROUP_SIZE, FIRST_HIDDEN_SLICE + (n + 1) * _GROUP_SIZE)
    for n in range(len(COLUMNS))
)
"""The slices for each of the other versions that predicted a case, in the order of their names.

A case with fewer other versions than there are groups is in no slice of the remaining groups.
"""


def slice_code(
    group: int, predicted: int, other_predicted: int, other_bin: int, positive: int | None
) -> int:
    """The slice of a prediction, given another version's class and score bin for the case."""
    relation = _SAME if other_predicted == predicted else _DIFFERENT
    if other_predicted == positive:
        relation = _POSITIVE
    return GROUPS[group][relation * _BANDS + bisect_right(_BAND_STARTS, other_bin)]
