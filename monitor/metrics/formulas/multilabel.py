"""What each metric of the catalog means for a multilabel model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.metrics.formulas.scored import all_nan
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import WindowStats

# These are about a row as a whole. Its prediction is right if it is exactly the actual set.
_OF_ROWS = {"accuracy", "pairs", "adjusted_pairs", "awaiting_outcome", "coverage", "assumed_share"}
# These need each row to have exactly one class, so a multilabel model does not have them.
_OF_ONE_CLASS_A_ROW = {"majority_baseline", "balanced_accuracy", "mcc", "kappa"}
_OF_ONE_CLASS_A_ROW |= {"brier_score", "log_loss"}


def _unless_multilabel(usual: Any, instead: Callable[[WindowStats], Any]) -> Any:
    """A function that calls `instead` on multilabel stats. It is None if `usual` is None."""
    return usual and (lambda stats: instead(stats) if stats.multilabel else usual(stats))


def adapted(metric: Metric) -> Metric:
    """The same metric, extended to multilabel stats. A per-class metric needs no change."""
    if metric.per_class:
        return metric
    if metric.key in _OF_ROWS:
        parts = {name: getattr(metric, name) for name in ("formula", "interval", "cases")}
        return replace(
            metric, **{name: function and _of_rows(function) for name, function in parts.items()}
        )
    # An average's interval needs to know which errors occur in the same row, and the counts do not
    # say.
    interval = _unless_multilabel(metric.interval, lambda stats: (all_nan(stats), all_nan(stats)))
    if metric.key in _OF_ONE_CLASS_A_ROW or metric.of_positive:
        formula = _unless_multilabel(metric.formula, all_nan)
        return replace(metric, formula=formula, interval=interval, multilabel=False)
    return replace(metric, interval=interval)


def _of_rows(formula: Callable[[WindowStats], Any]) -> Any:
    return lambda stats: formula(stats.whole)


def _hamming_loss(stats: WindowStats) -> Floats:
    if not stats.multilabel:
        return all_nan(stats)
    return ratio(
        (stats.fp + stats.fn).sum(axis=1), sum(stats.margins, np.zeros(stats.shape)).sum(axis=1)
    )


HAMMING_LOSS = Metric(
    "hamming_loss",
    "(FP + FN) / (pairs * classes): share of a multilabel model's decisions that were wrong.",
    _hamming_loss,
    per_class=False,
    better="lower",
    needs="multilabel",
)
