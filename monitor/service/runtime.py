"""The running service's shared state, with its reload and its scrape."""

import asyncio
import logging
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from monitor.config.load import load
from monitor.errors import EvalmonError
from monitor.export import names, text
from monitor.export.series import Series, filling
from monitor.service.access import Access
from monitor.service.delivery import Delivery
from monitor.service.ingest import Ingest
from monitor.service.sources import SourceManager
from monitor.service.writer import Writer
from monitor.snapshot import Snapshot

log = logging.getLogger("evalmon")


@dataclass(frozen=True)
class Settings:
    """The flags of `evalmon serve`."""

    config: Path
    listen: str
    data: Path
    read_token_file: Path | None = None
    write_token_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    allow_unauthenticated: bool = False
    enable_reload: bool = False
    enable_admin: bool = False
    admin_token_file: Path | None = None


class Runtime:
    """What routes work with: the writer, the tokens, the flags and the components."""

    def __init__(self, writer: Writer, access: Access, settings: Settings) -> None:
        self.writer, self.access, self.settings = writer, access, settings
        self.ingest = Ingest(writer, access)
        # Pages take turns at each, so that many open ones cannot crowd out the writer.
        self.page_figures, self.page_findings = asyncio.Lock(), asyncio.Lock()
        self.components = [
            Delivery(writer),
            SourceManager(writer),
            self.ingest.large_bodies,
        ]
        for component in self.components:
            component.check(writer.config)
            writer.listeners.append(component.evaluated)
        self._reloaded, self._loaded_at = True, writer.clock()
        self._reloading, self._scraping = asyncio.Lock(), asyncio.Lock()
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)

    async def snapshot_of(self, model: str) -> Snapshot:
        """A snapshot of one model or, to suggest a spelling for an unknown name, of all."""
        return await self.writer.snapshot([model] if model in self.writer.config.models else None)

    async def reload(self) -> None:
        """Validate the config and tokens, then swap them in. On an error the old ones stay."""
        async with self._reloading:
            try:
                config = await asyncio.to_thread(load, self.settings.config)
                tokens = self.access.load()
                for component in self.components:
                    component.check(config)
                # All the rows of one request are counted under one config.
                async with self.ingest.large_bodies.between_requests():
                    await self.writer.write(lambda state: state.configure(config))
            except EvalmonError as error:
                self._reloaded = False
                log.error("the config was not reloaded, and the old one still runs: %s", error)
                raise
            self.access.tokens = tokens
            self._reloaded, self._loaded_at = True, self.writer.clock()
            log.info("reloaded %s", self.settings.config)

    async def scrape(self) -> bytes:
        """The metrics page, one at a time."""
        async with self._scraping:
            # The service's own series come first, because they count towards `limits.series`.
            series, process = await asyncio.to_thread(self._own, dict(self.ingest.answered))
            reserved = process.count(b"\nprocess_")
            await self.writer.in_turns(filling(series, await self.writer.snapshot(), reserved))
            return await asyncio.to_thread(text.render, series) + process

    def _own(self, requests: dict[int, int]) -> tuple[Series, bytes]:
        series = Series()
        series.add(names.RELOAD_OK, (), self._reloaded)
        series.add(names.RELOAD_TIME, (), self._loaded_at)
        series.add(names.STORAGE_OK, (), not self.writer.failure)
        series.add(names.STORAGE_BYTES, (), self.writer.directory.size())
        series.add(names.QUEUE_BYTES, (), self.ingest.queued_bytes)
        for status, total in requests.items():
            series.add(names.REQUESTS, (str(status),), total)
        for component in self.components:
            component.export(series)
        return series, generate_latest(self._process)
