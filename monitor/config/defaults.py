"""The alert rules that a model has when its config names none."""

from typing import Any

from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig

# Real errors come in clusters and seasons, so a detector fires far more often than it would on
# independent trials. A hundred times the usual setting costs about 40% more delay.
_FALSE_ALARM_EVERY = 10_000_000
_PREDICTIONS_STOPPED = "PredictionsStopped"


class DefaultRule(AlertConfig):
    """A rule that nobody wrote. It fits itself to the classes, and repeats no other's page."""

    def applies(self, positive: str | None) -> bool:
        """Accuracy is watched only without a positive class, and the other metrics with one."""
        return self.metric is None or (self.metric == "accuracy") == (positive is None)

    @property
    def covered_by(self) -> str | None:
        """The whole model's rule covers a segment's. Outcomes stop when predictions do."""
        if self.segment:
            return _name_of(self.metric or "")
        return _PREDICTIONS_STOPPED if self.no_outcomes_for else None


def _name_of(metric: str) -> str:
    return f"{metric.title()}Falling"


def default_rules(model_name: str, model: ModelConfig) -> list[AlertConfig]:
    """The rules that watch a model for which nobody has written any."""
    rules: list[dict[str, Any]] = []
    for metric in _metrics(model):
        rule = {
            "metric": metric,
            "falls_below": "baseline",
            "false_alarm_every": _FALSE_ALARM_EVERY,
        }
        rules.append(rule | {"name": _name_of(metric)})
        rules += [
            rule | {"name": f"{_name_of(metric)}_{segment}", "segment": segment}
            for segment in model.segments
            if segment not in model.crosses  # its fall is also that of its two segments
        ]
    rules += [
        {"name": _PREDICTIONS_STOPPED, "no_predictions_for": "usual"},
        {"name": "OutcomesStopped", "no_outcomes_for": "usual"},
        {"name": "RowsRejected", "rejected_above": 0.05, "over": "1h", "min_support": 30},
    ]
    if not model.classes:  # a class outside the declared ones is a rejected row
        rules.append({"name": "NewClass", "new_class_after": "7d"})
    return [DefaultRule.model_validate({"model": model_name, **rule}) for rule in rules]


def _metrics(model: ModelConfig) -> tuple[str, ...]:
    """The metrics to watch. Classes that are learned may turn out to have a positive one."""
    if model.positive_class:
        return "recall", "precision"
    if model.classes or model.multilabel:
        return ("accuracy",)
    return "recall", "precision", "accuracy"
