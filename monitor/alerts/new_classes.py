"""The rule that fires when a class appears for the first time."""

import math
from collections.abc import Iterator

from msgspec import Struct

from monitor.alerts.result import RuleResult
from monitor.config.sections.alerts import AlertConfig
from monitor.queries.snapshot import ModelSnapshot, Snapshot


class KnownClasses(Struct):
    """The classes that one rule has seen, as a prediction or as an outcome.

    The rule begins with a learning period, in which classes become known without an alert.
    """

    since: float | None = None
    """When the rule saw its first class, which starts the learning period."""
    appeared: dict[str, float | None] = {}
    """When each class appeared, or None for a class that became known without an alert."""
    backfills: int = 0
    """The model's count of backfills at the last update. A backfill's classes raise no alert."""

    def update(self, rule: AlertConfig, model: ModelSnapshot, snapshot: Snapshot) -> bool:
        """Take in the model's classes, and say whether anything changed."""
        before, names = self.appeared, model.classes.names
        self.appeared = {name: before[name] for name in names if name in before}
        live = self.backfills == model.backfills
        self.backfills = model.backfills
        if len(self.appeared) < len(names):
            when = model.time if live and model.time >= self._learns_until(rule) else None
            self.appeared = dict.fromkeys(_classes_in(rule, model), when) | self.appeared
        if self.since is None and self.appeared:
            self.since = model.time
        return self.appeared != before or not live

    def _learns_until(self, rule: AlertConfig) -> float:
        return math.inf if self.since is None else self.since + (rule.new_class_after or 0)

    def read(self, rule: AlertConfig, model: ModelSnapshot) -> Iterator[RuleResult]:
        """One result for the rule itself, and one for each class that appeared after it learned."""
        labels, watching = {"model": model.name}, model.time >= self._learns_until(rule)
        due = math.inf if watching else self._learns_until(rule)
        yield RuleResult(labels, enough=watching, recovered=watching, due=due)
        for name, when in self.appeared.items():
            if when is not None:
                known_at = when + rule.for_ + rule.over
                is_new = model.time < known_at
                yield RuleResult(
                    labels | {"class": name},
                    model.time - when,
                    enough=True,
                    bad=is_new,
                    recovered=not is_new,
                    due=known_at if is_new else math.inf,
                )


def _classes_in(rule: AlertConfig, model: ModelSnapshot) -> list[str]:
    """The classes that the rule's versions have counted."""
    if rule.versions is None:
        return list(model.classes.names)
    used: set[int] = set()
    for version in filter(rule.covers, model.versions):
        used |= model.class_codes(model.versions[version])
    return [name for name, code in model.classes.by_name.items() if code in used]
