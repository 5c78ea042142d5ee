"""Whether a rule, which is valid in itself, suits the model that it watches."""

from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.config.types import BadKeyError
from monitor.core.errors import quoted, suggestion

# By `Metric.needs`: the end of the message for a model that lacks what a metric needs.
_NEEDS = {
    "top_k": "its k in the model's `top_k`",
    None: "scores: remove `scores: false`",
    "amount": "amounts: name their column in the model's `amount`",
    "multilabel": "`multilabel: true`: or watch accuracy",
}


def check_against(rule: AlertConfig, model: ModelConfig) -> None:
    """Refuse a rule that names what its model doesn't have."""
    windows = list(model.windows)
    for key, kind, choices in (
        ("window", "window", windows),
        ("compared_with", "window", windows),
        ("segment", "segment", model.segments),
    ):
        if (name := getattr(rule, key)) is not None and name not in choices:
            hint = suggestion(name, choices)
            raise BadKeyError(f"the model has no {kind} {quoted(name)}: {hint}", key)
    if rule.kind == "new_class" and model.classes:
        message = "a class outside the model's `classes` is rejected, so none is ever new"
        raise BadKeyError(
            f"{message}: use `rejected_above`, or remove `classes`", "new_class_after"
        )
    if rule.worse_than:
        window_spec = model.windows[rule.window or ""]
        if not model.history:
            raise BadKeyError("this rule reads history: remove `history: false`", "worse_than")
        if not window_spec.holds_predictions:
            message = (
                "versions are compared by prediction time: name a window with no `last` or `by`"
            )
            raise BadKeyError(message, "window")
    if rule.metric is not None:
        _check_metric(rule, model)


def _check_metric(rule: AlertConfig, model: ModelConfig) -> None:
    metric = rule.catalog_metric
    if not rule.each_class(model):
        model.check_class(rule.class_, "class")
    elif rule.sequential and metric.key not in ("recall", "precision", "f1"):
        message = "a detector on each class watches recall, precision or f1"
        raise BadKeyError(f"{message}: name one class, or use `below`", "metric")
    _check_multilabel(rule, model)
    if not model.has(metric):
        raise BadKeyError(f"{metric.key} needs {_NEEDS[metric.needs]}", "metric")
    other_class = rule.class_ not in (None, model.positive, model.positive_class)
    by_class_scores = metric.scored and (metric.average or other_class)
    if by_class_scores and model.outcomes.sampled_by and len(model.classes or ()) > 2:
        message = "with `sampled_by`, only the positive class's `score` can be adjusted"
        raise BadKeyError(f"{message}: give the inverse review rates as `weight`", "metric")
    needs_class = (metric.per_class and not rule.class_) or metric.of_positive
    if needs_class and model.classes and not model.positive_class:
        keys = "`class`" if rule.sequential else "`class` or `average`"
        raise BadKeyError(f"which class? Add {keys} here, or `positive` to the model", "metric")


def _check_multilabel(rule: AlertConfig, model: ModelConfig) -> None:
    """Refuse a rule on a metric that a multilabel model does not have."""
    metric = rule.catalog_metric
    if not model.multilabel:
        return
    if not metric.multilabel:
        remedy = (
            "add `class` or `average`" if metric.of_positive else "use micro_f1 or hamming_loss"
        )
        raise BadKeyError(f"{metric.key} does not apply to a multilabel model: {remedy}", "metric")
    if metric.per_class and not rule.class_:
        keys = "`class`" if rule.sequential else "`class` or `average`"
        raise BadKeyError(
            f"which class? A multilabel model has no positive one: add {keys}", "metric"
        )
    if metric.average and rule.confidence:
        message = "a multilabel model's averages have no interval: remove `confidence`"
        raise BadKeyError(message, "confidence")
