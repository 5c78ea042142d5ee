"""A model's totals of rows: accepted, rejected, and what the join made of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from monitor.counting.counts import unmatched
from monitor.counting.counts.rhythm import Rhythm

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
    "further_opinions",
    "opinion_pairs",
    "agreeing_opinion_pairs",
    "tied_cases",
)
# The outcomes that are not the first of their id.
_LATER_OUTCOMES = ("duplicate_outcomes", "corrections", "further_opinions")


class Activity(Struct):
    """Totals of all that a model has been sent. Times are those of arrival, not of the events."""

    events: dict[str, int] = field(default_factory=lambda: dict.fromkeys(EVENT_KINDS, 0))
    rejected: dict[str, int] = {}
    join: dict[str, int] = field(default_factory=lambda: dict.fromkeys(JOIN_TOTALS, 0))
    delays: list[int] = field(default_factory=lambda: [0] * (len(DELAY_BOUNDS) + 1))
    delay_seconds: float = 0.0
    last_prediction: float | None = None
    last_outcome: float | None = None
    arrivals: list[unmatched.Period] = []
    """The outcomes by when they arrived, with those that have found no prediction."""
    is_whole: bool = False
    """Whether these are all the rows there will ever be, as in a report on files."""
    prediction_rhythm: Rhythm = Rhythm()
    outcome_rhythm: Rhythm = Rhythm()

    def note_arrivals(
        self,
        now: float,
        events: Mapping[str, int],
        totals: Mapping[str, int],
        held: Sequence[unmatched.HeldChange],
    ) -> None:
        """Add a batch to `arrivals`, from its rows by kind and what the join made of them."""
        if events or held:
            repeats = sum(totals.get(name, 0) for name in _LATER_OUTCOMES)
            outcomes = events.get("pair", 0) + events.get("outcome", 0) - repeats
            unmatched.record(self.arrivals, now, outcomes, held)

    @property
    def longest_delay(self) -> float:
        """An upper bound, in seconds, on the delay of every matched outcome."""
        bounds = zip((*DELAY_BOUNDS, math.inf), self.delays, strict=True)
        return max((bound for bound, pairs in bounds if pairs), default=0)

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
            list(self.arrivals),
            self.is_whole,
            self.prediction_rhythm,
            self.outcome_rhythm,
        )

    def to_dict(self) -> dict[str, Any]:
        """The totals in the form that reports show."""
        bounds, twos = [*DELAY_BOUNDS, None], self.join.get("opinion_pairs")
        return {
            "events": self.events,
            "rejected": self.rejected,
            **self.join,
            "reviewer_agreement": self.join["agreeing_opinion_pairs"] / twos if twos else None,
            "outcome_delay": [
                {"up_to_seconds": bound, "pairs": pairs}
                for bound, pairs in zip(bounds, self.delays, strict=True)
            ],
        }
