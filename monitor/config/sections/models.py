"""The `models` section."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    WrapSerializer,
    model_validator,
)

from monitor.config.sections.labels import LabelName
from monitor.config.sections.outcomes import OutcomesConfig
from monitor.config.sections.review import ReviewConfig
from monitor.config.sections.segments import MAX_SEGMENTS, SegmentEntry, resolved
from monitor.config.sections.windows import DEFAULT_WINDOWS, WindowConfig
from monitor.config.types import (
    BadKeyError,
    ClassName,
    ClassNames,
    ColumnNames,
    Name,
    Section,
    Span,
    Text,
    Thresholds,
)
from monitor.core.caching import cached_property
from monitor.core.errors import quoted, suggestion
from monitor.counting.counts.tiers import DAY, MAX_KEEP
from monitor.events.fields.classes import IGNORED, ClassReader, default_positive
from monitor.events.fields.label_sets import SetReader
from monitor.events.fields.rankings import MAX_K
from monitor.events.fields.score_lists import SCORES
from monitor.events.fields.scores import is_confidence
from monitor.events.reader import BatchReader
from monitor.events.schema import FIELDS, SCHEMA, SCORE_PREFIX, ScoreIs
from monitor.events.table import fold
from monitor.events.values import MAX_TEXT_BYTES, RowError
from monitor.events.vocabulary import LABEL_SET
from monitor.metrics.formulas.assumed import Assumption
from monitor.metrics.metric import Metric


class HistoryConfig(Section):
    """How the past is kept."""

    keep: Span = Field(400.0 * DAY, le=MAX_KEEP)
    """For how long, by the prediction's time."""


_OR_FALSE = WrapSerializer(lambda history, dump: dump(history) if history else False)


def _history(given: object) -> object:
    """Read `history`, which is a mapping or a boolean. None means that it is turned off."""
    if isinstance(given, dict | HistoryConfig):
        return given
    # A key with no value must not mean `false`, which deletes the history.
    return {} if given is None or TypeAdapter(bool).validate_python(given) else None


