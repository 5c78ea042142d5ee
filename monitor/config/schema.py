"""The config as a whole."""

from collections.abc import Callable, Iterable
from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from monitor.config.expansion import DEFAULTS, AlertEntry, ModelRule, Watched, covered, expand
from monitor.config.patterns import as_list, closest, is_pattern
from monitor.config.sections.alert_checks import check_against
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.labels import LabelName
from monitor.config.sections.models import ModelConfig
from monitor.config.sections.notify import ExternalUrl, NotifyConfig
from monitor.config.sections.routing import check_routing
from monitor.config.sections.sources import Sources
from monitor.config.types import BadKeyError, Name, Section, Span, Text
from monitor.core.caching import cached_property
from monitor.core.errors import quoted, suggestion
from monitor.counting.counts.tiers import DAY
from monitor.events.table import fold
from monitor.events.values import MAX_TEXT_BYTES
from monitor.events.vocabulary import MAX_CLASSES

UNNAMED = "default"
"""Where `models` has "*", the model of the events that name none."""
# A model's name with nothing after it takes every default.
_ModelEntry = Annotated[
    ModelConfig, BeforeValidator(lambda given: {} if given is None else given, ModelConfig | None)
]


class Limits(Section):
    """Input past a limit is refused, with a message that names it."""

    body_bytes: int = Field(64 << 20, ge=1)
    """A request's body, after decompression."""
    record_bytes: int = Field(1 << 20, ge=1)
    """One record."""
    json_depth: int = Field(32, ge=2, le=200)
    """Nesting in JSON."""
    text_bytes: int = Field(256, ge=1, le=MAX_TEXT_BYTES)
    """An id, class, version or segment value."""
    models: int = Field(200, ge=0)
    """Models that are not declared by name, and take their settings from a pattern such as "*"."""
    classes: int = Field(1000, ge=2, le=MAX_CLASSES)
    """Classes of one model."""
    versions: int = Field(20, ge=1)
    """Live versions of one model."""
    segment_values: int = Field(100, ge=1, le=10_000)
    """Values of one segment. The rest are counted under `__other__`."""
    confusion_classes: int = Field(10, ge=0)
    """The scrape has the whole matrix only for models with at most this many classes."""
    series: int = Field(500_000, ge=1)
    """Series in a scrape. Past this the finest detail is left out."""
    queue_bytes: int = Field(128 << 20, ge=1)
    """Request bodies waiting to be counted. Past this the answer is 429."""
    request_timeout: Span = 30.0
    """The time that a client has to send a request."""


