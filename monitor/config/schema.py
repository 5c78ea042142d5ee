"""The config as a whole."""

from typing import Self

from pydantic import Field, model_validator

from monitor.config.sections.alert_checks import check_against
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.models import ModelConfig
from monitor.config.sections.notify import ExternalUrl, LabelName, NotifyConfig
from monitor.config.sections.routing import check_routing
from monitor.config.sections.sources import Sources
from monitor.config.types import BadKeyError, Name, Section, Span, Text
from monitor.core.errors import quoted, suggestion
from monitor.counting.counts.tiers import DAY
from monitor.events.table import fold
from monitor.events.values import MAX_TEXT_BYTES
from monitor.events.vocabulary import MAX_CLASSES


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

    models: dict[Name, ModelConfig] = Field(min_length=1)
    """The classifiers to monitor, by name."""
    alerts: list[AlertConfig] = []
    """The alert rules."""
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
        for name, model in self.models.items():
            if len(model.classes or ()) > self.limits.classes:
                message = f"more than {self.limits.classes} classes: raise limits.classes"
                raise BadKeyError(message, "models", name, "classes")
            if model.fields.get("model", self.model_field) != self.model_field:
                message = "every model must read `model` from the same field"
                raise BadKeyError(message, "models", name, "fields", "model")
        for index, source in enumerate(self.sources):
            if source.sql and source.sql.model and source.sql.model not in self.models:
                hint = suggestion(source.sql.model, self.models)
                message = f"there is no model {quoted(source.sql.model)}: {hint}"
                raise BadKeyError(message, "sources", index, "sql", "model")
        seen = set()
        for index, alert in enumerate(self.alerts):
            try:
                self._check_alert(alert)
                if (identity := (alert.name, self.model_of(alert))) in seen:
                    raise BadKeyError(
                        "the model has another alert of this name: rename one", "name"
                    )
                seen.add(identity)
            except BadKeyError as error:
                raise BadKeyError(str(error), "alerts", index, *error.location) from None
        rules = [(alert, self.model_of(alert)) for alert in self.alerts]
        check_routing(rules, self.models, self.notify, self.external_labels)
        return self

    def _check_alert(self, alert: AlertConfig) -> None:
        name = self.model_of(alert)
        if name not in self.models:
            problem = f"there is no model {quoted(name)}" if name else "`model` is required"
            raise BadKeyError(f"{problem}: {suggestion(name, self.models)}", "model")
        check_against(alert, self.models[name])

    def model_of(self, alert: AlertConfig) -> str:
        """The name of the model that a rule watches."""
        return alert.model or self.only_model or ""

    @property
    def only_model(self) -> str | None:
        """The model's name, if there is just one."""
        return next(iter(self.models)) if len(self.models) == 1 else None

    @property
    def model_field(self) -> str:
        """The field that names a row's model, or "" if `fields` gives `model` another meaning."""
        mappings = [model.fields for model in self.models.values()]
        for fields in mappings:
            if "model" in fields:
                return fields["model"]
        taken = any(fold(column) == "model" for fields in mappings for column in fields.values())
        return "" if taken else "model"