class ModelConfig(Section):
    """One classifier."""

    model_config = ConfigDict(ignored_types=(cached_property,))

    windows: dict[Name, WindowConfig] = Field(DEFAULT_WINDOWS, min_length=1, max_length=100)
    """The spans to report on, by name. The defaults are `recent`, `day`, `week` and `total`."""
    classes: list[ClassName] | None = Field(None, min_length=2)
    """The classes, in the order to show them. Any other value then rejects its row.

    Without this they are learned.
    """
    multilabel: bool = False
    """Whether a prediction and an outcome are each a list of classes."""
    positive: ClassName | None = None
    """The class that `score` is the probability of, and that alerts watch by default.

    If the classes are 0 and 1, or false and true, it is 1 or true.
    """
    aliases: dict[ClassName, ClassName] = {}
    """Other spellings of the classes: each on the left, with its class on the right."""
    ignore: ClassNames = []
    """Values that are not classes. As an actual, one counts as absent. As a prediction, it is left
    out.
    """
    unanswered: Literal["wrong", "skip"] | None = None
    """How a blank prediction counts. Without this, the figures that depend on it are withheld."""
    score_is: ScoreIs = "probability"
    """What the scores are. A `confidence` is the probability of the predicted class."""
    threshold: Thresholds = 0.5
    """The lowest score that predicts the positive class, in a row that has no prediction.

    A multilabel model may give a mapping with a threshold for each class.
    """
    beta: float = Field(1.0, gt=0, le=1000)
    """How many times as much `fbeta` weighs recall as precision."""
    scores: bool = True
    """Whether to keep score histograms. Turn it off for a model with hundreds of classes."""
    top_k: list[Annotated[int, Field(ge=1, le=MAX_K)]] = []
    """Each k to give top-k accuracy for, from class scores or a `prediction` that is a ranked list.

    A rule names one as in `metric: top_3_accuracy`.
    """
    field_entries: dict[Name, ColumnNames] = Field({}, alias="fields")
    """From evalmon's field names to your own names or paths, or to null for none.

    If events differ in their name for a field, give a list, as in `[predicted_at, labeled_at]`.
    """
    weight: Name | None = None
    """The field that says how many predictions a pair stands for. Without a value it is 1."""
    amount: Name | None = None
    """The field with the money or size at stake, for the `amount_` metrics."""
    timestamp_format: str | None = None
    """A strptime pattern, for timestamps that are neither ISO 8601 nor Unix time."""
    segment_entries: list[SegmentEntry] = Field([], alias="segments", max_length=MAX_SEGMENTS)
    """What to break the figures down by: up to 20 fields, bins of a field, or crosses of two."""
    outcomes: OutcomesConfig = OutcomesConfig()
    review: ReviewConfig | None = None
    """Choose which predictions people should label, within a budget."""
    history: Annotated[HistoryConfig | None, BeforeValidator(_history), _OR_FALSE] = HistoryConfig()
    """Counts of the past, by the minute, hour and day. `false` keeps none."""
    examples: int = Field(0, ge=0, le=1000)
    """How many of the newest wrong pairs to keep for each cell, with their ids and scores."""
    labels: dict[LabelName, Text] = {}
    """Labels that all the model's alerts carry, such as its team. A rule's labels override them."""
    built_in_alerts: bool = True
    """Whether `FigureWithheld` and `OutcomesUnmatched` watch the model."""
    retire_after: Span | None = None
    """Overrides the top-level `retire_after`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, entries in (("classes", self.classes or []), ("segments", self.segments)):
            seen = set()
            for index, entry in enumerate(entries):
                if entry in seen:
                    raise BadKeyError(f"{quoted(entry)} is listed twice: remove one", key, index)
                seen.add(entry)
        for key, names in (("aliases", self.aliases), ("ignore", self.ignore)):
            for name in set(names).intersection(self.classes or ()):
                raise BadKeyError(
                    f"{quoted(name)} is in both `classes` and `{key}`: remove one", key
                )
        for alias, name in self.aliases.items():
            if self.aliases.get(name, name) != name:
                message = f"{quoted(name)} is itself an alias: give the class that it stands for"
                raise BadKeyError(message, "aliases", alias)
            self.check_class(name, "aliases", alias)
        _check_multilabel(self)
        self.check_class(self.positive, "positive")
        self._check_opt_in_columns()
        known = (*FIELDS, SCORES, *self.segment_fields)
        for field in self.fields:
            if field not in known and not field.startswith(SCORE_PREFIX):
                if field in SCHEMA:
                    raise BadKeyError(
                        f"name this column in `{field}`, or --{field}", "fields", field
                    )
                hint = suggestion(field, known)
                message = f"{quoted(field)} is not one of evalmon's fields, which go on the left"
                raise BadKeyError(f"{message}: {hint}", "fields", field)
        return self

    def _check_opt_in_columns(self) -> None:
        """Refuse a `weight` or `amount` column that another field already reads."""
        field_of_column = {fold(self.fields.get(name, name)): name for name in FIELDS}
        for key, column in self.opt_in_columns.items():
            if (other := field_of_column.setdefault(fold(column), key)) != key:
                raise BadKeyError(f"{quoted(column)} cannot be both the {other} and the {key}", key)

    @model_validator(mode="after")
    def _check_assumption(self) -> Self:
        if assume := self.outcomes.assume:
            self.check_class(assume.fixed_class, "outcomes", "assume", "class")
            for index, name in enumerate(assume.when_predicted or ()):
                self.check_class(name, "outcomes", "assume", "when_predicted", index)
        assumption = self.assumption
        if (
            self.outcomes.sampled_by
            and assumption
            and self.classes
            and assumption.covers(self.classes).all()
        ):
            message = "every class is under `assume.when_predicted`, so none is sampled: remove one"
            raise BadKeyError(message, "outcomes", "sampled_by")
        return self

    @model_validator(mode="after")
    def _check_review(self) -> Self:
        rivals = {
            "weight": self.weight,
            "outcomes.sampled_by": self.outcomes.sampled_by,
            "outcomes.assume": self.outcomes.assume,
        }
        for key in (key for key, value in rivals.items() if value and self.review):
            reason = "cases drawn for review have their own weights, and only they count"
            raise BadKeyError(f"{reason}: remove `{key}`", "review")
        return self

    @property
    def guide(self) -> str | None:
        """The column of `review.guide`."""
        return self.review.guide if self.review else None

    @property
    def review_weight(self) -> str | None:
        """The column of `review.weight`."""
        return self.review.weight if self.review else None

    @property
    def reviews_per_day(self) -> int:
        """How many cases the model draws in a day, or 0 if it draws none."""
        return (self.review and self.review.per_day) or 0

    @property
    def is_weighted(self) -> bool:
        """Whether its pairs have weights, from a column or from a draw for review."""
        return bool(self.weight or self.review)

    @property
    def keeps_ids(self) -> bool:
        """Whether the join must say which id each change is about."""
        return bool(self.examples or self.reviews_per_day)

    @property
    def assumption(self) -> Assumption | None:
        """`outcomes.assume`, with classes in their declared spelling."""
        if not (assume := self.outcomes.assume):
            return None
        predicted = [self.class_named(name) or name for name in assume.when_predicted or ()]
        actual = self.class_named(assume.fixed_class) or assume.class_
        return Assumption(actual, assume.after, predicted)

    @property
    def first_window(self) -> str:
        """The name of the first window, for uses in which any window will do."""
        return next(iter(self.windows))

    def check_class(self, name: str | None, *location: str | int) -> None:
        """Refuse a class that this model cannot have."""
        try:
            if self.class_named(name) == IGNORED:
                raise BadKeyError(f"{quoted(name)} is under `ignore`, so it is no class", *location)
        except RowError as fault:
            raise BadKeyError(str(fault), *location) from None

    def class_named(self, name: str | None) -> str | None:
        """A class in its declared spelling."""
        if name == LABEL_SET:
            return name
        return self._class_reader(MAX_TEXT_BYTES)(name, "class") if name else None

    def _class_reader(self, text_bytes: int) -> ClassReader:
        return ClassReader(self.classes, text_bytes, self.aliases, self.ignore)

    @property
    def positive_class(self) -> str | None:
        """The positive class, if the config alone settles it."""
        if self.multilabel:
            return None
        return self.class_named(self.positive) or default_positive(self.classes or ())

    def threshold_of(self, name: str | None) -> float:
        """The lowest score that predicts a class."""
        return (
            self._thresholds.get(name, 0.5) if isinstance(self.threshold, dict) else self.threshold
        )

    @cached_property
    def _thresholds(self) -> dict[str | None, float]:
        given = self.threshold if isinstance(self.threshold, dict) else {}
        return {self.class_named(name): threshold for name, threshold in given.items()}

    @property
    def segments(self) -> list[str]:
        """The names of the segments."""
        return [entry.name for entry in self.segment_entries]

    @property
    def segment_fields(self) -> list[str]:
        """The fields that the segments read."""
        segments = resolved(self.segment_entries)
        return [part.column for segment in segments for part in segment.sources()]

    @property
    def crosses(self) -> dict[str, list[str]]:
        """The two names behind each crossed segment."""
        return {entry.name: entry.cross for entry in self.segment_entries if entry.cross}

    @property
    def opt_in_columns(self) -> dict[str, str]:
        """The user's column for each optional field that is in use, such as `weight`."""
        chosen = {name: getattr(self, name) for name, field in SCHEMA.items() if field.opt_in}
        return {name: column for name, column in chosen.items() if column}

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns and paths that the config names."""
        mapped = (column for columns in self.columns_of_fields.values() for column in columns)
        return (*mapped, *self.opt_in_columns.values(), *self.segment_fields)

    @property
    def columns_of_fields(self) -> dict[str, list[str]]:
        """The columns that `fields` gives for each field, in order of preference."""
        entries = self.field_entries.items()
        return {name: [given] if isinstance(given, str) else given for name, given in entries}

    @property
    def fields(self) -> dict[str, str]:
        """The first column that `fields` gives for each field, or "" for none."""
        return {name: columns[0] for name, columns in self.columns_of_fields.items()}

    def with_field(self, name: str, column: str) -> "ModelConfig":
        """A copy that reads one field from another column."""
        return self.model_copy(update={"field_entries": self.field_entries | {name: column}})

    def has(self, metric: Metric) -> bool:
        """Whether the model keeps all that a metric needs, such as scores or amounts."""
        # Any model's figures may be corrected for late outcomes, so all have `adjustment`.
        available = {"amount": self.amount, "adjustment": True, "multilabel": self.multilabel}
        available["top_k"] = metric.k in self.top_k
        if self.multilabel and not metric.multilabel:
            return False
        return bool(not metric.needs or available[metric.needs]) and (
            self.scores or not metric.scored
        )

    def reader(self, text_bytes: int) -> BatchReader:
        """The reader of this model's events."""
        classes = self._class_reader(text_bytes)
        return BatchReader(
            classes,
            self.positive_class,
            self.threshold_of(self.positive_class),
            self.score_is,
            self.fields,
            resolved(self.segment_entries),
            self.timestamp_format,
            text_bytes,
            self.opt_in_columns,
            SetReader(classes, self.threshold_of) if self.multilabel else None,
            bool(self.top_k),
            {name: others for name, (_, *others) in self.columns_of_fields.items() if others},
        )


