"""The options for reading and asking, each declared once.

A field's name and type are those of its keyword in Python, and its `Flag` makes the command's flag.
The command line imports this module at its start, so heavier imports are inside the methods.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

from monitor.core.errors import InputError, one_of, quoted
from monitor.events.schema import ScoreIs
from monitor.interfaces.analysis.flags import (
    Flag,
    bin_edges,
    name_pairs,
    names,
    pairs,
    several,
    whole_numbers,
)

if TYPE_CHECKING:
    from monitor.config.schema import Config
    from monitor.formats.options import FileLayout
    from monitor.runners.files.reading.observers import TimeRange
    from monitor.runners.files.reading.options import ReportOptions


class Frame(Protocol):
    """A pandas or polars frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


FilePath = str | PathLike[str]
Rows = Frame | Mapping[str, Any] | FilePath
Data = Rows | Sequence[Rows]
"""A frame, a mapping of columns, the path of a file or a folder, or a list of those."""
Label = str | int | float | bool
"""A class, a version or a value in a column. 1 and "1" are the same."""
Time = str | float | datetime | date
"""A date or a datetime, ISO 8601, Unix seconds, or how long ago, such as "7d"."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the columns and values mean. Every command that reads files has these options."""

    fields: Annotated[
        Mapping[str, str],
        Flag(
            "--field",
            "FIELD=COLUMN",
            "Read a field from your column or path",
            "actual=is_fraud",
            pairs,
            repeats=True,
        ),
    ] = field(default_factory=dict)
    classes: Annotated[
        Sequence[Label],
        Flag(
            "--classes",
            "A,B,C",
            "Declare the classes, in the order of a list of scores",
            "ham,spam",
            names,
        ),
    ] = ()
    aliases: Annotated[
        Mapping[Any, Label],
        Flag(
            "--alias",
            "VALUE=CLASS",
            "Another spelling of a class",
            "LABEL_1=spam",
            pairs,
            repeats=True,
        ),
    ] = field(default_factory=dict)
    ignore: Annotated[
        Label | Sequence[Label],
        Flag("--ignore", "VALUE", "A value that stands for no class", "NA", several, repeats=True),
    ] = ()
    score_is: Annotated[
        ScoreIs | None,
        Flag(
            "--score-is",
            "KIND",
            "What scores are: probability (the default), percent, log_probability or logit. For "
            "the predicted class's score: confidence, percent_confidence or log_confidence",
        ),
    ] = None
    multilabel: Annotated[
        bool, Flag("--multilabel", None, "Predictions and outcomes are lists of classes")
    ] = False
    constants: Annotated[
        Mapping[str, Label],
        Flag("--set", "NAME=VALUE", "Give every row this value", "version=v7", pairs, repeats=True),
    ] = field(default_factory=dict)
    columns: Annotated[
        Sequence[str],
        Flag(
            "--columns",
            "NAME,NAME",
            "The columns of a file that has no header",
            "actual,score",
            names,
        ),
    ] = ()
    encoding: Annotated[str, Flag("--encoding", "NAME", "The encoding of text files (utf-8)")] = (
        "utf-8"
    )
    decimal: Annotated[
        Literal["comma", "point"] | None,
        Flag(
            "--decimal",
            "MARK",
            "The decimal mark in CSV: with comma 1.250 is 1250, with point 1,250 is",
        ),
    ] = None
    timestamp_format: Annotated[
        str | None, Flag("--timestamp-format", "PATTERN", "A strptime pattern", "%d/%m/%Y")
    ] = None

    @property
    def layout(self) -> "FileLayout":
        """What must be known to decode the files, and cannot be told from their content."""
        from monitor.formats.options import FileLayout

        constants = {name: str(value) for name, value in self.constants.items()}
        columns = _distinct(self.columns, "--columns", str.casefold)
        return FileLayout(self.encoding, columns, constants, self.decimal)

    def model_keys(self) -> dict[str, Any]:
        """The keys of a model's config that these options override. None leaves one as it is."""
        return {
            "classes": _distinct(self.classes, "--classes") or None,
            "aliases": {str(alias): str(name) for alias, name in self.aliases.items()} or None,
            "ignore": _texts(self.ignore) or None,
            "score_is": self.score_is,
            "multilabel": self.multilabel or None,
            "timestamp_format": self.timestamp_format,
        }

    def applied_to(self, config: "Config", model: str | None) -> "Config":
        """The config with these options applied to every model. `model` must be one of them."""
        from monitor.config.overrides import amend

        if model is not None and not config.settings_of(model):
            one_of(model, config.models, "model")
        return config.amended(
            lambda each: amend(
                each, fields={**each.field_entries, **self.fields}, **self.model_keys()
            )
        )


