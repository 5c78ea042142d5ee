"""Whether every rule reaches a receiver, and every receiver's `match` can be met."""

from collections.abc import Collection, Mapping, Sequence

from monitor.config.expansion import ModelRule
from monitor.config.patterns import Patterns, as_list, matches
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.labels import (
    BUILT_IN_ALERTS,
    SLICE_LABELS,
    STORAGE_ALERT,
    STORAGE_LABELS,
)
from monitor.config.sections.models import ModelConfig
from monitor.config.sections.notify import NotifyConfig
from monitor.config.types import BadKeyError
from monitor.core.errors import listed, quoted, suggestion

PossibleLabels = Mapping[str, Collection[str] | None]
"""The values that each label of an alert can have. None means that the events decide."""


def check_routing(
    rules: Sequence[ModelRule],
    models: Mapping[str, ModelConfig],
    receivers: Sequence[NotifyConfig],
    external_labels: Mapping[str, str],
) -> None:
    """Raise `BadKeyError` for a rule or a receiver that would be left out.

    A default rule cannot be left out, because it goes to every receiver if none matches it.
    """
    if not any(receiver.match for receiver in receivers):
        return
    external = _fixed(external_labels)
    notifying = [each for each in rules if each.rule.notify]
    of_rules = [
        {**external, **_labels_of(rule, model, models[model])} for rule, model, _ in notifying
    ]
    for index, receiver in enumerate(receivers):
        alerts: list[PossibleLabels] = list(of_rules)
        for name in BUILT_IN_ALERTS:
            if matches(receiver.match.get("alertname", ()), name):
                alerts += [{**external, **labels} for labels in _labels_of_built_in(name, models)]
        if receiver.match and not any(_can_meet(labels, receiver.match) for labels in alerts):
            message = f"no alert can meet this: {_why_not(alerts, receiver.match)}"
            raise BadKeyError(message, "notify", index, "match")
    for (rule, model, place), labels in zip(notifying, of_rules, strict=True):
        if place is not None and not any(_can_meet(labels, each.match) for each in receivers):
            which = f" of model {quoted(model)}" * (len(models) > 1)
            raise BadKeyError(
                f"no receiver takes {quoted(rule.name)}{which}, so it would reach nobody: "
                "give it the `labels` that a receiver matches, add a receiver, or write "
                "`notify: false` in the rule",
                "alerts",
                place,
            )


def _labels_of_built_in(name: str, models: Mapping[str, ModelConfig]) -> list[PossibleLabels]:
    """The labels that a built-in alert can have: on each model, unless it is about storage."""
    if name == STORAGE_ALERT:
        return [_fixed(STORAGE_LABELS | {"alertname": name})]
    return [
        {**dict.fromkeys(SLICE_LABELS), **_fixed(model.labels | {"alertname": name, "model": key})}
        for key, model in models.items()
    ]


def _fixed(labels: Mapping[str, str]) -> dict[str, Collection[str] | None]:
    return {name: [value] for name, value in labels.items()}


def _labels_of(rule: AlertConfig, model_name: str, model: ModelConfig) -> PossibleLabels:
    """The labels that a rule's alerts can have."""
    labels: dict[str, Collection[str] | None] = {"alertname": [rule.name], "model": [model_name]}
    if rule.metric:
        labels["version"] = rule.versions
    if rule.window:
        labels["window"] = [rule.window]
    if rule.segment:
        labels |= {"segment": [rule.segment], "value": None}
    if rule.kind == "new_class" or (rule.metric and rule.catalog_metric.per_class):
        labels["class"] = model.classes or None
        if model.classes and not rule.each_class(model):
            labels["class"] = [rule.named_class(model) or model.positive_class or ""]
    return labels | _fixed(rule.labels)


def _can_meet(labels: PossibleLabels, match: Mapping[str, Patterns]) -> bool:
    """Whether an alert can have the labels in `match`. A missing label counts as empty text."""
    return all(
        (values := labels.get(name, [""])) is None or any(matches(wanted, v) for v in values)
        for name, wanted in match.items()
    )


def _why_not(alerts: Sequence[PossibleLabels], match: Mapping[str, Patterns]) -> str:
    """Why none of the alerts can have the labels in `match`, for a message."""
    if not alerts:
        return "there is no rule that notifies. Add one, or remove `match`"
    for name, wanted in match.items():
        if not any(name in labels for labels in alerts):
            names = (known for labels in alerts for known in labels)
            return f"none has the label {quoted(name)}: {suggestion(name, names)}"
        if not any(_can_meet(labels, {name: wanted}) for labels in alerts):
            values = [value for labels in alerts for value in labels.get(name) or ()]
            values += BUILT_IN_ALERTS if name == "alertname" else ()
            choices = as_list(wanted)
            return f"none has {name} {listed(choices)}: {suggestion(choices[0], values)}"
    return "none has all these labels at once. For either of them, add a receiver for each"
