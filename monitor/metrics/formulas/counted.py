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


def _interval(stats: WindowStats, split: Split) -> Pair:
    """The 95% interval of a proportion, allowing for weights and adjustments if there are any."""
    if stats.adjusted_by:
        return weighted_wilson(*split(moments(stats)))
    successes, failures = split(stats.margins)
    return wilson(successes, successes + failures)


def _proportion(
    name: str, help_text: str, split: Split, per_class: bool = True, **options: Any
) -> Metric:
    """A metric that is successes over successes plus failures, as `split` gives those."""
    return Metric(
        name,
        help_text,
        lambda stats: _share(*split(stats.margins)),
        per_class,
        interval=partial(_interval, split=split),
        cases=lambda stats: np.add(*split(stats.margins)),
        **options,
    )


def _of_predictions(
    name: str, help_text: str, compute: Callable[[WindowStats], Pair], **options: Any
) -> Metric:
    """A metric that is a share of the predictions, and so is never adjusted or withheld.

    `compute` gives the numerator and the denominator.
    """
    return Metric(
        name,
        help_text,
        lambda stats: ratio(*compute(stats)),
        interval=lambda stats: wilson(*compute(stats)),
        cases=lambda stats: compute(stats)[1],
        can_be_withheld=False,
        **options,
    )


def _count(
    name: str, help_text: str, compute: Formula, better: Direction, **options: Any
) -> Metric:
    """A metric that is an exact count of real cases, with no weight or adjustment."""
    per_class = options.pop("per_class", True)
    return Metric(
        name, help_text, lambda stats: compute(stats.counted), per_class, better, "count", **options
    )


def _cell_count(
    name: str, help_text: str, compute: Formula, better: Direction, **options: Any
) -> list[Metric]:
    """An exact count, and a second metric that is the same count weighted and adjusted.

    Ratios are pooled across several instances of the service from the second.
    """
    exact = _count(name, help_text, compute, better, by_segment=True, **options)
    adjusted = replace(
        exact,
        name=f"adjusted_{name}",
        help=f"The estimate of {name} that the ratios use, with weights and adjustments.",
        formula=lambda stats: compute(stats) if stats.adjusted_by else compute(stats) * np.nan,
        unit="total",
        needs="adjustment",
        can_be_withheld=False,
    )
    return [exact, adjusted]


def _jaccard(margins: Margins) -> Pair:
    return margins.tp, margins.fp + margins.fn


def _f1_interval(stats: WindowStats) -> Pair:
    # F1 is no proportion, but J = TP / (TP + FP + FN) is, and F1 = 2J / (1 + J) rises with it.
    low, high = _interval(stats, _jaccard)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _f_split(margins: Margins, beta: float = 1) -> Pair:
    """The successes and failures whose proportion is the F-beta score."""
    return (1 + beta**2) * margins.tp, beta**2 * margins.fn + margins.fp


def _predicted_share(stats: WindowStats) -> Pair:
    made = stats.whole.prediction_counts.sum(axis=1, keepdims=True)
    return stats.prediction_counts, np.broadcast_to(made, stats.shape)


def _disagreement(first: Floats, second: Floats) -> Floats:
    """The chance that independent draws from two sets of class totals differ, times both sums."""
    return np.asarray((first * (first.sum(axis=1, keepdims=True) - second)).sum(axis=1))


def _beyond_chance(stats: WindowStats) -> Floats:
    """The numerator of MCC and of kappa: the errors expected by chance less those made, times n."""
    errors = stats.fn.sum(axis=1) * stats.support.sum(axis=1)
    return np.asarray(_disagreement(stats.support, stats.predicted) - errors)


def _mcc(stats: WindowStats) -> Floats:
    # Blank predictions that count as errors are part of the support, and are treated as one more
    # predicted class.
    blank = (stats.support - stats.predicted).sum(axis=1) * stats.unanswered_are_errors
    of_predicted = _disagreement(
        stats.predicted, stats.predicted
    ) + 2 * blank * stats.predicted.sum(axis=1)
    spread = _disagreement(stats.support, stats.support) * of_predicted
    return ratio(_beyond_chance(stats), np.sqrt(spread))


def _kappa(stats: WindowStats) -> Floats:
    return ratio(_beyond_chance(stats), _disagreement(stats.support, stats.predicted))


_SPLITS: dict[str, Split] = {
    "precision": lambda margins: (margins.tp, margins.fp),
    "recall": lambda margins: (margins.tp, margins.fn),
    "f1": _f_split,
    "specificity": lambda margins: (margins.tn, margins.fp),
    "false_positive_rate": lambda margins: (margins.fp, margins.tn),
    "false_negative_rate": lambda margins: (margins.fn, margins.tp),
    "negative_predictive_value": lambda margins: (margins.tn, margins.fn),
}
# Intervals are computed for a whole group of averages at once, which costs little more than for
# one. The scrape needs only the first group, and reports need both.
_GROUPS = (tuple(_SPLITS)[:3], tuple(_SPLITS)[3:])


