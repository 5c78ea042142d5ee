"""A model's `outcomes`: how they are joined, assumed and sampled."""

from typing import Literal, Self

from pydantic import Field, model_validator

from monitor.config.types import (
    AssumedClass,
    BadKeyError,
    ClassName,
    Duration,
    Names,
    Section,
    Span,
)
from monitor.core.errors import quoted
from monitor.counting.counts.changes import AS_PREDICTED
from monitor.counting.counts.tiers import DAY
from monitor.counting.join.opinions import EVERYONE_ELSE


class AssumeConfig(Section):
    """The outcome to assume for a prediction that gets none."""

    class_: AssumedClass = Field(alias="class")
    """The class to assume, `prediction` for the predicted one, or for a multilabel model `[]`."""
    after: Duration
    """How long after the prediction's timestamp."""
    when_predicted: list[ClassName] | None = Field(None, min_length=1)
    """Assume it only for these predictions. The default is all."""

    @property
    def fixed_class(self) -> str | None:
        """The class to assume, unless that is whichever was predicted."""
        return None if self.class_ == AS_PREDICTED else self.class_


class OutcomesConfig(Section):
    """How outcomes are joined to predictions."""

    horizon: Span = 120.0 * DAY
    """How long an id is kept after it first arrives.

    The default is raised, if need be, to `settled_after` and to twice `assume.after`.
    """
    assume: AssumeConfig | None = None
    """Count a prediction with no outcome as this class, until a real outcome comes."""
    sampled_by: Literal["prediction"] | None = None
    """Outcomes exist for a random sample of each predicted class: scale the figures up."""
    settled_after: Span | None = None
    """The age by which nearly all outcomes have come. By default it is learned."""
    precedence: list[Names] = []
    """Reviewers from the highest rank to the lowest, as in `[expert, "*", judge]`.

    Only the highest rank that has reviewed a case decides it. An entry may be a list of reviewers
    of equal rank. `"*"` is everyone who is not listed, and comes last unless it is given.
    """

    @property
    def ranks(self) -> list[list[str]]:
        """`precedence`, with a list of reviewers for every rank."""
        return [[names] if isinstance(names, str) else names for names in self.precedence]

    @model_validator(mode="after")
    def _check_precedence(self) -> Self:
        seen = set()
        for index, names in enumerate(self.ranks):
            for name in names:
                if name.casefold() in seen:
                    message = f"{quoted(name)} is listed twice: remove one"
                    raise BadKeyError(message, "precedence", index)
                if EVERYONE_ELSE in name and name != EVERYONE_ELSE:
                    message = "patterns are not matched here: list the reviewers, as in [ann, bob]"
                    raise BadKeyError(message, "precedence", index)
                seen.add(name.casefold())
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "horizon" not in self.model_fields_set:
            waits = self.settled_after or 0, 2 * self.assume.after if self.assume else 0
            vars(self)["horizon"] = max(self.horizon, *waits)
        too_late = "ids would be dropped before this: shorten it, or lengthen the horizon"
        if self.assume and self.assume.after > self.horizon:
            raise BadKeyError(too_late, "assume", "after")
        if self.settled_after and self.settled_after > self.horizon:
            raise BadKeyError(too_late, "settled_after")
        if self.assume and self.settled_after and self.settled_after < self.assume.after:
            message = "outcomes are still to be assumed by then: make it at least `assume.after`"
            raise BadKeyError(message, "settled_after")
        if self.sampled_by and self.assume and not self.assume.when_predicted:
            raise BadKeyError(
                "every prediction that is not reviewed would be assumed, which leaves no sample: "
                "list the classes that are not reviewed under `assume.when_predicted`",
                "sampled_by",
            )
        return self
