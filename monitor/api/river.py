"""Any of evalmon's matrix metrics, where river wants a metric."""

from typing import Any

from river.base import Classifier
from river.metrics.base import Metric as BaseMetric

from monitor.api.matrix import ConfusionMatrix, stats_of
from monitor.errors import InputError
from monitor.metrics import catalog
from monitor.metrics.report import Report, json_value


class RiverMetric(BaseMetric):
    """A metric for river's `progressive_val_score`. `get()` is None while it is undefined.

    >>> metric = RiverMetric("recall")
    >>> metric.update(True, False)
    >>> metric.update(True, True)
    >>> metric
    recall: 50.00%
    """

    def __init__(self, metric: str = "f1", *, positive: Any = None, average: str | None = None):
        self.metric, self.positive, self.average = metric, positive, average
        self._measured = catalog.find(metric, average=average)
        self._matrix = ConfusionMatrix(positive=positive)

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Count one pair."""
        self._matrix.update(y_true, _unweighted(y_pred, w))

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take back one pair."""
        self._matrix.revert(y_true, _unweighted(y_pred, w))

    def get(self) -> float | None:  # type: ignore[override]
        """The figure."""
        stats = stats_of(self._matrix)
        values = self._measured.formula(stats)[0]
        if not self._measured.per_class:
            return json_value(self._measured, float(values))
        if (column := stats.classes.index(stats.classes.positive)) is not None:
            return json_value(self._measured, float(values[column]))
        if set(stats.classes.names) <= {"0"} or set(stats.classes.names) <= {"false"}:
            return None
        raise InputError(f"{self.metric} of which class? Pass `positive` or `average`")

    def report(self) -> Report:
        """Every figure of the pairs so far."""
        return self._matrix.report()

    @property
    def bigger_is_better(self) -> bool:
        """River's name for the metric's direction."""
        return self._measured.better != "lower"

    @property
    def requires_labels(self) -> bool:
        """Asks river for classes, not probabilities."""
        return True

    @property
    def works_with_weights(self) -> bool:
        """Counts are whole numbers."""
        return False

    def works_with(self, model: Any) -> bool:
        """Whether the model is a classifier."""
        return isinstance(model, Classifier)

    def __repr__(self) -> str:
        value = self.get()
        form = ".2%" if self._measured.unit == "ratio" else "g"
        return f"{self._measured.key}: {'-' if value is None else format(value, form)}"

    __str__ = __repr__


def _unweighted(y_pred: Any, weight: float) -> Any:
    if weight != 1:
        raise InputError("evalmon counts whole pairs, and takes no weights")
    return y_pred
