"""The metrics of the confusion matrix. To add one, add an entry to `METRICS`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from monitor.metrics.intervals import moments, weighted_wilson, wilson
from monitor.metrics.margins import Margins
from monitor.metrics.metric import Direction, Formula, Metric
from monitor.metrics.window_stats import Floats, WindowStats, ratio

Pair = tuple[Floats, Floats]
Split = Callable[[Margins], Pair]
"""The successes and the failures of a proportion."""


def _share(successes: Floats, failures: Floats) -> Floats:
    return ratio(successes, successes + failures)


def _interval(s: WindowStats, split: Split) -> Pair:
    if s.adjusted_by:
        return weighted_wilson(*split(moments(s)))
    successes, failures = split(s.margins)
    return wilson(successes, successes + failures)


def _proportion(name: str, text: str, split: Split, per_class: bool = True, **more: Any) -> Metric:
    return Metric(
        name,
        text,
        lambda s: _share(*split(s.margins)),
        per_class,
        interval=partial(_interval, split=split),
        cases=lambda s: np.add(*split(s.margins)),
        **more,
    )


def _of_predictions(name: str, text: str, of: Callable[[WindowStats], Pair], **more: Any) -> Metric:
    """A share of the predictions, given as part and whole. It is never adjusted."""
    return Metric(
        name,
        text,
        lambda s: ratio(*of(s)),
        interval=lambda s: wilson(*of(s)),
        cases=lambda s: of(s)[1],
        **more,
    )


def _count(name: str, text: str, of: Formula, better: Direction, **more: Any) -> Metric:
    per_class = more.pop("per_class", True)
    return Metric(name, text, lambda s: of(s.counted), per_class, better, "count", **more)


def _cell_count(name: str, text: str, of: Formula, better: Direction) -> list[Metric]:
    """An exact count, and its adjusted twin, from which ratios are pooled across instances."""
    exact = _count(name, text, of, better, by_segment=True)
    adjusted = replace(
        exact,
        name=f"adjusted_{name}",
        help=f"The estimate of {name} that the ratios use, with weights and adjustments.",
        formula=lambda s: of(s) if s.adjusted_by else np.full(s.shape, np.nan),
        unit="total",
        needs="adjustment",
    )
    return [exact, adjusted]


def _jaccard(m: Margins) -> Pair:
    return m.tp, m.fp + m.fn


def _f1_interval(s: WindowStats) -> Pair:
    # F1 is no proportion, but J = TP / (TP + FP + FN) is, and F1 = 2J / (1 + J) rises with it.
    low, high = _interval(s, _jaccard)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _f(s: WindowStats, beta: float) -> Pair:
    return (1 + beta**2) * s.tp, beta**2 * s.fn + s.fp


def _of_total(counts: Floats) -> Pair:
    return counts, np.broadcast_to(counts.sum(axis=1)[:, None], counts.shape)


def _disagreement(first: Floats, second: Floats) -> Floats:
    """How often two independent draws with these class totals differ, times both totals."""
    return np.asarray((first * (second.sum(axis=1, keepdims=True) - second)).sum(axis=1))


def _beyond_chance(s: WindowStats) -> Floats:
    errors = s.fn.sum(axis=1) * s.support.sum(axis=1)
    return np.asarray(_disagreement(s.support, s.predicted) - errors)


def _mcc(s: WindowStats) -> Floats:
    spread = _disagreement(s.support, s.support) * _disagreement(s.predicted, s.predicted)
    return ratio(_beyond_chance(s), np.sqrt(spread))


def _kappa(s: WindowStats) -> Floats:
    return ratio(_beyond_chance(s), _disagreement(s.support, s.predicted))


def mean(values: Floats, weights: Floats | float = 1.0) -> Floats:
    """The weighted mean over classes, leaving out those that are undefined."""
    defined = ~np.isnan(values)
    return ratio(
        np.where(defined, values * weights, 0).sum(axis=1), (defined * weights).sum(axis=1)
    )


def _weighted(values: Floats, support: Floats) -> Floats:
    # Where the defined classes have no support between them, they count equally, as in sklearn.
    by_support = mean(values, support)
    return np.where(np.isnan(by_support) & ~np.isnan(support).any(axis=1), mean(values), by_support)


def _averages(metric: Metric, of: Callable[[WindowStats], Pair]) -> list[Metric]:
    def averaged(kind: str, how: str, formula: Formula, **more: Any) -> Metric:
        text = f"The {kind} average of {metric.name}: {how}."
        return Metric(metric.name, text, formula, False, metric.better, average=kind, **more)

    def micro(s: WindowStats) -> Floats:
        return _share(*(side.sum(axis=1) for side in of(s)))

    # Each pair has one predicted and one actual class, so these micro averages are the accuracy.
    exact = _ACCURACY.interval if metric.name in ("precision", "recall", "f1", "fbeta") else None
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
    lambda m: (m.tp.sum(axis=1), m.fn.sum(axis=1)),
    per_class=False,
    by_segment=True,
)


def _rate(name: str, text: str, split: Split, **more: Any) -> list[Metric]:
    """A per-class proportion and its three averages."""
    metric = _proportion(name, text, split, **more)
    return [metric, *_averages(metric, lambda s: split(s.margins))]


def _f_score(name: str, text: str, of: Callable[[WindowStats], Pair], **more: Any) -> list[Metric]:
    metric = replace(_proportion(name, text, _jaccard), formula=lambda s: _share(*of(s)), **more)
    return [metric, *_averages(metric, of)]


METRICS = [
    *_rate(
        "precision",
        "TP / (TP + FP): share of predictions of the class that were right.",
        lambda m: (m.tp, m.fp),
        by_segment=True,
    ),
    *_rate(
        "recall",
        "TP / (TP + FN): share of actual cases of the class that were found.",
        lambda m: (m.tp, m.fn),
        by_segment=True,
    ),
    *_f_score(
        "f1",
        "2TP / (2TP + FP + FN): harmonic mean of precision and recall.",
        lambda s: _f(s, 1),
        interval=_f1_interval,
        by_segment=True,
    ),
    *_f_score(
        "fbeta",
        "F-score that weighs recall beta times as much as precision.",
        lambda s: _f(s, s.beta),
        interval=None,
    ),
    *_rate(
        "specificity",
        "TN / (TN + FP): share of other classes' cases not taken for the class.",
        lambda m: (m.tn, m.fp),
    ),
    *_rate(
        "false_positive_rate",
        "FP / (FP + TN): share of other classes' cases taken for the class.",
        lambda m: (m.fp, m.tn),
        better="lower",
    ),
    *_rate(
        "false_negative_rate",
        "FN / (FN + TP): share of actual cases of the class that were missed.",
        lambda m: (m.fn, m.tp),
        better="lower",
    ),
    *_rate(
        "negative_predictive_value",
        "TN / (TN + FN): share of predictions of other classes that were not the class.",
        lambda m: (m.tn, m.fn),
    ),
    _proportion(
        "accuracy",
        "(TP + TN) / pairs: accuracy of the class against the rest.",
        lambda m: (m.tp + m.tn, m.fp + m.fn),
    ),
    *_cell_count("true_positives", "Pairs of the class predicted as it.", lambda s: s.tp, "higher"),
    *_cell_count("false_positives", "Other pairs predicted as the class.", lambda s: s.fp, "lower"),
    *_cell_count(
        "false_negatives", "Pairs of the class predicted otherwise.", lambda s: s.fn, "lower"
    ),
    _count("true_negatives", "Other pairs not predicted as the class.", lambda s: s.tn, "higher"),
    _count("support", "Pairs whose actual class is the class.", lambda s: s.support, "neither"),
    _of_predictions(
        "coverage",
        "Share of predictions of the class that have an outcome.",
        lambda s: (s.with_unpaired.counted.predicted, s.with_unpaired.prediction_counts),
        per_class=True,
    ),
    _of_predictions(
        "predicted_share",
        "Share of predictions that are of the class. It needs no outcomes.",
        lambda s: _of_total(s.prediction_counts),
        per_class=True,
        better="neither",
    ),
    _ACCURACY,
    Metric(
        "majority_baseline",
        "Accuracy of always predicting the most frequent actual class.",
        lambda s: ratio(s.support.max(axis=1, initial=0), s.support.sum(axis=1)),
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
    _count(
        "pairs",
        "Predictions that have an outcome.",
        lambda s: s.pairs,
        "neither",
        per_class=False,
        by_segment=True,
    ),
    _count(
        "awaiting_outcome",
        "Predictions that have no outcome and may still get one.",
        lambda s: s.with_unpaired.awaiting.sum(axis=1),
        "neither",
        per_class=False,
        cases=lambda s: s.with_unpaired.prediction_counts.sum(axis=1),
    ),
    _of_predictions(
        "coverage",
        "Share of predictions that have an outcome.",
        lambda s: (s.with_unpaired.pairs, s.with_unpaired.prediction_counts.sum(axis=1)),
        per_class=False,
    ),
]
PRECISION, RECALL = (next(m for m in METRICS if m.key == key) for key in ("precision", "recall"))
