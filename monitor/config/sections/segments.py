"""A model's `segments`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from monitor.config.types import BadKeyError, Name, Section
from monitor.core.errors import quoted
from monitor.events.fields.segments import Segment

MAX_SEGMENTS = 20


class SegmentConfig(Section):
    """A field to break the figures down by: as it is, in bins, or crossed with another."""

    name: Name
    """What reports and rules call the segment. A plain segment may be given as its name alone."""
    field: Name | None = None
    """The field to read, if that is not `name`."""
    bins: list[float] | None = Field(None, min_length=1, max_length=50)
    """Rising numbers at which to cut the field. Each begins a bin."""
    cross: list[Name] | None = Field(None, min_length=2, max_length=2)
    """Two fields, or other segments, whose values are taken together."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.cross and (self.field or self.bins):
            raise BadKeyError("a cross takes no field or bins: make those a segment, and cross it")
        if self.cross and self.cross[0] == self.cross[1]:
            raise BadKeyError(f"{quoted(self.cross[0])} cannot be crossed with itself", "cross")
        if any(low >= high for low, high in pairwise(self.bins or ())):
            raise BadKeyError("bins must rise, as in [100, 1000]", "bins")
        return self


def _mapping(value: Any) -> Any:
    return value if isinstance(value, dict | SegmentConfig) else {"name": value}


SegmentEntry = Annotated[
    SegmentConfig, BeforeValidator(_mapping, json_schema_input_type=Name | SegmentConfig)
]


def resolved(entries: Sequence[SegmentConfig]) -> list[Segment]:
    """The config's entries as `Segment`s.

    A name in a cross means the segment of that name if there is one, and otherwise the field.
    """
    segments = {
        entry.name: Segment(entry.name, entry.field or entry.name, tuple(entry.bins or ()))
        for entry in entries
    }
    crosses = {entry.name for entry in entries if entry.cross}
    for index, entry in enumerate(entries):
        if nested := crosses.intersection(entry.cross or ()):
            message = f"{quoted(min(nested))} is itself a cross: cross two plain or binned segments"
            raise BadKeyError(message, "segments", index, "cross")
        if entry.cross:
            parts = tuple(segments.get(name, Segment(name, name)) for name in entry.cross)
            segments[entry.name] = Segment(entry.name, "", cross=parts)
    return list(segments.values())
