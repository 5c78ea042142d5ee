"""What a reader is told besides the bytes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from monitor.config.schema import Limits


@dataclass(frozen=True)
class ParseOptions:
    """All that decides which rows a text holds."""

    known: Collection[str]
    """The folded names of the columns that are read, by which a header is recognised."""
    limits: Limits
    columns: Sequence[str] = ()
    """The names for a text that has no header."""
    table_bytes: int = 0
    """The most for a table in one JSON object, if more than for a record. It is decoded whole."""
    quantities: Collection[str] | None = ()
    """The folded names of the columns whose numbers may be large. None where any may be."""
    scores: Collection[str] = ()
    """The folded names of the columns that hold a `score`."""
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
