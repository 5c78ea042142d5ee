"""A model's totals of rows: accepted, rejected, and what the join made of them."""

from typing import Any

from msgspec import Struct, field

# Upper bounds of the outcome-delay histogram, in seconds. Stored counts depend on them.
DELAY_BOUNDS = (1, 10, 60, 600, 3600, 21600, 86400, 259200, 604800, 1209600, 2592000, 7776000)
EVENT_KINDS = ("pair", "prediction", "outcome")
JOIN_TOTALS = (
    "duplicate_predictions",
    "conflicting_predictions",
    "duplicate_outcomes",
    "corrections",
    "assumed_outcomes",
    "held_outcomes",
    "unmatched_outcomes",
    "unknown_actuals",
)


class Activity(Struct):
    """What has come in for one model, ever. Times are of arrival."""

    events: dict[str, int] = field(default_factory=lambda: dict.fromkeys(EVENT_KINDS, 0))
    rejected: dict[str, int] = {}
    join: dict[str, int] = field(default_factory=lambda: dict.fromkeys(JOIN_TOTALS, 0))
    delays: list[int] = field(default_factory=lambda: [0] * (len(DELAY_BOUNDS) + 1))
    delay_seconds: float = 0.0
    last_prediction: float | None = None
    last_outcome: float | None = None

    def copy(self) -> "Activity":
        """A copy that later events leave alone."""
        return Activity(
            dict(self.events),
            dict(self.rejected),
            dict.fromkeys(JOIN_TOTALS, 0) | self.join,
            list(self.delays),
            self.delay_seconds,
            self.last_prediction,
            self.last_outcome,
        )

    def to_dict(self) -> dict[str, Any]:
        """As reports show it."""
        bounds = [*DELAY_BOUNDS, None]
        return {
            "events": self.events,
            "rejected": self.rejected,
            **self.join,
            "outcome_delay": [
                {"up_to_seconds": bound, "pairs": pairs}
                for bound, pairs in zip(bounds, self.delays, strict=True)
            ],
        }
