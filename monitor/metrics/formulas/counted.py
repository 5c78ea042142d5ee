"""The metrics of the confusion matrix. To add one, add an entry to `METRICS`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from monitor.metrics.formulas import averages
from monitor.metrics.formulas.averages import Pair, Split
from monitor.metrics.intervals import moments, weighted_wilson, wilson
from monitor.metrics.margins import Floats, Margins, ratio
from monitor.metrics.metric import Direction, Formula, Metric
from monitor.metrics.window_stats import WindowStats, cached_on_stats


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
        can_be_withheld=False,
        **more,
    )


def _count(name: str, text: str, of: Formula, better: Direction, **more: Any) -> Metric:
    per_class = more.pop("per_class", True)
    return Metric(name, text, lambda s: of(s.counted), per_class, better, "count", **more)


def _cell_count(name: str, text: str, of: Formula, better: Direction, **more: Any) -> list[Metric]:
    """An exact count, and its adjusted twin, from which ratios are pooled across instances."""
    exact = _count(name, text, of, better, by_segment=True, **more)
    adjusted = replace(
        exact,
        name=f"adjusted_{name}",
        help=f"The estimate of {name} that the ratios use, with weights and adjustments.",
        formula=lambda s: of(s) if s.adjusted_by else of(s) * np.nan,
        unit="total",
        needs="adjustment",
        can_be_withheld=False,
    )
    return [exact, adjusted]


def _jaccard(m: Margins) -> Pair:
    return m.tp, m.fp + m.fn


def _f1_interval(s: WindowStats) -> Pair:
    # F1 is no proportion, but J = TP / (TP + FP + FN) is, and F1 = 2J / (1 + J) rises with it.
    low, high = _interval(s, _jaccard)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _f(m: Margins, beta: float = 1) -> Pair:
    return (1 + beta**2) * m.tp, beta**2 * m.fn + m.fp


def _predicted_share(s: WindowStats) -> Pair:
    made = s.whole.prediction_counts.sum(axis=1, keepdims=True)
    return s.prediction_counts, np.broadcast_to(made, s.shape)


def _disagreement(first: Floats, second: Floats) -> Floats:
    """How often two independent draws with these class totals differ, times both totals."""
    return np.asarray((first * (first.sum(axis=1, keepdims=True) - second)).sum(axis=1))


def _beyond_chance(s: WindowStats) -> Floats:
    errors = s.fn.sum(axis=1) * s.support.sum(axis=1)
    return np.asarray(_disagreement(s.support, s.predicted) - errors)


def _mcc(s: WindowStats) -> Floats:
    # Blank predictions that count as errors are in the support, and are a predicted class apart.
    blank = (s.support - s.predicted).sum(axis=1) * s.unanswered_are_errors
    of_predicted = _disagreement(s.predicted, s.predicted) + 2 * blank * s.predicted.sum(axis=1)
    spread = _disagreement(s.support, s.support) * of_predicted
    return ratio(_beyond_chance(s), np.sqrt(spread))


def _kappa(s: WindowStats) -> Floats:
    return ratio(_beyond_chance(s), _disagreement(s.support, s.predicted))


_SPLITS: dict[str, Split] = {
    "precision": lambda m: (m.tp, m.fp),
    "recall": lambda m: (m.tp, m.fn),
    "f1": _f,
    "specificity": lambda m: (m.tn, m.fp),
    "false_positive_rate": lambda m: (m.fp, m.tn),
    "false_negative_rate": lambda m: (m.fn, m.tp),
    "negative_predictive_value": lambda m: (m.tn, m.fn),
}
# Several averages' intervals cost little more than one. Only reports need the second group's.
_GROUPS = (tuple(_SPLITS)[:3], tuple(_SPLITS)[3:])


@cached_on_stats
def _average_intervals(_: WindowStats) -> dict[tuple[str, ...], Pair]:
    return {}


def _average_interval(s: WindowStats, name: str, weighted: bool) -> Pair:
    kept, group = _average_intervals(s), _GROUPS[name not in _GROUPS[0]]
    if group not in kept:
        kept[group] = averages.intervals(s, [_SPLITS[own] for own in group])
    low, high = (ends[int(weighted), group.index(name)] for ends in kept[group])
    return low, high


def _averages(metric: Metric, of: Callable[[WindowStats], Pair]) -> list[Metric]:
    """The three averages, from each class's successes and failures."""

    def averaged(kind: str, how: str, formula: Formula, interval: Any) -> Metric:
        text = f"The {kind} average of {metric.name}: {how}."
        return Metric(
            metric.name, text, formula, False, metric.better, interval=interval, average=kind
        )

    def mean(s: WindowStats, weighted: bool) -> Floats:
        # A class with no cases is left out, but one whose figure is unknown cannot be.
        successes, failures = of(s)
        found = averages.mean(_share(successes, failures), s.support if weighted else 1)
        return (
            np.where(np.isnan(successes + failures).any(axis=1), np.nan, found)
            if s.scale
            else found
        )

    def micro(s: WindowStats) -> Floats:
        return _share(*(side.sum(axis=1) for side in of(s)))

    macro, weighted = (
        metric.interval and partial(_average_interval, name=metric.name, weighted=own)
        for own in (False, True)
    )
    # Each pair has one predicted and one actual class, so some averages are the accuracy.
    pooled = _ACCURACY.interval if metric.name in ("precision", "recall", "f1", "fbeta") else None
    return [
        averaged("macro", "each class counts equally", partial(mean, weighted=False), macro),
        averaged("micro", "counts are pooled over classes", micro, pooled),
        averaged(
            "weighted",
            "each class counts by its support",
            partial(mean, weighted=True),
            pooled if metric.name == "recall" else weighted,
        ),
    ]


