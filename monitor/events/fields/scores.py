"""From what a model gives as its score to the probability of a class."""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from monitor.events.coded import Coded
from monitor.events.columns import Floats
from monitor.events.fields.booleans import spelling
from monitor.events.schema import ScoreIs

_LARGEST = 1e300


class Scale(NamedTuple):
    """A way of writing scores other than as probabilities."""

    low: float
    high: float
    to_probability: Callable[[Floats], Floats]


def is_confidence(score_is: ScoreIs) -> bool:
    """Whether a score is about the predicted class, and not about the positive one."""
    return score_is.endswith("confidence")


def sigmoid(logits: Floats) -> Floats:
    """Log odds as probabilities. NaN stays NaN."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))


# Rounded, so that a score that was at a threshold stays at it.
PERCENT = Scale(0, 100, lambda scores: (scores / 100).round(15))
LOGIT = Scale(-math.inf, math.inf, sigmoid)
_LOGARITHM = Scale(-math.inf, 0, np.exp)
SCALES: dict[ScoreIs, Scale] = {
    "percent": PERCENT,
    "percent_confidence": PERCENT,
    "log_probability": _LOGARITHM,
    "log_confidence": _LOGARITHM,
    "logit": LOGIT,
}


def softmax(logits: dict[str, Floats]) -> dict[str, Floats]:
    """Each class's logits as probabilities. A row's only logit is taken as its class's log odds.

    >>> softmax({"a": np.array([3.0, 0.0]), "b": np.array([3.0, np.nan])})
    {'a': array([0.5, 0.5]), 'b': array([0.5, nan])}
    """
    if not logits:
        return {}
    stacked = np.array(list(logits.values())).clip(-_LARGEST, _LARGEST)
    powers = np.exp(stacked - np.fmax.reduce(stacked))
    # Added class by class, so that a row's rounding does not depend on the size of its batch.
    shares = powers / sum(np.nan_to_num(powers))
    has_one_score = np.count_nonzero(~np.isnan(stacked), axis=0) == 1
    return dict(zip(logits, np.where(has_one_score, sigmoid(stacked), shares), strict=True))


def of_positive(
    confidence: Floats, predicted: Coded, positive: str | None, declared: Collection[str] = ()
) -> Floats:
    """Convert a binary model's confidence in its prediction to the positive class's probability.

    If `positive` is None, the positive class is 1 or true. A row with no prediction gets NaN.
    """
    name = positive or "1"
    known = {name, *declared}
    is_positive = [
        spelling(predicted_name or "", known) == name for predicted_name in predicted.names
    ]
    predicts_positive = np.array(is_positive, bool).take(predicted.codes)
    # Unrounded, 1 - 0.9 would miss the threshold 0.1.
    probability = np.where(predicts_positive, confidence, (1 - confidence).round(15))
    return np.where(predicted.present, probability, np.nan)
