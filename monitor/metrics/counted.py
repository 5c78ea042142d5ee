"""The metrics of the confusion matrix. To add one, add an entry to `METRICS`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from monitor.metrics.metric import Direction, Formula, Metric
from monitor.metrics.window_stats import Floats, WindowStats, ratio

Fraction = Callable[[WindowStats], tuple[Floats, Floats]]
_Z = 1.959963984540054
_TP, _FP, _FN, _PAIRS = map(attrgetter, ("tp", "fp", "fn", "pairs"))


def wilson(hits: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """The 95% Wilson interval of a proportion."""
    share, size = ratio(hits, trials), trials + _Z**2
    centre = (hits + _Z**2 / 2) / size
    half = _Z * np.sqrt(trials * share * (1 - share) + _Z**2 / 4) / size
    return np.where(share == 0, 0, centre - half), np.where(share == 1, 1, centre + half)


def _proportion(name: str, text: str, of: Fraction, per_class: bool = True, **more: Any) -> Metric:
    return Metric(
        name,
        text,
        lambda s: ratio(*of(s)),
        per_class,
        interval=lambda s: wilson(*of(s)),
        cases=lambda s: of(s)[1],
        **more,
    )


def _count(name: str, text: str, of: Formula, better: Direction, **more: Any) -> Metric:
    return Metric(name, text, of, more.pop("per_class", True), better, "count", **more)


_segment_count = partial(_count, by_segment=True)


def _f1_trials(s: WindowStats) -> Floats:
    return s.tp + s.fp + s.fn


def _f1_interval(s: WindowStats) -> tuple[Floats, Floats]:
    # F1 is no proportion, but J = TP / (TP + FP + FN) is, and F1 = 2J / (1 + J) rises with it.
    low, high = wilson(s.tp, _f1_trials(s))
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _f(s: WindowStats, beta: float) -> tuple[Floats, Floats]:
    return (1 + beta**2) * s.tp, beta**2 * s.support + s.predicted


def _of_total(counts: Floats) -> tuple[Floats, Floats]:
    return counts, np.broadcast_to(counts.sum(axis=1)[:, None], counts.shape)


def _mcc(s: WindowStats) -> Floats:
    square = s.pairs**2
    spread = (square - (s.predicted**2).sum(axis=1)) * (square - (s.support**2).sum(axis=1))
    return ratio(s.tp.sum(axis=1) * s.pairs - _chance(s), np.sqrt(spread))


def _kappa(s: WindowStats) -> Floats:
    return ratio(s.tp.sum(axis=1) * s.pairs - _chance(s), s.pairs**2 - _chance(s))


def _chance(s: WindowStats) -> Floats:
    return np.asarray((s.support * s.predicted).sum(axis=1))


def mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """The weighted mean over classes, leaving out those that are undefined."""
    defined = ~np.isnan(values)
    return ratio(
        np.where(defined, values * weights, 0).sum(axis=1), (defined * weights).sum(axis=1)
    )


def _weighted(values: Floats, support: Floats) -> Floats:
    # Where the defined classes have no support between them, they count equally, as in sklearn.
    by_support = mean(values, support)
    return np.where(np.isnan(by_support), mean(values), by_support)


def _averages(metric: Metric, of: Fraction, correct: Metric) -> list[Metric]:
    def averaged(kind: str, how: str, formula: Formula, **more: Any) -> Metric:
        text = f"The {kind} average of {metric.name}: {how}."
        return Metric(metric.name, text, formula, False, metric.better, average=kind, **more)

    def micro(s: WindowStats) -> Floats:
        part, whole = of(s)
        return ratio(part.sum(axis=1), whole.sum(axis=1))

    # Each pair has one predicted and one actual class, so these micro averages are the accuracy.
    exact = correct.interval if metric.name in ("precision", "recall", "f1", "fbeta") else None
    return [
        averaged("macro", "each class counts equally", lambda s: mean(metric.formula(s))),
        averaged("micro", "counts are pooled over classes", micro, interval=exact),
        averaged(
            "weighted",
            "each class counts by its support",
            lambda s: _weighted(metric.formula(s), s.support),
        ),
    ]


_ACCURACY = _proportion(
    "accuracy",
    "Share of pairs predicted correctly.",
    lambda s: (s.tp.sum(axis=1), s.pairs),
    per_class=False,
    by_segment=True,
)


def _rate(name: str, text: str, of: Fraction, **more: Any) -> list[Metric]:
    """A per-class fraction and its three averages."""
    metric = replace(_proportion(name, text, of), **more)
    return [metric, *_averages(metric, of, _ACCURACY)]


METRICS = [
    *_rate(
        "precision",
        "TP / (TP + FP): share of predictions of the class that were right.",
        lambda s: (s.tp, s.predicted),
        by_segment=True,
    ),
    *_rate(
        "recall",
        "TP / (TP + FN): share of actual cases of the class that were found.",
        lambda s: (s.tp, s.support),
        by_segment=True,
    ),
    *_rate(
        "f1",
        "2TP / (2TP + FP + FN): harmonic mean of precision and recall.",
        lambda s: _f(s, 1),
        interval=_f1_interval,
        cases=_f1_trials,
        by_segment=True,
    ),
    *_rate(
        "fbeta",
        "F-score that weighs recall beta times as much as precision.",
        lambda s: _f(s, s.beta),
        interval=None,
        cases=_f1_trials,
    ),
    *_rate(
        "specificity",
        "TN / (TN + FP): share of other classes' cases not taken for the class.",
        lambda s: (s.tn, s.tn + s.fp),
    ),
    *_rate(
        "false_positive_rate",
        "FP / (FP + TN): share of other classes' cases taken for the class.",
        lambda s: (s.fp, s.tn + s.fp),
        better="lower",
    ),
    *_rate(
        "false_negative_rate",
        "FN / (FN + TP): share of actual cases of the class that were missed.",
        lambda s: (s.fn, s.support),
        better="lower",
    ),
    *_rate(
        "negative_predictive_value",
        "TN / (TN + FN): share of predictions of other classes that were not the class.",
        lambda s: (s.tn, s.tn + s.fn),
    ),
    _proportion(
        "accuracy",
        "(TP + TN) / pairs: accuracy of the class against the rest.",
        lambda s: (s.tp + s.tn, s.tp + s.tn + s.fp + s.fn),
    ),
    _segment_count("true_positives", "Pairs of the class predicted as it.", _TP, "higher"),
    _segment_count("false_positives", "Other pairs predicted as the class.", _FP, "lower"),
    _segment_count("false_negatives", "Pairs of the class predicted otherwise.", _FN, "lower"),
    _count("true_negatives", "Other pairs not predicted as the class.", lambda s: s.tn, "higher"),
    _count("support", "Pairs whose actual class is the class.", lambda s: s.support, "neither"),
    _proportion(
        "coverage",
        "Share of predictions of the class that have an outcome.",
        lambda s: (s.with_unpaired.predicted, s.with_unpaired.prediction_counts),
    ),
    _proportion(
        "predicted_share",
        "Share of predictions that are of the class. It needs no outcomes.",
        lambda s: _of_total(s.prediction_counts),
        better="neither",
    ),
    _ACCURACY,
    Metric(
        "majority_baseline",
        "Accuracy of always predicting the most frequent actual class.",
        lambda s: ratio(s.support.max(axis=1, initial=0), s.pairs),
        per_class=False,
        better="neither",
    ),
    Metric(
        "balanced_accuracy",
        "Mean recall of the classes that occur.",
        lambda s: mean(ratio(s.tp, s.support)),
        per_class=False,
    ),
    Metric("mcc", "Matthews correlation coefficient, from -1 to 1.", _mcc, False, unit="number"),
    Metric("kappa", "Cohen's kappa: agreement beyond chance.", _kappa, False, unit="number"),
    _segment_count(
        "pairs", "Predictions that have an outcome.", _PAIRS, "neither", per_class=False
    ),
    _count(
        "awaiting_outcome",
        "Predictions that have no outcome and may still get one.",
        lambda s: s.with_unpaired.awaiting.sum(axis=1),
        "neither",
        per_class=False,
        cases=lambda s: s.with_unpaired.prediction_counts.sum(axis=1),
    ),
    _proportion(
        "coverage",
        "Share of predictions that have an outcome.",
        lambda s: (s.with_unpaired.pairs, s.with_unpaired.prediction_counts.sum(axis=1)),
        per_class=False,
    ),
]
