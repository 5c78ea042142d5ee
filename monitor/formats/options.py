"""The options that say how to decode a file or a body."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from monitor.config.schema import Limits


@dataclass(frozen=True)
class ParseOptions:
    """Everything, apart from the text itself, that decides how it is split into rows."""

    known: Collection[str]
    """The folded names of the columns that are read, by which a header is recognised."""
    limits: Limits
    columns: Sequence[str] = ()
    """The names for a text that has no header."""
    table_bytes: int = 0
    """The size limit for a whole table in one JSON object, if it is higher than for a record."""
    quantities: Collection[str] | None = ()
    """The folded names of the columns whose numbers may have thousands separators.

    None means that any column may.
    """
    scores: Collection[str] = ()
    """The folded names of the columns that hold a `score`."""
    classes: Collection[str] = ("prediction", "actual")
    """The folded names of the columns that hold a `prediction` or an `actual`."""
    per_event: Collection[str] = ("id", "score")
    """The folded names of the columns that hold an id or scores, which no whole run has."""
    multilabel: bool = False
    """Whether any model takes lists of classes."""
    decimal: str | None = None
    """The decimal mark of delimited text, if the user has named it: `comma` or `point`."""


@dataclass(frozen=True)
class FileLayout:
    """`--encoding`, `--columns`, `--set` and `--decimal`."""

    encoding: str = "utf-8"
    columns: Sequence[str] = ()
    constants: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    for_sending: bool = False
    """Whether the rows go to a monitor, whose config may read any column as a number."""
