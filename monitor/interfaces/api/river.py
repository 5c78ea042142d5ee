"""Any of evalmon's matrix metrics, where river wants a metric."""

from functools import cache
from typing import Any

from river.base import Classifier
from river.metrics.base import MultiClassMetric

from monitor.core.errors import InputError
from monitor.interfaces.api.matrix import ConfusionMatrix, stats_of
from monitor.metrics import catalog
from monitor.metrics.json_numbers import json_value
from monitor.metrics.metric import Metric
from monitor.queries.figures import Report

_find = cache(catalog.find)


class RiverMetric(MultiClassMetric):
    """A river metric, for evaluation, model selection, bandits and ensembles.

    >>> metric = RiverMetric("recall")
    >>> metric.update(True, False)
    >>> metric.update(True, True)
    >>> metric
    recall: 50.00%
    """

    def __init__(self, metric: str = "f1", *, positive: Any = None, average: str | None = None):
        self.metric, self.positive, self.average = metric, positive, average
        _find(metric, average=average)
        self._matrix = ConfusionMatrix(positive=positive)

    @property
    def _measured(self) -> Metric:
        # Looked up and not kept, because its formulas cannot be pickled.
        return _find(self.metric, average=self.average)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Count one pair. A model that has learned nothing predicts None, which is left out."""
        if y_pred is not None:
            self._matrix.update(y_true, y_pred, None if w == 1 else w)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take back one pair.

        >>> metric = RiverMetric("recall")
        >>> metric.update(True, True)
        >>> metric.update(True, False)
        >>> metric.revert(True, False)
        >>> metric.value
        1.0
        """
        if y_pred is not None:
            self._matrix.revert(y_true, y_pred, None if w == 1 else w)

    def get(self) -> float:
        """The figure as a number, which river's learners need from the first row on.

        While it is undefined this is 0, or 1 where lower is better. `value` tells the two apart.

        >>> metric = RiverMetric("precision")
        >>> metric.update(True, False)
        >>> metric.get(), metric.value
        (0.0, None)
        """
        value = self.value
        return float(not self.bigger_is_better) if value is None else value

    @property
    def value(self) -> float | None:
        """The figure, or None while it is undefined."""
        stats = stats_of(self._matrix)
        values = self._measured.formula(stats)[0]
        if not self._measured.per_class:
            return json_value(self._measured, float(values))
        if (column := stats.classes.positive_index) is not None:
            return json_value(self._measured, float(values[column]))
        if set(stats.classes.names) <= {"0"} or set(stats.classes.names) <= {"false"}:
            return None
        raise InputError(f"{self.metric} of which class? Pass `positive` or `average`")

    def report(self) -> Report:
        """Every metric of the pairs so far.

        >>> metric = RiverMetric("recall")
        >>> metric.update(True, False)
        >>> metric.report().to_dict()["pairs"]
        1
        """
        return self._matrix.report()

    @property
    def bigger_is_better(self) -> bool:
        """River's name for the metric's direction."""
        return self._measured.better != "lower"

    @property
    def works_with_weights(self) -> bool:
        """River's `w` is the pair's `sample_weight`."""
        return True

    def works_with(self, model: Any) -> bool:
        """Whether the model is a classifier."""
        return isinstance(model, Classifier)

    def __repr__(self) -> str:
        value = self.value
        form = ".2%" if self._measured.unit == "ratio" else "g"
        return f"{self._measured.key}: {'-' if value is None else format(value, form)}"

    __str__ = __repr__
