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
from monitor.runners.sources.source import Apply, Source
from monitor.runners.sources.sql import url_of

log = logging.getLogger("evalmon")
_TICK, _CHECK_EVERY, _RETRY_EVERY, _STOP_WITHIN = 0.2, 2.0, 1.0, 3.0


@runtime_checkable
class HasWorkers(Protocol):
    """A source whose ids and names are held by workers."""

    def send_orders(self, database: Database) -> None: ...


def factory(source: SourceConfig) -> "partial[Source]":
    """What makes a source, with its secrets read, or a `ConfigError`. Only this loads a library."""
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
        self._writer, self.settings, self.source = writer, create.args, create()
        self._loop, self._stopping = asyncio.get_running_loop(), threading.Event()
        self.failure: Exception | None = None
        self._checking = self._start(self._check)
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
        """From this call on the source counts nothing, even if a thread of its lingers."""
        self._stopping.set()
        await asyncio.to_thread(self._polling.join, _STOP_WITHIN)

    def _check(self) -> None:
        while not self._stopping.is_set():
            self.source.check_health()
            self._stopping.wait(_CHECK_EVERY)

    def _poll(self) -> None:
        """Read and decode one batch while the writer counts the one before."""
        self._submit(lambda state, _: self.source.restore(state.database)).result()
        writing = None
        while writing or not self._stopping.is_set():
            batch = None if self._stopping.is_set() else self.source.poll(self._writer.config)
            if writing and writing[0].result():
                writing[1].committed()
            writing = (self._submit(batch.write), batch) if batch else None
        self._checking.join()
        self.source.close()

    def _submit(self, change: Apply) -> "Future[bool]":
        """Write, again and again while the disk refuses. False if the runner stopped first."""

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
        followed = None
        try:
            while True:
                if self.writer.config is not followed:
                    await self._follow(followed := self.writer.config)
                for runner in self._runners:
                    if runner.failure:
                        raise runner.failure
                await self._send_orders()
                self.writer.catching_up = any(r.source.health.catching_up for r in self._runners)
                await asyncio.sleep(_TICK)
        finally:
            await asyncio.gather(*(runner.stop() for runner in self._runners))

    async def _send_orders(self) -> None:
        """Pass each stored `retract` and `forget` on to the workers that have yet to do it."""
        sources = [r.source for r in self._runners if isinstance(r.source, HasWorkers)]

        def send(state: DurableEngine) -> None:
            with suppress(StorageError):  # the writer reports it at its next commit
                for source in sources if not state.failure else ():
                    source.send_orders(state.database)

        if sources:
            await self.writer.read(send)

    async def _follow(self, config: Config) -> None:
        """Replace the runners whose settings or secrets have changed, and leave the others be."""
        try:
            wanted = [factory(source) for source in config.sources]
        except ConfigError as error:  # a secret that `check` read has gone since
            if not self._runners:
                raise
            log.error("the sources keep their old settings: %s", error)
            return
        for runner in [r for r in self._runners if r.settings not in [w.args for w in wanted]]:
            await runner.stop()
            self._runners.remove(runner)
        running = [runner.settings for runner in self._runners]
        self._runners += [SourceRunner(self.writer, w) for w in wanted if w.args not in running]

    def export(self, series: Series) -> None:
        for runner in self._runners[:]:
            runner.source.export(series)
