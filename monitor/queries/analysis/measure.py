"""Reads any metric of the catalog as a success rate over some number of trials.

The tests for a fall are tests of proportions, and this lets them serve every metric.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.core.errors import InputError, listed, one_of
from monitor.metrics import catalog
from monitor.metrics.formulas.top_k import hits_and_misses
from monitor.metrics.intervals import Z
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import Classes, WindowStats


class ErrorKind(NamedTuple):
    """What a metric counts as an error. `counts` gives the right cases and the wrong ones."""

    noun: str
    counts: Callable[[WindowStats], tuple[Floats, Floats]]
    of_actual: bool = True
    """Whether a case of the class, predicted as another, is such an error."""
    of_predicted: bool = True
    """Whether a case of another class, predicted as this one, is such an error."""


_MISSES = ErrorKind("misses", lambda s: (s.tp, s.fn), of_predicted=False)
_FALSE_ALARMS = ErrorKind("false positives", lambda s: (s.tn, s.fp), of_actual=False)
_WRONG = ErrorKind("errors", lambda s: (s.tp, s.fn))
_EITHER_WAY = ErrorKind("errors", lambda s: (s.tp, s.fp + s.fn))
_ERRORS_OF_CLASS = {
    "recall": _MISSES,
    "false_negative_rate": _MISSES,
    "negative_predictive_value": _MISSES._replace(counts=lambda s: (s.tn, s.fn)),
    "precision": _FALSE_ALARMS._replace(counts=lambda s: (s.tp, s.fp)),
    "specificity": _FALSE_ALARMS,
    "false_positive_rate": _FALSE_ALARMS,
    "accuracy": ErrorKind("errors", lambda s: (s.tp + s.tn, s.fp + s.fn)),
}
# Maps the metrics that do not run from 0 to 1 onto that range.
_AS_RATE: dict[str, Callable[[Floats], Floats]] = {
    "mcc": lambda value: (1 + value) / 2,
    "kappa": lambda value: (1 + value) / 2,
    # The geometric mean of the probability that was given to the actual class.
    "log_loss": lambda value: np.exp(-value),
}


class Figures(NamedTuple):
    """One metric over one span of time. Arrays have an entry for each slice."""

    value: Floats
    cases: Floats
    """The real cases that the value rests on."""
    size: Floats
    """The weighted number of cases: how many the real ones stand for."""
    errors: Floats
    """How many of `size` were wrong."""
    rate: Floats
    """The value on a scale from 0 to 1 on which more is better. It is 0 if there are no trials."""
    trials: Floats
    """The effective sample size: how many independent trials would make the rate as precise."""


@dataclass(frozen=True)
class Measure:
    """A metric, with the class that it is taken for."""

    metric: Metric
    class_name: str | None

    @classmethod
    def find(
        cls, name: str, classes: Classes, class_name: str | None = None, average: str | None = None
    ) -> "Measure":
        """Look a measure up by name. One with no better or worse direction is an `InputError`."""
        return cls.for_class(judgeable(name, class_name is not None, average), classes, class_name)

    @classmethod
    def for_class(cls, metric: Metric, classes: Classes, class_name: str | None) -> "Measure":
        """The measure of any metric, for the class that is named or else the positive class."""
        applies = metric.multilabel if classes.label_set else metric.needs != "multilabel"
        if not applies:
            kind = "a multilabel model" if classes.label_set else "a model that is not multilabel"
            raise InputError(f"{metric.key} does not apply to {kind}: choose one such as recall")
        if not metric.per_class:
            return cls(metric, classes.positive if metric.of_positive else None)
        chosen = classes.positive if class_name is None else class_name
        if chosen is None:
            choices = f"one of {listed(classes.names)}, or take an average such as macro_f1"
            raise InputError(f"name a class for {metric.name}: {choices}")
        return cls(metric, one_of(chosen, classes.names, "class"))

    @classmethod
    def if_class_exists(
        cls, metric: Metric, classes: Classes, class_name: str | None
    ) -> "Measure | None":
        """As `for_class`, but None if the metric needs a class that has not been seen yet."""
        if metric.per_class and class_name not in classes.names:
            return None
        return cls.for_class(metric, classes, class_name)

    @property
    def errors(self) -> ErrorKind:
        """What counts as an error. For an average or a metric of scores, any wrong prediction."""
        if self.metric.k:
            return ErrorKind("misses", partial(hits_and_misses, self.metric.k))
        if not self.metric.per_class:
            return _WRONG
        return _ERRORS_OF_CLASS.get(self.metric.name, _EITHER_WAY)

    def pick(self, stats: WindowStats, array: Floats) -> Floats:
        """Reduce an array by slice, and perhaps by class, to one entry for each slice.

        A metric of one class takes that class's column. Any other sums over the classes.
        """
        if array.ndim == 1:
            return array
        if self.metric.per_class:
            return array[:, stats.classes.index(self.class_name)]
        return np.asarray(array.sum(axis=1))

    def values(self, stats: WindowStats) -> tuple[Floats, tuple[Floats, Floats] | None]:
        """Each slice's figure, and the ends of its interval if the metric has one."""
        metric = self.metric
        # One version may lack a class that another has.
        if metric.per_class and stats.classes.index(self.class_name) is None:
            return np.full(len(stats.slices), np.nan), None
        values = self.pick(stats, metric.formula(stats))
        if not metric.interval:
            return values, None
        low, high = (self.pick(stats, end) for end in metric.interval(stats))
        return values, (low, high)

    def of(self, stats: WindowStats) -> Figures:
        """The figures of every slice."""
        metric, pick = self.metric, partial(self.pick, stats)
        counts_whole_rows = metric.key == "accuracy" and not metric.per_class
        value, cases = pick(metric.formula(stats)), pick(metric.support(stats))
        right, wrong = map(pick, self.errors.counts(stats.whole if counts_whole_rows else stats))
        rate = value if metric.better == "higher" else 1 - value
        if metric.name in _AS_RATE:
            rate = _AS_RATE[metric.name](value)
        if metric.interval and not (metric.average and stats.multilabel):
            trials = _wilson_trials(*map(pick, metric.interval(stats)))
        elif metric.per_class or metric.scored:
            trials = cases
        else:
            trials = _trials_of_mean(stats.support)
        known = (trials > 0) & ~np.isnan(rate)
        rate, trials = (np.where(known, array, 0) for array in (rate.clip(0, 1), trials))
        return Figures(value, cases, np.where(known, right + wrong, 0), wrong, rate, trials)


def judgeable(name: str, for_class: bool, average: str | None = None) -> Metric:
    """The catalog's metric, or an `InputError` if no change in it is better or worse."""
    metric = catalog.find(name, for_class=for_class, average=average)
    if reason := catalog.refusal(metric):
        raise InputError(f"{metric.key} cannot be explained or compared: {reason}")
    return metric


def _wilson_trials(low: Floats, high: Floats) -> Floats:
    """The number of trials for which a Wilson interval would have these ends.

    For unweighted data that is the number of cases. For weighted data it is the effective sample
    size that the interval was built on.
    """
    low, high = low.clip(0, 1), high.clip(0, 1)
    share = (np.sqrt(low * high) + np.sqrt((1 - low) * (1 - high))) ** 2  # n / (n + z²)
    return Z**2 * ratio(share, 1 - share)


def _trials_of_mean(support: Floats) -> Floats:
    """The effective sample size of an unweighted mean over classes. The rarest class limits it."""
    return ratio((support > 0).sum(axis=1) ** 2, np.nansum(ratio(1, support), axis=1))
