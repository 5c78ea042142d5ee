"""The fields of an event, each declared once.

The reader, the validation cache, `evalmon send` and OpenAPI follow from `SCHEMA`. To add a number
that users opt into, declare it here with `opt_in`, and give `ModelConfig` a key of the same name
for the user's column. It then arrives in `Batch.values`, in every way of running evalmon.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

SCORE_PREFIX = "score_"
REVIEW_WEIGHT = "review_weight"
MAX_QUANTITY = 1e26  # the largest term that the fixed-point sums hold

ScoreIs = Literal[
    "probability",
    "percent",
    "log_probability",
    "logit",
    "confidence",
    "percent_confidence",
    "log_confidence",
]


class Type(Enum):
    """How a field's values are validated. The value lists the JSON types that it takes."""

    TEXT = "string number null"
    ID = "string integer null"
    TIME = "number string null"
    CLASS = "string number boolean array null"
    GUIDE = "string number boolean null"
    """A class. Any other value counts as absent, and rejects no row."""
    REVIEWER = "string integer number null"
    SCORE = "number null"
    QUANTITY = "number integer null"
    """A number from 0 to `MAX_QUANTITY`."""

    @property
    def json_types(self) -> list[str]:
        """The types, as JSON Schema names them."""
        return self.value.split()


@dataclass(frozen=True)
class Field:
    """One column of an event."""

    name: str
    type: Type
    help: str
    stored: bool = True
    """Whether the join keeps it until the id's other rows come."""
    opt_in: bool = False
    """Whether it is read only where the model's key of this name gives the user's column."""


SCHEMA = {
    field.name: field
    for field in (
        Field("model", Type.TEXT, "Optional with one model, or with `?model=`.", stored=False),
        Field("version", Type.TEXT, "Versions are never pooled."),
        Field("id", Type.ID, "Joins an outcome to its prediction."),
        Field("timestamp", Type.TIME, "ISO 8601 or Unix seconds."),
        Field("prediction", Type.CLASS, "The predicted class, or a multilabel list."),
        Field("score", Type.SCORE, "The positive class's probability."),
        Field("actual", Type.CLASS, "The true class, or a multilabel list."),
        Field("reviewer", Type.REVIEWER, "Whose opinion the outcome is. The majority stands."),
        Field("weight", Type.QUANTITY, "How many predictions the pair stands for.", opt_in=True),
        Field("amount", Type.QUANTITY, "The money or size at stake.", opt_in=True),
        Field("guide", Type.GUIDE, "A second opinion that steers reviews.", opt_in=True),
        Field(REVIEW_WEIGHT, Type.QUANTITY, "The weight of a case drawn for review.", opt_in=True),
    )
}
FIELDS = tuple(name for name, field in SCHEMA.items() if not field.opt_in)
"""The names that evalmon reads without being told to, and that `fields` maps."""
