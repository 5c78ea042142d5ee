"""What does not apply to a multilabel model, and what applies to no other."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from monitor.config.types import BadKeyError
from monitor.events.vocabulary import LABEL_SET

if TYPE_CHECKING:
    from monitor.config.alerts import AlertConfig
    from monitor.config.models import ModelConfig


def check_model(model: "ModelConfig") -> None:
    """Refuse a key that the model's kind cannot use."""
    if model.multilabel:
        for remedy, *location in _for_one_class_a_row(model):
            key = ".".join(location)
            raise BadKeyError(f"`{key}` does not apply to a multilabel model: {remedy}", *location)
        if isinstance(model.threshold, dict):
            for name in model.threshold:
                model.check_class(name, "threshold", name)
    elif isinstance(model.threshold, dict):
        raise BadKeyError("a threshold for each class needs `multilabel: true`", "threshold")
    elif model.outcomes.assume and model.outcomes.assume.class_ == LABEL_SET:
        raise BadKeyError(
            "only a multilabel model can have no class", "outcomes", "assume", "class"
        )


def _for_one_class_a_row(model: "ModelConfig") -> Iterator[tuple[str, ...]]:
    """The remedy for each such key that the model has, and where the key is."""
    outcomes = model.outcomes
    if model.positive:
        yield "remove it, and give each rule its `class`", "positive"
    if model.fields.get("score"):
        yield "map `scores`, or `score_<class>` for each class", "fields", "score"
    if model.score_is == "confidence":
        yield "give a probability or a logit for each class", "score_is"
    if model.examples:
        yield "they are kept by cell of a matrix, so remove it", "examples"
    if outcomes.sampled_by:
        yield "give each row the inverse of its review rate as `weight`", "outcomes", "sampled_by"
    if outcomes.assume and outcomes.assume.class_ != LABEL_SET:
        yield "silence can only mean no class, which is `[]`", "outcomes", "assume", "class"
    if outcomes.assume and outcomes.assume.when_predicted:
        yield "remove it", "outcomes", "assume", "when_predicted"


def check_rule(rule: "AlertConfig", model: "ModelConfig") -> None:
    """Refuse a rule on a metric that a multilabel model does not have."""
    metric = rule.measured
    if not model.multilabel:
        return
    if not metric.multilabel:
        others = (
            "add `class` or `average`" if metric.of_positive else "use micro_f1 or hamming_loss"
        )
        raise BadKeyError(f"{metric.key} does not apply to a multilabel model: {others}", "metric")
    if metric.per_class and not rule.class_:
        keys = "`class`" if rule.sequential else "`class` or `average`"
        raise BadKeyError(
            f"which class? A multilabel model has no positive one: add {keys}", "metric"
        )
    if metric.average and rule.confidence:
        message = "a multilabel model's averages have no interval: remove `confidence`"
        raise BadKeyError(message, "confidence")