_ACCURACY = _proportion(
    "accuracy",
    "Share of pairs predicted correctly.",
    lambda m: (m.tp.sum(axis=1), m.fn.sum(axis=1)),
    per_class=False,
    by_segment=True,
)


def _rate(name: str, text: str, **more: Any) -> list[Metric]:
    """A per-class proportion and its three averages."""
    metric = _proportion(name, text, split := _SPLITS[name], **more)
    return [metric, *_averages(metric, lambda s: split(s.margins))]


def _f_score(name: str, text: str, of: Callable[[WindowStats], Pair], **more: Any) -> list[Metric]:
    metric = replace(_proportion(name, text, _jaccard), formula=lambda s: _share(*of(s)), **more)
    return [metric, *_averages(metric, of)]


_PRECISIONS = _rate(
    "precision",
    "TP / (TP + FP): share of predictions of the class that were right.",
    by_segment=True,
)
_RECALLS = _rate(
    "recall",
    "TP / (TP + FN): share of actual cases of the class that were found.",
    by_segment=True,
)
PRECISION, RECALL, _MACRO_RECALL = _PRECISIONS[0], *_RECALLS[:2]
_SIGNED: dict[str, Any] = {"unit": "number", "bounds": (-1, 1)}
METRICS = [
    *_PRECISIONS,
    *_RECALLS,
    *_f_score(
        "f1",
        "2TP / (2TP + FP + FN): harmonic mean of precision and recall.",
        lambda s: _f(s.margins),
        interval=_f1_interval,
        by_segment=True,
    ),
    *_f_score(
        "fbeta",
        "F-score that weighs recall beta times as much as precision.",
        lambda s: _f(s.margins, s.beta),
        interval=None,
    ),
    *_rate(
        "specificity",
        "TN / (TN + FP): share of other classes' cases not taken for the class.",
    ),
    *_rate(
        "false_positive_rate",
        "FP / (FP + TN): share of other classes' cases taken for the class.",
        better="lower",
    ),
    *_rate(
        "false_negative_rate",
        "FN / (FN + TP): share of actual cases of the class that were missed.",
        better="lower",
    ),
    *_rate(
        "negative_predictive_value",
        "TN / (TN + FN): share of predictions of other classes that were not the class.",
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
        _predicted_share,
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
        _MACRO_RECALL.formula,
        per_class=False,
        interval=_MACRO_RECALL.interval,
    ),
    Metric("mcc", "Matthews correlation coefficient, from -1 to 1.", _mcc, False, **_SIGNED),
    Metric("kappa", "Cohen's kappa: agreement beyond chance.", _kappa, False, **_SIGNED),
    *_cell_count(
        "pairs",
        "Predictions that have an outcome.",
        lambda s: s.support.sum(axis=1),
        "neither",
        per_class=False,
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