class Config(Section):
    """An evalmon config."""

    # The fields are the config as it was written, with its patterns and defaults. Readers use
    # `models` and `alerts`, which are worked out from those, and have only names and whole rules.
    model_config = ConfigDict(ignored_types=(cached_property,))

    written_models: dict[Name, _ModelEntry] = Field(alias="models", min_length=1)
    """The classifiers to monitor, by name.

    A pattern, such as "*" or `risk_*`, gives the settings of any model that an event names and that
    is not declared.
    """
    written_alerts: list[AlertEntry] = Field([DEFAULTS], alias="alerts")
    """The alert rules. `defaults` stands for the default ones, which apply if the key is absent."""
    notify: list[NotifyConfig] = []
    """Where to deliver alerts."""
    external_url: ExternalUrl | None = None
    """Where people reach the live page, for links in notifications."""
    external_labels: dict[LabelName, Text] = {}
    """Labels to add to every notification, to tell this instance from others."""
    sources: Sources = []
    """Where to read events, besides HTTP."""
    evaluation_interval: Span = 15.0
    """How often rules are evaluated."""
    retire_after: Span = 7.0 * DAY
    """A version with no predictions and no outcomes for this long leaves the scrape."""
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        model_field = self.model_field
        for key, model in self.written_models.items():
            if len(model.classes or ()) > self.limits.classes:
                message = f"more than {self.limits.classes} classes: raise limits.classes"
                raise BadKeyError(message, "models", key, "classes")
            if model.fields.get("model", model_field) != model_field:
                message = "every model must read `model` from the same field"
                raise BadKeyError(message, "models", key, "fields", "model")
        for index, source in enumerate(self.sources):
            if source.sql and source.sql.model and source.sql.model not in self.models:
                hint = suggestion(source.sql.model, self.models)
                message = f"there is no model {quoted(source.sql.model)}: {hint}"
                raise BadKeyError(message, "sources", index, "sql", "model")
        possible = self.with_discovered(self.stand_ins)
        in_use = {rule.place for rule in possible._rules}
        for index, entry in enumerate(self.written_alerts):
            try:
                if isinstance(entry, AlertConfig):
                    _check_covers(entry, entry.model or self._only_key, possible, index in in_use)
            except BadKeyError as error:
                raise BadKeyError(str(error), "alerts", index, *error.location) from None
        check_routing(possible._rules, possible.models, self.notify, self.external_labels)
        return self

    @cached_property
    def patterns(self) -> dict[str, ModelConfig]:
        """The settings of the models that are not declared, by the pattern that their names fit."""
        return {key: model for key, model in self.written_models.items() if is_pattern(key)}

    @cached_property
    def models(self) -> dict[str, ModelConfig]:
        """The models by name: those that the config names, and then those in `discovered`."""
        named = [*self.written_models, *self._models_in_rules()]
        named += [source.sql.model for source in self.sources if source.sql and source.sql.model]
        return {
            name: self.written_models[key]
            for name in named
            if not is_pattern(name) and (key := self._key_of(name))
        }

    @cached_property
    def discovered(self) -> tuple[str, ...]:
        """The names in `models` that came from events, and not from the config."""
        return ()

    @cached_property
    def alerts(self) -> list[AlertConfig]:
        """The rules, default ones included. Each watches one model, and has that model's labels."""
        return [each.rule for each in self._rules]

    @cached_property
    def _rules(self) -> list[ModelRule]:
        return self._expand(self.models, declared=True)

    def _expand(self, models: dict[str, ModelConfig], declared: bool) -> list[ModelRule]:
        watched = {
            name: Watched(model, self._key_of(name) or name, declared)
            for name, model in models.items()
        }
        return expand(self.written_alerts, watched, self._only_key)

    def _key_of(self, name: str) -> str | None:
        return name if name in self.written_models else closest(self.patterns, name)

    @property
    def _only_key(self) -> str | None:
        return next(iter(self.written_models)) if len(self.written_models) == 1 else None

    def _models_in_rules(self) -> list[str]:
        rules = (entry for entry in self.written_alerts if isinstance(entry, AlertConfig))
        return [name for rule in rules for name in as_list(rule.model or ())]

    @property
    def stand_ins(self) -> list[str]:
        """Names that stand for all the models that may be discovered, before any has been.

        They are the patterns in `models`, and the narrower ones that rules and receivers single
        out. Each is treated as the name of a model, to see which rules such a model would get.
        """
        names = [*self.patterns, *self._models_in_rules()]
        names += [name for each in self.notify for name in as_list(each.match.get("model", ()))]
        return [n for n in dict.fromkeys(names) if n not in self.models and self.settings_of(n)]

    def settings_of(self, name: str) -> ModelConfig | None:
        """The settings that a model has, or would have once discovered. None if it cannot be."""
        return self.models.get(name) or self.patterns.get(closest(self.patterns, name) or "")

    @property
    def all_settings(self) -> list[ModelConfig]:
        """The settings of each model and each pattern: all that an event may be read under."""
        return [*self.models.values(), *self.patterns.values()]

    def with_discovered(self, names: Iterable[str]) -> Self:
        """The config in which `discovered` is those of `names` that only a pattern takes."""
        before = set(self.discovered)
        found = {
            name: settings
            for name in names
            if (name in before or name not in self.models) and (settings := self.settings_of(name))
        }
        if found.keys() == before:
            return self
        gone = before - found.keys()
        added = self._expand({n: m for n, m in found.items() if n not in before}, declared=False)
        alerts = [rule for rule in self.alerts if rule.model not in gone]
        changes = {
            "models": {n: m for n, m in self.models.items() if n not in gone} | found,
            "discovered": tuple(found),
            "alerts": alerts + [each.rule for each in added],
            "_rules": [each for each in self._rules if each.model not in gone] + added,
        }
        return self.model_copy(update=changes)

    def closed(self, names: Iterable[str]) -> Self:
        """The config with these models as if they were declared, and which takes no others."""
        whole = self.with_discovered(names)
        kept = {"models": whole.models, "alerts": whole.alerts}
        return whole.model_copy(update=kept | {"patterns": {}, "discovered": ()})

    def amended(self, change: Callable[[ModelConfig], ModelConfig]) -> "Config":
        """The config as if each entry of `models` had been written as `change` returns it."""
        entries = {key: change(model) for key, model in self.written_models.items()}
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        fields["written_models"] = entries
        return Config.model_construct(**fields)

    def is_default(self, alert: str, model: str | None) -> bool:
        """Whether a model's alert of this name comes from a default rule."""
        defaults = (each for each in self._rules if each.place is None)
        return any(each.model == model and each.rule.name == alert for each in defaults)

    def model_of(self, alert: AlertConfig) -> str:
        """The name of the model that one of `alerts` watches."""
        return alert.model if isinstance(alert.model, str) else self.only_model or ""

    @property
    def only_model(self) -> str | None:
        """The model's name, if there can be just one."""
        return next(iter(self.models)) if len(self.models) == 1 and not self.patterns else None

    @property
    def default_model(self) -> str | None:
        """The model of the events that name none."""
        return UNNAMED if self.patterns and self.settings_of(UNNAMED) else self.only_model

    @property
    def model_field(self) -> str:
        """The field that names a row's model, or "" if `fields` gives `model` another meaning."""
        mappings = [model.fields for model in self.all_settings]
        for fields in mappings:
            if "model" in fields:
                return fields["model"]
        taken = any(fold(column) == "model" for fields in mappings for column in fields.values())
        return "" if taken else "model"


def _check_covers(
    rule: AlertConfig, wanted: str | list[str] | None, possible: Config, in_use: bool
) -> None:
    """Refuse a rule whose `model` fits nothing, or that suits none of the models that it fits."""
    if not wanted:
        raise BadKeyError(f"`model` is required: {suggestion('', possible.models)}", "model")
    for pattern in as_list(wanted):
        names = list(covered(pattern, possible.models))
        if not names:
            hint = suggestion(pattern, possible.models)
            raise BadKeyError(f"there is no model {quoted(pattern)}: {hint}", "model")
        if not in_use:
            check_against(rule, possible.models[names[0]])
    if not in_use:
        raise BadKeyError("the model has another alert of this name: rename one", "name")
