"""A model's `windows`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from monitor.config.types import BadKeyError, Duration, Section, Span
from monitor.counting.counts.tiers import DAY

_MAX_BUCKETS = 100_000


class WindowConfig(Section):
    """One of `last`, `duration` or `lifetime`."""

    last: int | None = Field(None, ge=1, le=1_000_000)
    """Hold this many of each version's most recently matched pairs, up to a million."""
    duration: Span | None = None
    """Hold the buckets that overlap a span of this length, which ends `offset` before now."""
    resolution: Span | None = None
    """The width of a bucket. The default is a sixtieth of `duration`.

    At most 100,000 buckets may cover `duration` and `offset` together.
    """
    offset: Duration = 0.0
    """Judge a period only once it is this old, so that slow outcomes have arrived."""
    by: Literal["prediction_time", "outcome_time"] = "prediction_time"
    """Which of a pair's two times decides whether it is in the window."""
    lifetime: bool = False
    """Hold everything."""
    adjust_for_delay: bool = True
    """With `false`, figures that slow outcomes would move are withheld, and not corrected."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.last is not None) + (self.duration is not None) + self.lifetime != 1:
            raise ValueError("a window needs exactly one of last, duration and `lifetime: true`")
        if self.duration is None:
            for key in {"resolution", "offset", "by"} & self.model_fields_set:
                raise BadKeyError(
                    f"`{key}` applies only to a window with a duration: remove it", key
                )
        elif self.bucket > self.duration:
            raise BadKeyError("resolution cannot be longer than duration", "resolution")
        elif (self.duration + self.offset) / self.bucket > _MAX_BUCKETS:
            message = f"this takes over {_MAX_BUCKETS:,} buckets: set a coarser resolution"
            raise BadKeyError(message, "resolution")
        return self

    @property
    def bucket(self) -> float:
        """The resolution in seconds."""
        return self.resolution or (self.duration or 0) / 60

    @property
    def holds_predictions(self) -> bool:
        """Whether a prediction is in the window even before its outcome comes."""
        return self.last is None and self.by == "prediction_time"

    @property
    def shape(self) -> str:
        """A description that is equal for two windows exactly when they count the same pairs."""
        if self.duration is not None:
            return f"duration {self.duration} / {self.bucket} - {self.offset} by {self.by}"
        return "lifetime" if self.lifetime else f"last {self.last}"


DEFAULT_WINDOWS = {
    "recent": WindowConfig(last=10_000),
    "day": WindowConfig(duration=DAY),
    "week": WindowConfig(duration=7 * DAY),
    "total": WindowConfig(lifetime=True),
}
"""The windows of a model whose config names none."""
