"""Which version, if any, gave no answer in each row whose prediction is blank."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.events.batch import Batch
from monitor.events.fields.unanswered import BLANK, blanks
from monitor.events.values import RowError
from monitor.events.vocabulary import Vocabulary

_NO_VERSION = RowError(
    "no_prediction", "a row with a blank prediction and no actual needs the version that gave none"
)


def surely_unanswered(batch: Batch) -> NDArray[np.bool_]:
    """The rows with a blank prediction that cannot be plain outcomes.

    Like any prediction, such a row makes its version live.
    """
    if not (blank := blanks(batch)).any():
        return blank
    return blank & (~batch.has_id | (batch.version.present & ~batch.actual.present))


def unanswered_rows(batch: Batch, vocabulary: Vocabulary) -> tuple[NDArray[np.bool_], NDArray[Any]]:
    """The blank rows that are of a known version, and for those rows, the versions' codes.

    The other blank rows are plain outcomes, such as those that name no version while the model's
    predictions do. One of them that has no actual either is rejected.
    """
    if BLANK not in batch.values:
        return np.zeros(len(batch), bool), np.zeros(0, np.int32)
    blank, known = blanks(batch), vocabulary.versions
    codes = np.array([known.get(name or "", -1) for name in batch.version.names], np.int32)
    versions = codes.take(batch.version.codes)
    unanswered = blank & (versions >= 0)
    if len(known) > 1:
        unanswered &= batch.version.present | ~batch.has_id
    errors = batch.row_errors
    errors.reject(errors.good & blank & ~unanswered & ~batch.actual.present, _NO_VERSION)
    return unanswered, versions[unanswered]