@cached_on_stats
def _average_intervals(_: WindowStats) -> dict[tuple[str, ...], Pair]:
    """A cache, kept on the stats, of the intervals of each group of averages."""
    return {}


def _average_interval(stats: WindowStats, name: str, weighted: bool) -> Pair:
    cached, group = _average_intervals(stats), _GROUPS[name not in _GROUPS[0]]
    if group not in cached:
        cached[group] = averages.intervals(stats, [_SPLITS[member] for member in group])
    low, high = (ends[int(weighted), group.index(name)] for ends in cached[group])
    return low, high


def _averages(metric: Metric, compute: Callable[[WindowStats], Pair]) -> list[Metric]:
    """A metric's macro, micro and weighted averages. `compute` gives its successes and failures."""

    def averaged(kind: str, how: str, formula: Formula, interval: Any) -> Metric:
        help_text = f"The {kind} average of {metric.name}: {how}."
        return Metric(
            metric.name, help_text, formula, False, metric.better, interval=interval, average=kind
        )

    def mean(stats: WindowStats, weighted: bool) -> Floats:
        # A class with no cases is left out, but one whose figure is unknown cannot be.
        successes, failures = compute(stats)
        average = averages.mean(_share(successes, failures), stats.support if weighted else 1)
        return (
            np.where(np.isnan(successes + failures).any(axis=1), np.nan, average)
            if stats.scale
            else average
        )

    def micro(stats: WindowStats) -> Floats:
        return _share(*(side.sum(axis=1) for side in compute(stats)))

    macro, weighted = (
        metric.interval and partial(_average_interval, name=metric.name, weighted=is_weighted)
        for is_weighted in (False, True)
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
    lambda margins: (margins.tp.sum(axis=1), margins.fn.sum(axis=1)),
    per_class=False,
    by_segment=True,
)


def _rate(name: str, help_text: str, **options: Any) -> list[Metric]:
    """A per-class proportion and its three averages."""
    metric = _proportion(name, help_text, split := _SPLITS[name], **options)
    return [metric, *_averages(metric, lambda stats: split(stats.margins))]


def _f_score(
    name: str, help_text: str, compute: Callable[[WindowStats], Pair], **options: Any
) -> list[Metric]:
    metric = replace(
        _proportion(name, help_text, _jaccard),
        formula=lambda stats: _share(*compute(stats)),
        **options,
    )
    return [metric, *_averages(metric, compute)]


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
        lambda stats: _f_split(stats.margins),
        interval=_f1_interval,
        by_segment=True,
    ),
    *_f_score(
        "fbeta",
        "F-score that weighs recall beta times as much as precision.",
        lambda stats: _f_split(stats.margins, stats.beta),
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
        lambda margins: (margins.tp + margins.tn, margins.fp + margins.fn),
    ),
    *_cell_count(
        "true_positives", "Pairs of the class predicted as it.", lambda stats: stats.tp, "higher"
    ),
    *_cell_count(
        "false_positives", "Other pairs predicted as the class.", lambda stats: stats.fp, "lower"
    ),
    *_cell_count(
        "false_negatives",
        "Pairs of the class predicted otherwise.",
        lambda stats: stats.fn,
        "lower",
    ),
    _count(
        "true_negatives",
        "Other pairs not predicted as the class.",
        lambda stats: stats.tn,
        "higher",
    ),
    _count(
        "support", "Pairs whose actual class is the class.", lambda stats: stats.support, "neither"
    ),
    _of_predictions(
        "coverage",
        "Share of predictions of the class that have an outcome.",
        lambda stats: (
            stats.with_unpaired.counted.predicted,
            stats.with_unpaired.prediction_counts,
        ),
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
        lambda stats: ratio(stats.support.max(axis=1, initial=0), stats.support.sum(axis=1)),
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
        lambda stats: stats.support.sum(axis=1),
        "neither",
        per_class=False,
    ),
    _count(
        "awaiting_outcome",
        "Predictions that have no outcome and may still get one.",
        lambda stats: stats.with_unpaired.awaiting.sum(axis=1),
        "neither",
        per_class=False,
        cases=lambda stats: stats.with_unpaired.prediction_counts.sum(axis=1),
    ),
    _of_predictions(
        "coverage",
        "Share of predictions that have an outcome.",
        lambda stats: (
            stats.with_unpaired.pairs,
            stats.with_unpaired.prediction_counts.sum(axis=1),
        ),
        per_class=False,
    ),
]
