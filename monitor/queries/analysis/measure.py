"""Any figure of the catalog as a rate of success over some number of trials.

The tests for a fall are tests of proportions. This puts every metric on that footing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.core.errors import InputError, listed, one_of
from monitor.metrics import catalog
from monitor.metrics.intervals import Z
from monitor.metrics.margins import Floats, ratio
from monitor.metrics.metric import Metric
from monitor.metrics.window_stats import Classes, WindowStats


class ErrorKind(NamedTuple):
    """The errors that a metric counts: their name, and the cases that are right and wrong."""

    noun: str
    counts: Callable[[WindowStats], tuple[Floats, Floats]]
    of_actual: bool = True
    """Whether a case of the class, predicted as another, is such an error."""
    of_predicted: bool = True
    """Whether a case of another class, predicted as this one, is."""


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
_AS_RATE: dict[str, Callable[[Floats], Floats]] = {
    "mcc": lambda value: (1 + value) / 2,
    "kappa": lambda value: (1 + value) / 2,
    # The mean probability, geometrically, that was given to the actual class.
    "log_loss": lambda value: np.exp(-value),
}


class Figures(NamedTuple):
    """One metric over one span of time. Arrays have an entry for each slice."""

    value: Floats
    cases: Floats
    """The real cases that the value rests on."""
    size: Floats
    """The cases that those stand for, once weighted."""
    errors: Floats
    """How many of `size` were wrong."""
    rate: Floats
    """The value from 0 to 1, where more is better. It is 0 where there are no trials."""
    trials: Floats
    """How many independent trials would give a rate that is as precise."""


@dataclass(frozen=True)
class Measure:
    """A metric, with the class that it is taken for."""

    metric: Metric
    class_name: str | None

    @classmethod
    def find(
        cls, name: str, classes: Classes, class_name: str | None = None, average: str | None = None
    ) -> "Measure":
        """The figure that a reader means. One that cannot be said to fall is an `InputError`."""
        return cls.for_class(judgeable(name, class_name is not None, average), classes, class_name)

    @classmethod
    def for_class(cls, metric: Metric, classes: Classes, class_name: str | None) -> "Measure":
        """Any metric, for the class that is named or else the positive one."""
        if not metric.multilabel if classes.label_set else metric.needs == "multilabel":
            kind = "a multilabel model" if classes.label_set else "a model that is not multilabel"
            raise InputError(f"{metric.key} does not apply to {kind}: choose one such as recall")
        if not metric.per_class:
            return cls(metric, classes.positive if metric.of_positive else None)
        chosen = classes.positive if class_name is None else class_name
        if chosen is None:
            choices = f"one of {listed(classes.names)}, or take an average such as macro_f1"
            raise InputError(f"name a class for {metric.name}: {choices}")
        return cls(metric, one_of(chosen, classes.names, "class"))

    @property
    def errors(self) -> ErrorKind:
        """What is counted as an error. For a figure of scores or an average, a wrong prediction."""
        if not self.metric.per_class:
            return _WRONG
        return _ERRORS_OF_CLASS.get(self.metric.name, _EITHER_WAY)

    def pick(self, stats: WindowStats, array: Floats) -> Floats:
        """From an array by slice and perhaps by class, this figure's entry for each slice."""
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
        metric, own = self.metric, partial(self.pick, stats)
        of_rows = metric.key == "accuracy" and not metric.per_class
        value, cases = own(metric.formula(stats)), own(metric.support(stats))
        right, wrong = map(own, self.errors.counts(stats.whole if of_rows else stats))
        rate = value if metric.better == "higher" else 1 - value
        if metric.name in _AS_RATE:
            rate = _AS_RATE[metric.name](value)
        if metric.interval and not (metric.average and stats.multilabel):
            trials = _wilson_trials(*map(own, metric.interval(stats)))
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
    """The trials for which Wilson's interval has these ends.

    Without weights they are the cases. With them, they follow whatever the interval allows for.
    """
    low, high = low.clip(0, 1), high.clip(0, 1)
    share = (np.sqrt(low * high) + np.sqrt((1 - low) * (1 - high))) ** 2  # n / (n + z²)
    return Z**2 * ratio(share, 1 - share)


def _trials_of_mean(support: Floats) -> Floats:
    """A figure that weighs the classes alike is little surer than its rarest class."""
    return ratio((support > 0).sum(axis=1) ** 2, np.nansum(ratio(1, support), axis=1))