def _check_multilabel(model: ModelConfig) -> None:
    """Refuse a key that the model's kind cannot use."""
    if model.multilabel:
        for remedy, *location in _single_label_keys(model):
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


def _single_label_keys(model: ModelConfig) -> Iterator[tuple[str, ...]]:
    """For each key of the model that needs one class a row: the remedy, and then the key's path."""
    outcomes = model.outcomes
    if model.positive:
        yield "remove it, and give each rule its `class`", "positive"
    if model.fields.get("score"):
        yield "map `scores`, or `score_<class>` for each class", "fields", "score"
    if is_confidence(model.score_is):
        yield "give a probability or a logit for each class", "score_is"
    if model.top_k:
        yield "it needs one true class for each case, so remove it", "top_k"
    if model.examples:
        yield "they are kept by cell of a matrix, so remove it", "examples"
    if model.review:
        yield "draw the cases yourself, and give their inverse chances as `weight`", "review"
    if outcomes.sampled_by:
        yield "give each row the inverse of its review rate as `weight`", "outcomes", "sampled_by"
    if outcomes.assume and outcomes.assume.class_ != LABEL_SET:
        yield "silence can only mean no class, which is `[]`", "outcomes", "assume", "class"
    if outcomes.assume and outcomes.assume.when_predicted:
        yield "remove it", "outcomes", "assume", "when_predicted"