@dataclass(frozen=True, kw_only=True)
class FileOptions(ReadOptions):
    """How to count the rows. `report`, `explain` and `compare` all have these options."""

    config: Annotated[
        FilePath | Sequence[FilePath],
        Flag(
            "--config",
            "FILE",
            "Take classes, fields and segments from these configs",
            parse=several,
            repeats=True,
        ),
    ] = ()
    positive: Annotated[
        Label | None, Flag("--positive", "CLASS", "The class that `score` is for")
    ] = None
    threshold: Annotated[
        float | None,
        Flag("--threshold", "T", "In rows with no prediction, the lowest positive score (0.5)"),
    ] = None
    segments: Annotated[
        str | Sequence[str],
        Flag(
            "--segment",
            "NAME",
            "Break the figures down by a column",
            "country",
            several,
            repeats=True,
        ),
    ] = ()
    bins: Annotated[
        Mapping[str, Sequence[float]],
        Flag(
            "--bins",
            "NAME=EDGES",
            "Or by bins of a number",
            "usd=100,1000",
            bin_edges,
            repeats=True,
        ),
    ] = field(default_factory=dict)
    cross: Annotated[
        Sequence[tuple[str, str]],
        Flag(
            "--cross", "NAME,NAME", "Or by two at once", "country,channel", name_pairs, repeats=True
        ),
    ] = ()
    weight: Annotated[
        str | None,
        Flag("--weight", "COLUMN", "The column that says how many predictions a row stands for"),
    ] = None
    amount: Annotated[
        str | None,
        Flag("--amount", "COLUMN", "The column of money or size at stake, for recall by amount"),
    ] = None
    guide: Annotated[
        str | None,
        Flag("--guide", "COLUMN", "For reviews: the column with a cheap second opinion", "judge"),
    ] = None
    precedence: Annotated[
        Sequence[Label],
        Flag("--precedence", "A,B,C", "Reviewers from the highest rank down", "expert,*", names),
    ] = ()
    top_k: Annotated[
        int | Sequence[int],
        Flag("--top-k", "K", "Add top-k accuracy", "3", whole_numbers, repeats=True),
    ] = ()
    unanswered: Annotated[
        Literal["wrong", "skip"] | None,
        Flag("--unanswered", "wrong|skip", "Count a blank prediction as an error, or leave it out"),
    ] = None
    sampled_by: Annotated[
        Literal["prediction"] | None,
        Flag(
            "--sampled-by",
            "prediction",
            "Outcomes exist for a random sample of each predicted class",
        ),
    ] = None
    assume: Annotated[
        Label | None,
        Flag("--assume", "CLASS", "No outcome means this class. `prediction` means right"),
    ] = None
    settled_after: Annotated[
        str | None,
        Flag(
            "--settled-after",
            "DURATION",
            "Nearly all outcomes come within this. Learned unless given",
            "30d",
        ),
    ] = None
    model: Annotated[
        str | None, Flag("--model", "NAME", "Take this model. Rows that name none belong to it")
    ] = None
    version: Annotated[Label | None, Flag("--version", "NAME", "Take this version")] = None

    def report_options(self) -> "ReportOptions":
        """These options in the form that the counting of files takes."""
        from monitor.config.load import load
        from monitor.events.fields.segments import CROSS_SEPARATOR
        from monitor.events.schema import REVIEW_WEIGHT
        from monitor.runners.files.reading.options import ReportOptions

        assumed = class_text(self.assume)
        return ReportOptions(
            config=load(self.config) if self.config else None,
            model=self.model,
            version=None if self.version is None else str(self.version),
            fields=self.fields,
            segments=[
                *_texts(self.segments),
                *({"name": name, "bins": list(edges)} for name, edges in self.bins.items()),
                *({"name": CROSS_SEPARATOR.join(pair), "cross": list(pair)} for pair in self.cross),
            ],
            positive=class_text(self.positive),
            threshold=self.threshold,
            outcomes={
                "sampled_by": self.sampled_by,
                "assume": assumed and {"class": assumed, "after": 0},
                "settled_after": self.settled_after,
                "precedence": _texts(self.precedence) or None,
            },
            model_keys=self.model_keys()
            | {"unanswered": self.unanswered, "weight": self.weight, "amount": self.amount}
            | {"top_k": ([self.top_k] if isinstance(self.top_k, int) else [*self.top_k]) or None}
            | {"review": {"weight": REVIEW_WEIGHT, "guide": self.guide} if self.guide else None},
        )


