"""What scores are if they do not lie from 0 to 1. The values suggest it, and the user says."""

import numpy as np

from monitor.core.errors import listed
from monitor.events.columns import Floats
from monitor.events.schema import SCORE_PREFIX
from monitor.events.table import fold
from monitor.formats.checks import is_common
from monitor.runners.files.reading.recognition.questions import Answer, Question
from monitor.runners.files.reading.recognition.search import Search

# Scores that never pass this are more likely marks out of five or ten than percentages.
_HIGHEST_MARK = 10
# The probabilities of larger logits all round to 1, so that their order would be lost.
_LARGEST_LOGIT = 36
_REMARKS = {
    "percent": "percentages",
    "log_probability": "natural logarithms of probabilities",
    "logit": "log odds, or a classifier's raw outputs",
}


def ask_for_scale(search: Search) -> None:
    """Ask what the scores are, if many are no probabilities and the user has not said."""
    if any("score_is" in model.model_fields_set for model in search.models):
        return
    by_class = [column for column in search.free() if fold(column.name).startswith(SCORE_PREFIX)]
    classes = set(map(fold, search.class_names()))
    by_class = [c for c in by_class if fold(c.name).removeprefix(SCORE_PREFIX) in classes]
    for first in (search.held["score"] or by_class)[:1]:
        columns = [first] if search.held["score"] else [c for c in by_class if c.file is first.file]
        scores = np.column_stack([column.numbers for column in columns])
        if not is_common(int(((scores < 0) | (scores > 1)).any(axis=1).sum()), len(scores)):
            return
        text = (
            f"The scores in {listed((column.name for column in columns), 3)} run from "
            f"{np.nanmin(scores):g} to {np.nanmax(scores):g}, so they are no probabilities. "
            "What are they?"
        )
        if kind := likely_scale(scores, search.models[0].multilabel):
            answer = Answer({}, {"score_is": kind}, _REMARKS[kind])
        else:
            without = {fold(c.name) if len(columns) > 1 else "score": "" for c in columns}
            answer = Answer(without, remark="go without them, or rescale them to lie from 0 to 1")
        search.found.questions.append(Question(text, [answer]))


def likely_scale(scores: Floats, multilabel: bool = False) -> str | None:
    """The `score_is` that fits some rows of scores, if any does.

    >>> [likely_scale(np.array(rows)) for rows in ([[91], [4]], [[-0.1], [-2]], [[-3], [2]])]
    ['percent', 'log_probability', 'logit']
    >>> likely_scale(np.array([[1], [5]]))
    """
    low, high = np.nanpercentile(scores, [1, 99], method="nearest")
    if scores.shape[1] > 1 and not multilabel:
        if low >= 0 and np.nanmedian(abs(np.nansum(scores, axis=1) - 100)) < 2:
            return "percent"
        return "log_probability" if high <= 0 else "logit"
    if np.nanmax(scores) <= 0:
        return "log_probability"
    if low >= 0:
        return "percent" if _HIGHEST_MARK < high <= 100 else None
    return "logit" if high <= _LARGEST_LOGIT else None
