"""A model's `review`: which predictions are chosen for people to label."""

from typing import Self

from pydantic import Field, model_validator

from monitor.config.types import BadKeyError, Name, Section


class ReviewConfig(Section):
    """Draw predictions for review, and take every ratio from the drawn cases alone."""

    per_day: int | None = Field(None, ge=10, le=10_000)
    """How many cases to draw in a day."""
    guide: Name | None = None
    """The field of a prediction that has a cheap second opinion, such as an LLM's label.

    It steers the draw towards likely errors, and is never taken as an outcome.
    """
    weight: Name | None = None
    """In place of `per_day`, for cases that `evalmon review` drew from files: their weights' field.

    That field is `review_weight`, which commands on files find by themselves.
    """

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.per_day is None and self.weight is None:
            raise BadKeyError("say how many cases to draw, as in `per_day: 300`", "per_day")
        if self.per_day and self.weight:
            raise BadKeyError("cases are drawn by `per_day`, so remove this", "weight")
        return self
