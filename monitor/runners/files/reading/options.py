"""What a report is asked to cover, and the config that follows from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

from monitor.config.overrides import LIFETIME, amend, bare_model
from monitor.config.schema import UNNAMED, Config
from monitor.config.sections.models import ModelConfig
from monitor.config.sections.segments import MAX_SEGMENTS
from monitor.core.caching import cached_property
from monitor.core.errors import InputError, quoted, suggestion
from monitor.events.fields.booleans import spelling
from monitor.events.fields.classes import default_positive, in_order
from monitor.events.fields.segments import CROSS_SEPARATOR
from monitor.events.reader import BatchReader
from monitor.events.vocabulary import MAX_SLICES


@dataclass(frozen=True)
class ReportOptions:
    """The options for counting files. Each one that is given overrides the config."""

    config: Config | None = None
    model: str | None = None
    version: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    segments: Sequence[str | Mapping[str, Any]] = ()
    """Entries as in a config. A bare name does not override the config's segment of that name."""
    positive: str | None = None
    threshold: float | None = None
    outcomes: Mapping[str, Any] = field(default_factory=dict)
    """Keys of a model's `outcomes`. None leaves one as it is."""
    model_keys: Mapping[str, Any] = field(default_factory=dict)
    """Further keys of a model's config."""
    every_value: bool = False
    """Whether to keep as many of each segment's values as there is room for."""
    every_cross: bool = False
    """Whether to cross each two segments, as many as fit, with room for the values that makes."""

    @cached_property
    def base(self) -> Config:
        """The config before anything is known of the files."""
        if self.config is None:
            return self._widened(
                Config(models={self.model or UNNAMED: self._amended(bare_model())}, alerts=[])
            )
        chosen = None if self.model is None else self.config.settings_of(self.model)
        if self.model is not None and not chosen:
            hint = suggestion(self.model, self.config.models)
            raise InputError(f"there is no model {quoted(self.model)}: {hint}")

        def amended(model: ModelConfig) -> ModelConfig:
            if chosen is None or model is chosen:
                return self._amended(model)
            return amend(model, windows=LIFETIME, history=False, examples=0)

        without_rules = self.config.model_copy(update={"written_alerts": []})
        return self._widened(without_rules.amended(amended))

    def _widened(self, config: Config) -> Config:
        """The config with the crosses and limits that `every_cross` and `every_value` ask for."""
        if not (self.every_cross or self.every_value):
            return config
        segments = max(len(model.segments) for model in config.all_settings)
        if self.every_cross:
            config, segments = config.amended(_with_every_cross), MAX_SEGMENTS
        most = max(config.limits.segment_values, MAX_SLICES // max(segments, 3) - 1)
        limits = config.limits.model_copy(update={"segment_values": most})
        return config.model_copy(update={"limits": limits})

    def _amended(self, model: ModelConfig) -> ModelConfig:
        """A model's config with these options in it, and with only a lifetime window."""
        segments: dict[str, Any] = {entry.name: entry for entry in model.segment_entries}
        for entry in self.segments:
            if isinstance(entry, str):
                segments.setdefault(entry, entry)
            else:
                segments[entry["name"]] = entry
        outcomes = model.outcomes.model_dump(exclude_unset=True, by_alias=True)
        if self.outcomes.get("settled_after"):  # files arrive at once, so no id is ever dropped
            outcomes["horizon"] = "3650d"
        outcomes |= {key: value for key, value in self.outcomes.items() if value is not None}
        return amend(
            model,
            windows=LIFETIME,
            history=False,
            examples=0,
            fields={**model.field_entries, **self.fields},
            segments=list(segments.values()),
            positive=self.positive,
            threshold=self.threshold,
            outcomes=outcomes,
            **self.model_keys,
        )

    def spec(self, name: str) -> ModelConfig:
        """A model's config. With no config file, every model has the same."""
        return self.base.settings_of(name) or self.base.all_settings[0]

    def reader(self, name: str) -> BatchReader:
        """The reader of a model's rows."""
        return self.spec(name).reader(self.base.limits.text_bytes)

    def informed(self, found: Mapping[str, Collection[str] | None]) -> Config:
        """The config for the models that the prescan found.

        For a model that has scores in place of predictions, `found` has the classes in its rows.
        They are declared, so that a score can choose between them.
        """
        models = {}
        for name in found or self.base.models:
            model = self.spec(name)
            if (classes := found.get(name)) is not None and not model.classes:
                model = _with_two_classes(model, classes)
            models[name] = model
        return self.base.model_copy(update={"models": models, "patterns": {}})


def _with_every_cross(model: ModelConfig) -> ModelConfig:
    crossed = set(map(frozenset, model.crosses.values()))
    singles = (name for name in model.segments if name not in model.crosses)
    pairs = (pair for pair in combinations(singles, 2) if frozenset(pair) not in crossed)
    more = ({"name": CROSS_SEPARATOR.join(pair), "cross": list(pair)} for pair in pairs)
    return amend(model, segments=[*model.segment_entries, *more][:MAX_SEGMENTS])


def _with_two_classes(model: ModelConfig, found: Collection[str]) -> ModelConfig:
    """Declare the classes that were found, if with the positive one they are two."""
    assumed = model.outcomes.assume.fixed_class if model.outcomes.assume else None
    classes: set[str] = set()
    for name in filter(None, (*in_order(found), model.class_named(assumed))):
        classes.add(spelling(name, classes))
    named = model.positive and spelling(model.class_named(model.positive) or "", classes)
    for usual in ({"0", "1"}, {"false", "true"}):
        if classes and classes <= usual and named in (None, *usual):
            classes = usual
    positive = named or default_positive(classes)
    if positive and positive.casefold() not in map(str.casefold, classes):
        classes.add(positive)
    return amend(model, classes=in_order(classes)) if positive and len(classes) == 2 else model