@dataclass(frozen=True, kw_only=True)
class _PeriodOptions(FileOptions):
    start: Annotated[
        Time | None,
        Flag("--from", "TIME", "Only the predictions made from this time on", "2026-03-02"),
    ] = None
    end: Annotated[Time | None, Flag("--to", "TIME", "Only those made before this time")] = None

    def time_range(self) -> "TimeRange | None":
        """The period to keep, or None for all the rows."""
        from monitor.runners.files.reading.observers import TimeRange

        return TimeRange.parse(time_text(self.start), time_text(self.end), time.time())


@dataclass(frozen=True, kw_only=True)
class ReportKeywords(_PeriodOptions):
    """The options of `report`."""

    show: Annotated[
        int | None, Flag("--show", "N", "List this many of the newest errors of each kind")
    ] = None
    beta: Annotated[
        float | None, Flag("--beta", "B", "Threshold advice: the beta of the best F-score")
    ] = None
    required_recall: Annotated[
        float | None, Flag("--required-recall", "R", "Threshold advice: the least recall (0.9)")
    ] = None
    required_precision: Annotated[
        float | None,
        Flag("--required-precision", "P", "Threshold advice: the least precision (0.9)"),
    ] = None
    false_positive_cost: Annotated[
        float | None,
        Flag("--false-positive-cost", "C", "Threshold advice: the cost of a false alarm (1)"),
    ] = None
    false_negative_cost: Annotated[
        float | None, Flag("--false-negative-cost", "C", "Threshold advice: the cost of a miss (1)")
    ] = None
    for_class: Annotated[
        Label | None,
        Flag("--for-class", "CLASS", "Threshold advice: for this class, not the positive one"),
    ] = None

    def __post_init__(self) -> None:
        if self.show is not None and not 1 <= self.show <= 1000:
            raise InputError(f"--show must be from 1 to 1000, not {self.show}")


_MetricClass = Annotated[
    Label | None, Flag("--class", "CLASS", "The metric's class. By default, the positive one")
]


@dataclass(frozen=True, kw_only=True)
class ExplainKeywords(FileOptions):
    """The options of `explain`."""

    metric: Annotated[
        str, Flag("--metric", "NAME", "Such as precision, roc_auc or macro_f1 (recall)")
    ] = "recall"
    for_class: _MetricClass = None
    since: Annotated[
        Time | None, Flag("--since", "TIME", "When the change began. By default it is looked for")
    ] = None
    reference: Annotated[
        Data | None,
        Flag(
            "--reference",
            "FILE",
            "Compare with these rows, in place of an earlier time",
            parse=several,
            repeats=True,
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.reference is not None and self.since is not None:
            raise InputError("give --since or --reference, not both")


@dataclass(frozen=True, kw_only=True)
class CompareKeywords(_PeriodOptions):
    """The options of `compare`."""

    baseline: Annotated[
        Label, Flag("--baseline", "A", "A version, or a column of predictions or scores")
    ]
    candidate: Annotated[Label, Flag("--candidate", "B", "The one to judge against it")]
    metric: Annotated[
        str | None,
        Flag(
            "--metric",
            "NAME",
            "Such as roc_auc. By default, recall and precision, or else accuracy",
        ),
    ] = None
    for_class: _MetricClass = None
    margin: Annotated[float, Flag("--margin", "M", "A difference too small to matter", "0.01")] = 0


def class_text(label: Label | None) -> str | None:
    """A class as text. One that is not text already is spelt as it would be in a row."""
    from monitor.events.values import category

    return label if isinstance(label, str) else category(label, "a class")


def time_text(moment: Time | None) -> str | None:
    """A time as it would be typed after a flag."""
    if isinstance(moment, date):
        return moment.isoformat()
    return None if moment is None else str(moment)


def _texts(given: Label | Iterable[Label]) -> list[str]:
    """One value or several, as a list of texts."""
    return list(map(str, [given] if isinstance(given, Label) else given))


def _distinct(given: Iterable[Label], flag: str, fold: Callable[[str], str] = str) -> list[str]:
    """Some names as texts, which must differ after `fold`."""
    texts = _texts(given)
    if not all(texts) or len(set(map(fold, texts))) < len(texts):
        raise InputError(f"{flag} {quoted(','.join(texts))}: a name is empty, or is given twice")
    return texts
