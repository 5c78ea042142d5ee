"""A quick first pass in large batches, to learn when things happen before any rule is evaluated.

The join, and a detector that takes single pairs, depend only on the order of the rows. So large
batches give the same changes and the same trips as single rows.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from monitor.alerts.detectors.sequential import SequentialRule, takes_buckets
from monitor.alerts.detectors.trial_reader import TrialReader
from monitor.config.schema import Config
from monitor.config.sections.windows import WindowConfig
from monitor.counting.counts.cells import EMPTY, Ints
from monitor.counting.counts.changes import OUTCOME, Changes
from monitor.counting.join.event_time import ARRIVAL, EventTimeJoiner
from monitor.engine.engine import Engine
from monitor.formats.files import Chunk
from monitor.metrics.margins import Floats
from monitor.metrics.window_stats import Classes
from monitor.runners.files.replay.event_log import EventLog
from monitor.runners.files.replay.slots import Slots


class ReplayPrescan:
    """What will happen to the one model of a config. Versions are given by their codes."""

    def __init__(self, config: Config, start: float) -> None:
        (name, self.config), *_ = config.models.items()
        self._rules = [
            rule
            for rule in config.alerts
            if rule.sequential and not takes_buckets(rule, self.config)
        ]
        bare = {"windows": {"all": WindowConfig(lifetime=True)}, "history": None, "examples": 0}
        models = {name: self.config.model_copy(update=bare)}
        without_rules = config.model_copy(update={"models": models, "alerts": []})
        self._engine = Engine(without_rules, start, joiner_type=EventTimeJoiner)
        self.model = self._engine.models[name]
        self.model.observe = self._observe
        self._detectors: dict[tuple[int, str], SequentialRule] = {}
        self._unfed: dict[int, Changes] = {}
        """Each version's changes in its latest slot, which the next batch may add to."""
        self._slots = Slots(config.evaluation_interval)
        self.changes: defaultdict[int, list[Changes]] = defaultdict(list)
        """All that the join did to each version, in order."""
        self.active: defaultdict[int, list[Floats]] = defaultdict(list)
        """The times of the rows that put off a version's retirement."""
        self.accepted = np.zeros(0, bool)
        """Which rows were counted."""
        self.wakes: list[Ints] = [EMPTY.keys]
        """The slots in which a detector fires or resolves, or has a trial withdrawn."""
        self.classes: list[tuple[float, Classes]] = [(start, self.model.snapshot().classes)]
        """The classes that are known from each time on."""

    def run(self, log: EventLog, cuts: Ints, end: float) -> Iterator[Chunk]:
        """Do the work, in batches that end at `cuts`. The chunks show its progress."""
        names = self.model.vocabulary.classes
        self.accepted = np.zeros(len(log), bool)
        for start, stop in pairwise(np.union1d(0, cuts).tolist()):
            known, batch = len(names), log.batch.take(slice(start, stop))
            if of_rows := self._engine.count_on_event_time(self.model.name, batch):
                for version in np.unique(of_rows.version).tolist():
                    arrivals = of_rows.optional[ARRIVAL][of_rows.version == version]
                    self.active[version].append(arrivals)
            self.accepted[start:stop] = batch.row_errors.good
            if len(names) > known:
                self.classes.append((self._engine.now, self.model.snapshot().classes))
            yield log.progress(f"the ids and detectors of {self.model.name!r}", stop)
        self._engine.advance(end)
        for version, changes in self._unfed.items():
            self._feed(version, changes)

    def _observe(self, changes: Changes) -> Changes:
        """Keep the join's changes, and feed them to the detectors. The engine counts none."""
        for version, of_version in changes.grouped(changes.version):
            self.changes[version].append(of_version)
            if self._rules:
                held = self._unfed.get(version)
                of_version = Changes.concatenate([held, of_version]) if held else of_version
                slots = self._slots.of(of_version.optional[ARRIVAL])
                self._unfed[version] = of_version.take(slots == slots[-1])
                self._feed(version, of_version.take(slots < slots[-1]))
        return changes.take(slice(0))

    def _feed(self, version: int, changes: Changes) -> None:
        """Give whole slots of changes to a version's detectors."""
        slots, names = self._slots.of(changes.optional[ARRIVAL]), self.model.vocabulary
        for rule in self._rules if changes else ():
            if (key := (version, rule.name)) not in self._detectors:
                self._detectors[key] = SequentialRule(rule, self.config, names)
            # A withdrawn trial cancels one since the last evaluation, or else one that is to come.
            # So its slot must be fed by itself, here and in the engine.
            withdrawn = changes.take(changes.replaces_assumption)
            withdrawn = TrialReader(rule, self.config, names).needed(withdrawn)
            alone = self._slots.of(withdrawn.optional[ARRIVAL])
            ends = np.union1d(alone - 1, alone)
            self.wakes.append(ends)
            for _, part in changes.grouped(ends.searchsorted(slots)):
                if rows := self._detectors[key].transitions(part):
                    pairs = part.pairs.take(part.pairs.cause <= OUTCOME)
                    self.wakes.append(self._slots.of(pairs.optional[ARRIVAL][rows]))
