"""The rule that fires when a class appears for the first time."""

import math
from collections.abc import Iterator

from msgspec import Struct

from monitor.alerts.result import RuleResult
from monitor.config.sections.alerts import AlertConfig
from monitor.queries.snapshot import ModelSnapshot, Snapshot


class KnownClasses(Struct):
    """The classes that one rule has seen, as a prediction or as an outcome."""

    since: float | None = None
    """When it saw its first."""
    appeared: dict[str, float | None] = {}
    """When each appeared, or None for one that was learned in silence."""
    backfills: int = 0
    """The model's, as last seen. A class that came with a backfill is learned in silence."""

    def update(self, rule: AlertConfig, model: ModelSnapshot, snapshot: Snapshot) -> bool:
        """Take in the model's classes, and say whether anything changed."""
        before, names = self.appeared, model.classes.names
        self.appeared = {name: before[name] for name in names if name in before}
        live, self.backfills = self.backfills == model.backfills, model.backfills
        if len(self.appeared) < len(names):
            when = model.time if live and model.time >= self._learns_until(rule) else None
            self.appeared = dict.fromkeys(_classes_in(rule, model), when) | self.appeared
        if self.since is None and self.appeared:
            self.since = model.time
        return self.appeared != before or not live

    def _learns_until(self, rule: AlertConfig) -> float:
        return math.inf if self.since is None else self.since + (rule.new_class_after or 0)

    def read(self, rule: AlertConfig, model: ModelSnapshot) -> Iterator[RuleResult]:
        """Whether the rule is watching yet, and then each class that appeared while it was."""
        labels, watching = {"model": model.name}, model.time >= self._learns_until(rule)
        due = math.inf if watching else self._learns_until(rule)
        yield RuleResult(labels, enough=watching, recovered=watching, due=due)
        for name, when in self.appeared.items():
            if when is not None:
                new = model.time < (end := when + rule.for_ + rule.over)
                own, due = labels | {"class": name}, end if new else math.inf
                yield RuleResult(own, model.time - when, True, new, not new, due=due)


def _classes_in(rule: AlertConfig, model: ModelSnapshot) -> list[str]:
    """The classes that the rule's versions have counted."""
    if rule.versions is None:
        return list(model.classes.names)
    used: set[int] = set()
    for version in filter(rule.covers, model.versions):
        used |= model.class_codes(model.versions[version])
    return [name for name, code in model.classes.by_name.items() if code in used]
