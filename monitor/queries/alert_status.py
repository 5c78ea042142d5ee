"""The state of one rule on one slice, as the last evaluation left it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlencode

import msgspec

from monitor.events import values

State = Literal["ok", "pending", "firing", "no_data"]


def key_of(name: str, labels: Mapping[str, str]) -> bytes:
    """What tells one rule on one slice from all others."""
    return msgspec.json.encode([name, sorted(labels.items())])[1:]  # the rest of a stored key


@dataclass(frozen=True)
class AlertStatus:
    """One rule on one slice. `slice` has evalmon's labels, and `labels` the rule's own."""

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
    """These three are a `falls_below` rule's."""
    interval: tuple[float, float] | None = None
    """That of a `worse_than` rule's difference."""
    description: str | None = None
    """Why it fires, or why it cannot judge."""
    explanation: str | None = None
    """Since when, and where."""
    view: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """What its link has beyond, or in place of, the slice's labels."""
    reason: str | None = None
    """Why it cannot judge, where more data would not help."""

    @property
    def key(self) -> bytes:
        """What tells this rule on this slice from all others."""
        return key_of(self.name, self.slice)

    @property
    def all_labels(self) -> dict[str, str]:
        """The slice's labels and the rule's."""
        return {**self.slice, **self.labels}

    @property
    def page_query(self) -> str:
        """The query that opens the live page at this alert. `version=` is the unnamed version."""
        own = {k: v for k, v in self.slice.items() if v or k == "version"}
        if "value" not in own:
            own.pop("segment", None)
        return urlencode({**own, **self.view})

    def is_about(self, model: str, labels: Sequence[Mapping[str, str]]) -> bool:
        """Whether it is a model's, and has all of any one of some sets of labels."""
        own = self.slice.items()
        return self.slice["model"] == model and any(each.items() <= own for each in labels)

    def link(self, page: str | None) -> str | None:
        """The live page, if its address is known, opened at this alert."""
        return page and f"{page}/?{self.page_query}"

    def to_dict(self, page: str | None = None) -> dict[str, Any]:
        """As the HTTP API gives it."""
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
