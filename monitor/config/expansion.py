"""From the `alerts` list as it is written to one rule for each model that an entry covers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from monitor.config.defaults import default_rules
from monitor.config.patterns import Patterns, as_list, is_pattern, matches
from monitor.config.sections.alert_checks import check_against
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.config.types import BadKeyError
from monitor.core.errors import quoted

DEFAULTS: Literal["defaults"] = "defaults"


@dataclass(frozen=True)
class DefaultsFor:
    """`- defaults` in one of several files, where it covers only that file's keys of `models`."""

    keys: frozenset[str]


def _entry(given: Any) -> Any:
    if given == DEFAULTS or isinstance(given, DefaultsFor):
        return given
    if isinstance(given, str):
        raise ValueError(f"expected a rule's keys and values, or `defaults`, not {quoted(given)}")
    return AlertConfig.model_validate(given)


AlertEntry = Annotated[
    AlertConfig | Literal["defaults"] | SkipJsonSchema[InstanceOf[DefaultsFor]],
    BeforeValidator(_entry),
]


class Watched(NamedTuple):
    """A model that rules may cover."""

    settings: ModelConfig
    key: str
    """The key of `models` that gives it its settings: its name, or a pattern."""
    declared: bool
    """Whether the config names it. If so, a rule that does not suit it is an error."""


class ModelRule(NamedTuple):
    """A rule on one model, which has that model's name and labels."""

    rule: AlertConfig
    model: str
    place: int | None
    """Its index in `alerts`, or None for a default rule."""


def expand(
    entries: Sequence[AlertEntry], models: Mapping[str, Watched], only_key: str | None
) -> list[ModelRule]:
    """The rules on some models: first those that are written, and then the default ones.

    A written rule replaces the default rule of the same name. One that names no model watches
    `only_key`. Raises `BadKeyError` for a rule that a declared model cannot have.
    """
    rules: dict[tuple[str, str], ModelRule] = {}
    for index, entry in enumerate(entries):
        if not isinstance(entry, AlertConfig):
            continue
        for name in covered(entry.model or only_key or (), models):
            try:
                if (entry.name, name) in rules:
                    message = "the model has another alert of this name: rename one"
                    raise BadKeyError(message, "name")
                check_against(entry, models[name].settings)
            except BadKeyError as error:
                if models[name].declared:
                    which = f"for model {quoted(name)}: " * (entry.model not in (None, name))
                    raise BadKeyError(f"{which}{error}", "alerts", index, *error.location) from None
            else:
                rules[entry.name, name] = _on_model(entry, name, models[name].settings, index)
    keys = {key for entry in entries if isinstance(entry, DefaultsFor) for key in entry.keys}
    everywhere = any(isinstance(entry, str) for entry in entries)
    for name, (settings, key, _) in models.items():
        for rule in default_rules(name, settings) if everywhere or key in keys else ():
            rules.setdefault((rule.name, name), _on_model(rule, name, settings, None))
    return list(rules.values())


def covered(patterns: Patterns, models: Mapping[str, object]) -> Iterator[str]:
    """The names among `models` that a rule's `model` covers."""
    wanted = as_list(patterns)
    candidates = models if any(map(is_pattern, wanted)) else dict.fromkeys(wanted)
    return (name for name in candidates if name in models and matches(wanted, name))


def _on_model(rule: AlertConfig, name: str, model: ModelConfig, index: int | None) -> ModelRule:
    changes = {"model": name, "labels": model.labels | rule.labels}
    return ModelRule(rule.model_copy(update=changes), name, index)
