"""The warning that `score` is not the positive class's probability."""

import numpy as np

from monitor.counts.bins import BINS, EDGES, NO_SCORE
from monitor.errors import quoted
from monitor.metrics.histogram import positive_code
from monitor.metrics.warnings.scope import Scope

# Under one threshold, every flagged row outscores every other. Thresholds that differ between
# rows spoil a little of that order.
_IN_ORDER, _REVERSED, _MIN_REVERSED = 0.95, 0.1, 10


def score_looks_like_confidence(scope: Scope) -> str | None:
    """Whether the scores fail to put the predicted positives above the other predictions."""
    stats, found = scope.stats, scope.stats.predictions
    if not found.bin.any() or (code := positive_code(stats)) is None:
        return None
    positive, classes = quoted(stats.classes.positive), max(2, len(stats.classes.names))
    if scope.model and scope.model.config.score_is == "confidence":
        if np.count_nonzero(stats.prediction_counts[0]) <= 2:
            return None
        return (
            f"With over two classes, a confidence does not give the probability of {positive}, so "
            "the figures of the scores are wrong. Send `score_<class>` for each class, or set "
            "`scores: false`."
        )
    wanted = (found.slice == 0) & (found.bin != NO_SCORE)
    flagged, others = (
        np.bincount(found.bin[own], found.count[own], BINS)
        for own in (wanted & (found.column == code), wanted & (found.column != code))
    )
    if not (pairs := flagged.sum() * others.sum()):
        return None
    # A tie counts as in order: a threshold may lie within a bin.
    in_order = (flagged * others.cumsum()).sum() / pairs
    if in_order < _IN_ORDER and EDGES[found.bin[wanted].min() - 1] >= 1 / classes - 0.001:
        return (
            f"No score is under {1 / classes:.2g}, and rows that are not predicted {positive} "
            f"score high too, but `score` is read as the probability of {positive}. If it is the "
            "predicted class's, set `score_is: confidence` (--score-is confidence)."
        )
    if in_order < _REVERSED and min(flagged.sum(), others.sum()) >= _MIN_REVERSED:
        return (
            f"Scores are lowest where {positive} is predicted, but `score` is read as its "
            "probability. If it is another class's, name that one as `positive` (--positive)."
        )
    return None
