"""What a worker does between the records that it joins."""

import logging
import time

from monitor.core.clock import MAX_STEP
from monitor.runners.workers.processor import Processor
from monitor.runners.workers.quix_internals import JoinStates
from monitor.runners.workers.repartitioner import Repartitioner

log = logging.getLogger("evalmon")


class Chores:
    """Repartitions input every `turn_seconds`, sends ticks, and clears forgotten text."""

    def __init__(
        self,
        states: JoinStates,
        processor: Processor,
        repartitioner: Repartitioner,
        turn_seconds: float,
        evaluation_interval: float,
    ) -> None:
        self._states, self._processor, self._repartitioner = states, processor, repartitioner
        self._turn_seconds = turn_seconds
        self._tick_seconds = min(evaluation_interval, MAX_STEP / 4)
        self._turn_at = self._tick_at = 0.0
        self._assigned: set[int] = set()
        self._backlog, self._records = False, 0

    def __call__(self) -> None:
        assigned = self._states.assigned
        if assigned and assigned != self._assigned:
            text = "this worker has these partitions of %s: %s"
            log.info(text, self._states.topic, sorted(assigned))
        self._assigned = assigned
        overdue = self._processor.overdue
        if time.monotonic() >= self._tick_at:
            self._tick_at = time.monotonic() + self._tick_seconds
            overdue |= assigned
        while overdue:
            self._repartitioner.send_tick(overdue.pop())
        # With a backlog, the next turn comes as soon as the join has run out of records.
        idle = self._processor.records == self._records
        self._records = self._processor.records
        if time.monotonic() >= self._turn_at or (self._backlog and idle):
            self._backlog = self._repartitioner.take_turn(assigned)
            self._turn_at = time.monotonic() + self._turn_seconds
            self._states.scrub()
