"""A config's rules as few queries: one for all the models that have the same rule."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from monitor.config.patterns import ANY, is_pattern, matches
from monitor.config.schema import Config
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.output.prometheus.promql import equal

Key = TypeVar("Key", bound=Hashable)


class SharedRule(NamedTuple):
    """A rule, and the label matchers that select its alerts on each of the models that have it."""

    rule: AlertConfig
    matchers: str


def shared_rules(config: Config) -> list[SharedRule]:
    """The config's rules, with those that models will have once they are discovered."""
    possible = config.with_discovered(config.stand_ins)
    rules, models = {}, []
    for rule in possible.alerts:
        rules[identity := rule.model_dump_json(exclude={"model"})] = rule
        models.append((identity, possible.model_of(rule)))
    return [
        SharedRule(rules[identity], f"{equal(alert=rules[identity].name)}, {matchers}")
        for identity, matchers in _grouped(models, list(possible.models))
    ]


def models_by(config: Config, key: Callable[[ModelConfig], Key]) -> list[tuple[Key, str]]:
    """Each value that `key` gives for some models, with the matchers that select those models."""
    models = config.with_discovered(config.stand_ins).models
    return list(_grouped(((key(model), name) for name, model in models.items()), list(models)))


def _model_matchers(name: str, every_model: Iterable[str]) -> str:
    """Matchers for one model or, for a pattern, for those that nothing narrower describes."""
    if not is_pattern(name):
        return equal(model=name)
    narrower = [other for other in every_model if other != name and matches(name, other)]
    return f"model=~{_regex([name])}" + f", model!~{_regex(narrower)}" * bool(narrower)


def _grouped(
    models: Iterable[tuple[Key, str]], every_model: Sequence[str]
) -> Iterator[tuple[Key, str]]:
    """For each key, matchers that together select the models that have it, each just once."""
    groups: dict[Key, list[str]] = defaultdict(list)
    for key, name in models:
        groups[key].append(name)
    for key, names in groups.items():
        plain = [name for name in names if not is_pattern(name)]
        if len(plain) > 1:
            yield key, f"model=~{_regex(plain)}"
        for name in filter(is_pattern, names) if len(plain) > 1 else names:
            yield key, _model_matchers(name, every_model)


def _regex(patterns: Iterable[str]) -> str:
    """A quoted regular expression for any of some names and patterns."""
    escaped = (re.sub(r"[\\.+?()|\[\]{}^$]", r"\\\g<0>", pattern) for pattern in patterns)
    expression = "|".join(escaped).replace(ANY, "(?s:.*)")
    return equal(model=expression).removeprefix("model=")
