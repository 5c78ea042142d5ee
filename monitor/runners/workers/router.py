"""The first step: validate records, and address each to the partition that has its id."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.schema import Config
from monitor.core.clock import SystemClock
from monitor.engine.pipeline import Pipeline
from monitor.engine.too_old import reject_too_old
from monitor.events.batch import Batch
from monitor.events.coded import MAX_DISTINCT
from monitor.events.fields.classes import UNKNOWN_ACTUAL
from monitor.events.row_errors import RowErrors
from monitor.events.table import Table
from monitor.runners.sources.kafka import TopicPartition
from monitor.runners.workers.messages import repartition_messages
from monitor.runners.workers.messages.repartition_messages import Events, Loss, Rejects, Terms, Tick


class Addressed(NamedTuple):
    """A message, and the partition of the keyed topic that it goes to."""

    partition: int
    message: Events | Rejects | Loss


class Router:
    """Turns input records into messages for the keyed topic.

    It stores nothing. A record's partition depends on the record alone, so a repeat goes to the
    same shard, which drops it.
    """

    def __init__(self, config: Config, partitions: int) -> None:
        # Only `serve` knows which models have a place, so it alone applies `limits.models`.
        limits = config.limits.model_copy(update={"models": MAX_DISTINCT})
        self._pipeline = Pipeline(config.model_copy(update={"limits": limits}))
        self._config, self._partitions = config, partitions
        self._terms = {name: Terms.of(config, name) for name in config.models}
        self._pattern_terms = {pattern: Terms.of(config, pattern) for pattern in config.patterns}
        # A row must not be rejected as too old because the system's clock has jumped ahead.
        self._clock = SystemClock()

    def tick(self, now: float) -> Tick:
        """A message that only tells the time."""
        self._clock.move(now)
        return Tick(now, self._terms, self._pattern_terms)

    def loss(self, origin: TopicPartition, start: int, records: int, now: float) -> Addressed:
        """A message that tells of records that can no longer be read."""
        return Addressed(self._home(origin), Loss(now, "", *origin, [start], records))

    def route(
        self, table: Table, origin: TopicPartition, offsets: Sequence[int], now: float
    ) -> tuple[list[Addressed], RowErrors]:
        """The messages for a table of one partition's records, and which rows were rejected."""
        validated, by_row = self._pipeline.read(table, now), np.array(offsets)
        messages = list(self._rejects("", origin, by_row, validated.unrouted, now))
        self._clock.move(now)
        for part in validated.parts:
            settings = self._config.settings_of(part.model)
            assert settings
            reject_too_old(part.batch, settings, self._clock.confirmed)
            messages += self._rejects(
                part.model, origin, by_row[part.rows], part.batch.row_errors, now
            )
            messages += self._events(part.model, origin, by_row[part.rows], part.batch, now)
        return messages, validated.row_errors()

    def _home(self, origin: TopicPartition) -> int:
        """The keyed partition for an input partition's rows without ids, rejects and losses."""
        return origin[1] % self._partitions

    def _rejects(
        self,
        model: str,
        origin: TopicPartition,
        offsets: NDArray[Any],
        row_errors: RowErrors,
        now: float,
    ) -> Iterator[Addressed]:
        def build(part: slice) -> Rejects:
            codes = [row_errors.fault(row).code for row in rows[part].tolist()]
            return Rejects(now, model, *origin, offsets[rows[part]].tolist(), codes, unknown[part])

        if len(rows := row_errors.rejected()):
            unknown = np.isin(rows, row_errors.saying(UNKNOWN_ACTUAL)).tolist()
            for message in repartition_messages.fitted(build, 0, len(rows)):
                yield Addressed(self._home(origin), message)

    def _events(
        self, model: str, origin: TopicPartition, offsets: NDArray[Any], batch: Batch, now: float
    ) -> Iterator[Addressed]:
        def build(rows: NDArray[np.intp], part: slice) -> Events:
            columns = batch.take(rows[part]).to_lists()
            row_offsets = offsets[rows[part]].tolist()
            return Events(now, model, *origin, row_offsets, terms, **columns)

        terms = self._terms.get(model) or Terms.of(self._config, model)
        ids, home = batch.ids or [""] * len(offsets), self._home(origin)
        partitions = repartition_messages.partitions_of(model, ids, self._partitions, home)
        addresses = np.where(batch.row_errors.good, partitions, -1)
        for address in np.unique(addresses[addresses >= 0]).tolist():
            rows = np.flatnonzero(addresses == address)
            for message in repartition_messages.fitted(partial(build, rows), 0, len(rows)):
                yield Addressed(address, message)
