"""The state of one rule on one slice, as the last evaluation left it."""

import dataclasses
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlencode

import msgspec

from monitor.events import values

State = Literal["ok", "pending", "firing", "no_data"]


def key_of(name: str, labels: Mapping[str, str]) -> bytes:
    """The key that identifies one rule on one slice."""
    return msgspec.json.encode([name, sorted(labels.items())])[1:]  # the rest of a stored key


@dataclass(frozen=True)
class AlertStatus:
    """The state of one rule on one slice.

    `slice` has the labels that evalmon gives it, such as its model. `labels` has those that the
    rule's config adds.
    """

    name: str
    state: State
    slice: Mapping[str, str]
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    value: float | None
    since: float
    evidence: float | None = None
    design_effect: float | None = None
    floor: float | None = None
    """Only a `falls_below` rule has `evidence`, `design_effect` and `floor`."""
    interval: tuple[float, float] | None = None
    """For a `worse_than` rule, the interval of the difference between the versions."""
    description: str | None = None
    """Why it fires, or why it cannot judge."""
    explanation: str | None = None
    """When the figure began to fall, and in which slice."""
    view: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Query parameters for its link, which add to or override the slice's labels."""
    reason: str | None = None
    """Why it cannot judge, where more data would not help."""
    recovering: bool = False
    """Whether it resolved so lately that receivers have not been told, as it may fire again."""
    covered_at: float | None = None
    """If a broader alert keeps it `pending`, its rule's `observed` when that one last fired."""

    @property
    def key(self) -> bytes:
        """The key that identifies this rule on this slice."""
        return key_of(self.name, self.slice)

    @property
    def all_labels(self) -> dict[str, str]:
        """The slice's labels and the rule's."""
        return {**self.slice, **self.labels}

    @property
    def page_query(self) -> str:
        """The query that opens the live page at this alert. `version=` is the unnamed version."""
        query = {k: v for k, v in self.slice.items() if v or k == "version"}
        if "value" not in query:
            query.pop("segment", None)
        if self.state == "firing":  # so that the link still leads to this incident once it is over
            query["incident"] = f"{self.short_key}-{math.ceil(self.since)}"
        return urlencode({**query, **self.view})

    @property
    def short_key(self) -> str:
        """A hash of the key, for links."""
        return f"{zlib.crc32(self.key):08x}"

    def is_about(self, model: str, labels: Sequence[Mapping[str, str]]) -> bool:
        """Whether it belongs to a model, and its slice matches one of the sets of `labels`."""
        slice_labels = self.slice.items()
        return self.slice["model"] == model and any(
            wanted.items() <= slice_labels for wanted in labels
        )

    def link(self, page: str | None) -> str | None:
        """The URL of the live page at this alert, if the page's address is known."""
        return page and f"{page}/?{self.page_query}"

    def to_dict(self, page: str | None = None) -> dict[str, Any]:
        """The status as the HTTP API gives it."""
        return {
            "name": self.name,
            "state": self.state,
            "labels": self.all_labels,
            "annotations": dict(self.annotations),
            "value": self.value,
            "since": values.iso(self.since),
            "reason": self.reason,
            "description": self.description,
            "explanation": self.explanation,
            "url": self.link(page),
        }
