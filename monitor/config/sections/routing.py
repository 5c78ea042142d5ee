"""Whether every rule reaches a receiver, and every receiver's `match` can be met."""

from collections.abc import Collection, Mapping, Sequence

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
from monitor.core.errors import quoted, suggestion

PossibleLabels = Mapping[str, Collection[str] | None]
"""The values that each label of an alert can have. None means that the events decide."""


def check_routing(
    rules: Sequence[tuple[AlertConfig, str]],
    models: Mapping[str, ModelConfig],
    receivers: Sequence[NotifyConfig],
    external_labels: Mapping[str, str],
) -> None:
    """Raise `BadKeyError` for a rule or a receiver that would be left out.

    Each rule comes with the name of its model.
    """
    external = {name: [value] for name, value in external_labels.items()}
    labels_by_rule = {
        index: {**external, **_labels_of(rule, model, models[model])}
        for index, (rule, model) in enumerate(rules)
        if rule.notify and receivers
    }
    built_in: PossibleLabels = {**external, **dict.fromkeys(SLICE_LABELS), "model": list(models)}
    storage = {**external, **{name: [value] for name, value in STORAGE_LABELS.items()}}
    for index, receiver in enumerate(receivers):
        alerts: list[PossibleLabels] = list(labels_by_rule.values())
        if (name := receiver.match.get("alertname", "")) in BUILT_IN_ALERTS:
            alerts.append({**(storage if name == STORAGE_ALERT else built_in), "alertname": [name]})
        if receiver.match and not any(_can_meet(labels, receiver.match) for labels in alerts):
            message = f"no alert can meet this: {_why_not(alerts, receiver.match)}"
            raise BadKeyError(message, "notify", index, "match")
    for index, labels in labels_by_rule.items():
        if not any(_can_meet(labels, receiver.match) for receiver in receivers):
            raise BadKeyError(
                f"no receiver takes {quoted(rules[index][0].name)}, so it would reach nobody: "
                "give it the `labels` that a receiver matches, add a receiver, or write "
                "`notify: false` in the rule",
                "alerts",
                index,
            )


def _labels_of(rule: AlertConfig, model_name: str, model: ModelConfig) -> PossibleLabels:
    """The labels that a rule's alerts can have."""
    labels: dict[str, Collection[str] | None] = {"alertname": [rule.name], "model": [model_name]}
    if rule.metric:
        labels["version"] = rule.versions
    if rule.window:
        labels["window"] = [rule.window]
    if rule.segment:
        labels |= {"segment": [rule.segment], "value": None}
    if rule.kind == "new_class" or (rule.metric and rule.measured.per_class):
        labels["class"] = model.classes or None
        if model.classes and not rule.each_class(model):
            labels["class"] = [rule.named_class(model) or model.positive_class or ""]
    return labels | {name: [value] for name, value in rule.labels.items()}


def _can_meet(labels: PossibleLabels, match: Mapping[str, str]) -> bool:
    """Whether an alert can have the labels in `match`. A missing label counts as empty text."""
    return all(
        (values := labels.get(name, [""])) is None or wanted in values
        for name, wanted in match.items()
    )


def _why_not(alerts: Sequence[PossibleLabels], match: Mapping[str, str]) -> str:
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
            return f"none has {name} {quoted(wanted)}: {suggestion(wanted, values)}"
    return "none has all these labels at once. For either of them, add a receiver for each"
