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
_OF_ONE_CLASS_A_ROW = {"majority_baseline", "balanced_accuracy", "mcc", "kappa"}
_OF_ONE_CLASS_A_ROW |= {"brier_score", "log_loss"}


def _unless_multilabel(usual: Any, instead: Callable[[WindowStats], Any]) -> Any:
    return usual and (lambda s: instead(s) if s.multilabel else usual(s))


def adapted(metric: Metric) -> Metric:
    """A metric that also suits multilabel stats. One for each class does so as it is."""
    if metric.per_class:
        return metric
    if metric.key in _OF_ROWS:
        parts = {name: getattr(metric, name) for name in ("formula", "interval", "cases")}
        return replace(metric, **{name: own and _of_rows(own) for name, own in parts.items()})
    # The counts do not say how one row's errors go together, which an average's interval needs.
    interval = _unless_multilabel(metric.interval, lambda s: (all_nan(s), all_nan(s)))
    if metric.key in _OF_ONE_CLASS_A_ROW or metric.of_positive:
        formula = _unless_multilabel(metric.formula, all_nan)
        return replace(metric, formula=formula, interval=interval, multilabel=False)
    return replace(metric, interval=interval)


def _of_rows(formula: Callable[[WindowStats], Any]) -> Any:
    return lambda s: formula(s.whole)


def _hamming_loss(s: WindowStats) -> Floats:
    if not s.multilabel:
        return all_nan(s)
    return ratio((s.fp + s.fn).sum(axis=1), sum(s.margins, np.zeros(s.shape)).sum(axis=1))


HAMMING_LOSS = Metric(
    "hamming_loss",
    "(FP + FN) / (pairs * classes): share of a multilabel model's decisions that were wrong.",
    _hamming_loss,
    per_class=False,
    better="lower",
    needs="multilabel",
)
