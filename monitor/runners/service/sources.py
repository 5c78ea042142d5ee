"""The config's sources: a runner for each, kept in step with reloads."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Protocol, runtime_checkable

from monitor.config.schema import Config
from monitor.config.sections.sources import SourceConfig
from monitor.core.errors import ConfigError, StorageError
from monitor.core.storage.rocks import Database
from monitor.engine.durable import DurableEngine
from monitor.output.prometheus.series import Series
from monitor.runners.service.component import ServiceComponent
from monitor.runners.service.writer import Writer
from monitor.runners.sources.kafka import settings_of
from monitor.runners.sources.source import Apply, Source, SourceBatch
from monitor.runners.sources.sql import url_of

log = logging.getLogger("evalmon")
# All in seconds.
_SUPERVISE_EVERY = 0.2
_CHECK_HEALTH_EVERY = 2.0
_RETRY_EVERY = 1.0
_STOP_WITHIN = 3.0


@runtime_checkable
class HasWorkers(Protocol):
    """A source whose ids and names are held by workers."""

    def send_orders(self, database: Database) -> None: ...


def factory(source: SourceConfig) -> "partial[Source]":
    """A function that makes a configured source. Its arguments are the source's settings.

    This reads the source's secrets, and raises `ConfigError` if it cannot. The library for a kind
    of source is imported only here, when a config needs it.
    """
    if source.sql:
        url = url_of(source.sql)
        from monitor.runners.sources.sql.source import SqlSource

        sql: Callable[..., Source] = SqlSource
        return partial(sql, source.sql, url)
    assert source.kafka
    settings = settings_of(source.kafka)
    from monitor.runners.sources.kafka.source import KafkaSource
    from monitor.runners.workers.serving.change_source import ChangeSource

    kind: Callable[..., Source] = ChangeSource if source.kafka.changes_topic else KafkaSource
    return partial(kind, source.kafka, settings)


class SourceRunner:
    """Takes one source's batches to the writer and checks its health, until `stop`.

    A source's calls can block for long during an outage, so they are made on daemon threads,
    which a shutdown need not wait for.
    """

    def __init__(self, writer: Writer, create: "partial[Source]") -> None:
        self._writer = writer
        self.settings = create.args
        self.source = create()
        self._loop, self._stopping = asyncio.get_running_loop(), threading.Event()
        self.failure: Exception | None = None
        self._checking = self._start(self._check_health)
        self._polling = self._start(self._poll)

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.failure = error

        thread = threading.Thread(target=guarded, name="evalmon-source", daemon=True)
        thread.start()
        return thread

    async def stop(self) -> None:
        """Stop the source. It counts nothing after this call, even if a thread lingers."""
        self._stopping.set()
        await asyncio.to_thread(self._polling.join, _STOP_WITHIN)

    def _check_health(self) -> None:
        while not self._stopping.is_set():
            self.source.check_health()
            self._stopping.wait(_CHECK_HEALTH_EVERY)

    def _poll(self) -> None:
        """Read and decode one batch while the writer counts the one before."""
        self._submit(lambda state, _: self.source.restore(state.database)).result()
        writing: tuple[Future[bool], SourceBatch] | None = None
        while writing or not self._stopping.is_set():
            batch = None if self._stopping.is_set() else self.source.poll(self._writer.config)
            if writing:
                written, previous_batch = writing
                if written.result():
                    previous_batch.committed()
            writing = (self._submit(batch.write), batch) if batch else None
        self._checking.join()
        self.source.close()

    def _submit(self, change: Apply) -> "Future[bool]":
        """Have the writer commit a change, and retry for as long as the disk cannot be written.

        The future's result is False if the runner stopped first.
        """

        def unless_stopped(state: DurableEngine) -> bool:
            if running := not self._stopping.is_set():
                change(state, self._writer.clock())
            return running

        async def write() -> bool:
            while not self._stopping.is_set():
                try:
                    return await self._writer.write(unless_stopped)
                except StorageError:
                    await asyncio.sleep(_RETRY_EVERY)
            return False

        return asyncio.run_coroutine_threadsafe(write(), self._loop)


class SourceManager(ServiceComponent):
    """Starts and stops the runners, and tells the writer when one has a backlog."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._runners: list[SourceRunner] = []
        writer.catching_up = bool(writer.config.sources)

    def check(self, config: Config) -> None:
        for source in config.sources:
            factory(source)

    async def run(self) -> None:
        matched_config = None
        try:
            while True:
                if self.writer.config is not matched_config:
                    await self._match_config(matched_config := self.writer.config)
                for runner in self._runners:
                    if runner.failure:
                        raise runner.failure
                await self._send_orders()
                self.writer.catching_up = any(
                    runner.source.health.catching_up for runner in self._runners
                )
                await asyncio.sleep(_SUPERVISE_EVERY)
        finally:
            await asyncio.gather(*(runner.stop() for runner in self._runners))

    async def _send_orders(self) -> None:
        """Pass each stored `retract` and `forget` on to the workers that have yet to do it."""
        every_source = (runner.source for runner in self._runners)
        sources = [source for source in every_source if isinstance(source, HasWorkers)]

        def send(state: DurableEngine) -> None:
            with suppress(StorageError):  # the writer reports it at its next commit
                for source in sources if not state.failure else ():
                    source.send_orders(state.database)

        if sources:
            await self.writer.read(send)

    async def _match_config(self, config: Config) -> None:
        """Replace the runners whose settings or secrets have changed, and leave the others be."""
        try:
            wanted = [factory(source) for source in config.sources]
        except ConfigError as error:  # a secret that `check` read has gone since
            if not self._runners:
                raise
            log.error("the sources keep their old settings: %s", error)
            return
        wanted_settings = [create.args for create in wanted]
        outdated = [runner for runner in self._runners if runner.settings not in wanted_settings]
        for runner in outdated:
            await runner.stop()
            self._runners.remove(runner)
        running = [runner.settings for runner in self._runners]
        new = [create for create in wanted if create.args not in running]
        self._runners += [SourceRunner(self.writer, create) for create in new]

    def export(self, series: Series) -> None:
        for runner in self._runners[:]:
            runner.source.export(series)
