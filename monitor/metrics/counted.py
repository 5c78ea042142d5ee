"""The metrics of the confusion matrix. To add one, add an entry to `METRICS`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.metrics.metric import Direction, Formula, Metric
from monitor.metrics.window_stats import Evidence, Floats, ratio

Fraction = Callable[[Evidence], tuple[Floats, Floats]]
_Z = 1.959963984540054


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
        lambda e: ratio(*of(e)),
        per_class,
        interval=lambda e: wilson(*of(e)),
        cases=lambda e: of(e)[1],
        **more,
    )


def _count(name: str, text: str, of: Formula, better: Direction, **more: Any) -> Metric:
    return Metric(name, text, of, more.pop("per_class", True), better, "count", **more)


def _f1_trials(e: Evidence) -> Floats:
    return e.tp + e.fp + e.fn


def _f1_interval(e: Evidence) -> tuple[Floats, Floats]:
    # F1 is no proportion, but J = TP / (TP + FP + FN) is, and F1 = 2J / (1 + J) rises with it.
    low, high = wilson(e.tp, _f1_trials(e))
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _f(e: Evidence, beta: float) -> tuple[Floats, Floats]:
    return (1 + beta**2) * e.tp, beta**2 * e.support + e.predicted


def _mcc(e: Evidence) -> Floats:
    square = e.pairs**2
    spread = (square - (e.predicted**2).sum(axis=1)) * (square - (e.support**2).sum(axis=1))
    return ratio(e.tp.sum(axis=1) * e.pairs - _chance(e), np.sqrt(spread))


def _kappa(e: Evidence) -> Floats:
    return ratio(e.tp.sum(axis=1) * e.pairs - _chance(e), e.pairs**2 - _chance(e))


def _chance(e: Evidence) -> Floats:
    return np.asarray((e.support * e.predicted).sum(axis=1))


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

    def micro(e: Evidence) -> Floats:
        part, whole = of(e)
        return ratio(part.sum(axis=1), whole.sum(axis=1))

    # Each pair has one predicted and one actual class, so these micro averages are the accuracy.
    exact = correct.interval if metric.name in ("precision", "recall", "f1", "fbeta") else None
    return [
        averaged("macro", "each class counts equally", lambda e: mean(metric.formula(e))),
        averaged("micro", "counts are pooled over classes", micro, interval=exact),
        averaged(
            "weighted",
            "each class counts by its support",
            lambda e: _weighted(metric.formula(e), e.support),
        ),
    ]


_ACCURACY = _proportion(
    "accuracy",
    "Share of pairs predicted correctly.",
    lambda e: (e.tp.sum(axis=1), e.pairs),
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
        lambda e: (e.tp, e.predicted),
        by_segment=True,
    ),
    *_rate(
        "recall",
        "TP / (TP + FN): share of actual cases of the class that were found.",
        lambda e: (e.tp, e.support),
        by_segment=True,
    ),
    *_rate(
        "f1",
        "2TP / (2TP + FP + FN): harmonic mean of precision and recall.",
        lambda e: _f(e, 1),
        interval=_f1_interval,
        cases=_f1_trials,
        by_segment=True,
    ),
    *_rate(
        "fbeta",
        "F-score that weighs recall beta times as much as precision.",
        lambda e: _f(e, e.beta),
        interval=None,
        cases=_f1_trials,
    ),
    *_rate(
        "specificity",
        "TN / (TN + FP): share of other classes' cases not taken for the class.",
        lambda e: (e.tn, e.tn + e.fp),
    ),
    *_rate(
        "false_positive_rate",
        "FP / (FP + TN): share of other classes' cases taken for the class.",
        lambda e: (e.fp, e.tn + e.fp),
        better="lower",
    ),
    *_rate(
        "false_negative_rate",
        "FN / (FN + TP): share of actual cases of the class that were missed.",
        lambda e: (e.fn, e.support),
        better="lower",
    ),
    *_rate(
        "negative_predictive_value",
        "TN / (TN + FN): share of predictions of other classes that were not the class.",
        lambda e: (e.tn, e.tn + e.fn),
    ),
    _proportion(
        "accuracy",
        "(TP + TN) / pairs: accuracy of the class against the rest.",
        lambda e: (e.tp + e.tn, e.tp + e.tn + e.fp + e.fn),
    ),
    _count(
        "true_positives",
        "Pairs of the class predicted as it.",
        lambda e: e.tp,
        "higher",
        by_segment=True,
    ),
    _count(
        "false_positives",
        "Other pairs predicted as the class.",
        lambda e: e.fp,
        "lower",
        by_segment=True,
    ),
    _count(
        "false_negatives",
        "Pairs of the class predicted otherwise.",
        lambda e: e.fn,
        "lower",
        by_segment=True,
    ),
    _count("true_negatives", "Other pairs not predicted as the class.", lambda e: e.tn, "higher"),
    _count("support", "Pairs whose actual class is the class.", lambda e: e.support, "neither"),
    _proportion(
        "coverage",
        "Share of predictions of the class that have an outcome.",
        lambda e: (e.placed.predicted, e.placed.made),
    ),
    _proportion(
        "predicted_share",
        "Share of predictions that are of the class. It needs no outcomes.",
        lambda e: (e.made, np.broadcast_to(e.made.sum(axis=1)[:, None], e.made.shape)),
        better="neither",
    ),
    _ACCURACY,
    Metric(
        "majority_baseline",
        "Accuracy of always predicting the most frequent actual class.",
        lambda e: ratio(e.support.max(axis=1, initial=0), e.pairs),
        per_class=False,
        better="neither",
    ),
    Metric(
        "balanced_accuracy",
        "Mean recall of the classes that occur.",
        lambda e: mean(ratio(e.tp, e.support)),
        per_class=False,
    ),
    Metric("mcc", "Matthews correlation coefficient, from -1 to 1.", _mcc, False, unit="number"),
    Metric("kappa", "Cohen's kappa: agreement beyond chance.", _kappa, False, unit="number"),
    _count(
        "pairs",
        "Predictions that have an outcome.",
        lambda e: e.pairs,
        "neither",
        per_class=False,
        by_segment=True,
    ),
    _count(
        "awaiting_outcome",
        "Predictions that have no outcome and may still get one.",
        lambda e: e.placed.awaiting.sum(axis=1),
        "neither",
        per_class=False,
        cases=lambda e: e.placed.made.sum(axis=1),
    ),
    _proportion(
        "coverage",
        "Share of predictions that have an outcome.",
        lambda e: (e.placed.pairs, e.placed.made.sum(axis=1)),
        per_class=False,
    ),
]
