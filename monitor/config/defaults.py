"""The alert rules that a model has when its config names none."""

from typing import Any

from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig


def default_rules(model_name: str, model: ModelConfig) -> list[AlertConfig]:
    """The rules that watch a model for which nobody has written any."""
    rules: list[dict[str, Any]] = []
    for metric in ("recall", "precision") if model.positive_class else ("accuracy",):
        rule = {"name": f"{metric.title()}Falling", "metric": metric, "falls_below": "baseline"}
        rules.append(rule)
    rules.append({"name": "RowsRejected", "rejected_above": 0.05, "min_support": 100})
    if not model.classes:  # a class outside the declared ones is a rejected row
        rules.append({"name": "NewClass", "new_class_after": "7d"})
    return [AlertConfig.model_validate({"model": model_name, **rule}) for rule in rules]
