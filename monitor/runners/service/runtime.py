"""The running service's shared state, with its reload and its scrape."""

import asyncio
import logging
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from monitor.alerts.incidents import Incident
from monitor.config.reload import ConfigFiles
from monitor.config.schema import Config
from monitor.core.errors import ConfigError, EvalmonError
from monitor.output.prometheus import names, text
from monitor.output.prometheus.series import Series, add_in_steps
from monitor.queries.snapshot import Snapshot
from monitor.runners.service import overview
from monitor.runners.service.delivery import Delivery
from monitor.runners.service.http.access import Access, Grant
from monitor.runners.service.ingest import Ingest
from monitor.runners.service.sources import SourceManager
from monitor.runners.service.writer import Writer

log = logging.getLogger("evalmon")


@dataclass(frozen=True)
class Settings:
    """The flags of `evalmon serve`."""

    config: list[Path]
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

    def __init__(
        self, writer: Writer, access: Access, settings: Settings, files: ConfigFiles
    ) -> None:
        self._files = files
        self.writer, self.access, self.settings = writer, access, settings
        self.ingest, self.overview = Ingest(writer, access), overview.Overview(writer)
        # One page at a time computes its figures, and one its findings, so that many open pages
        # cannot crowd out the writer.
        self.page_figures, self.page_findings = asyncio.Lock(), asyncio.Lock()
        self.components = [
            Delivery(writer),
            SourceManager(writer),
            self.ingest.large_bodies,
        ]
        for component in self.components:
            component.check(writer.config)
            writer.listeners.append(component.evaluated)
        self._last_reload_ok, self._loaded_at = True, writer.clock()
        self._reloading, self._scraping = asyncio.Lock(), asyncio.Lock()
        self._process_registry = CollectorRegistry()
        ProcessCollector(registry=self._process_registry)

    async def snapshot_of(self, model: str) -> Snapshot:
        """A snapshot of one model.

        For an unknown name it has all the models, so that the error can suggest a spelling.
        """
        return await self.writer.snapshot([model] if model in self.writer.config.models else None)

    async def incidents(self) -> list[Incident]:
        """The incidents of all models, newest first."""
        return await self.writer.read(lambda state: state.engine.alerts.incidents.newest_first())

    async def reload(self) -> None:
        """Read the tokens and the config again.

        A file that is broken keeps its last good content. The other files take effect, and then the
        first error is raised.
        """
        async with self._reloading:
            errors: list[EvalmonError] = []
            # These are separate steps, so that a leaked token can be withdrawn while the config
            # is broken.
            for step in (self._reload_tokens, self._reload_config):
                try:
                    await step()
                except EvalmonError as error:
                    log.error("not reloaded, so the last good content still runs: %s", error)
                    errors.append(error)
            self._last_reload_ok = not errors
            if errors:
                raise errors[0]
            self._loaded_at = self.writer.clock()
            log.info("reloaded %s", ", ".join(map(str, self.settings.config)))

    async def _reload_tokens(self) -> None:
        self.access.tokens = await asyncio.to_thread(self.access.load)

    async def _reload_config(self) -> None:
        loop = asyncio.get_running_loop()

        def check(config: Config) -> None:
            for component in self.components:
                component.check(config)
            suits_counts = self.writer.read(lambda state: state.engine.check(config))
            asyncio.run_coroutine_threadsafe(suits_counts, loop).result()

        files = await asyncio.to_thread(self._files.reloaded, check)
        # All the rows of one request are counted under one config.
        async with self.ingest.large_bodies.between_requests():
            await self.writer.write(lambda state: state.configure(files.config))
        self._files = files
        if files.problems:
            raise ConfigError("\n".join([*files.problems, "The other files' edits took effect."]))

    async def scrape(self, grant: Grant) -> bytes:
        """The body of a scrape. A token that is limited to some models gets only their series."""
        async with self._scraping:
            # The service's own series come first, because they count towards `limits.series`.
            series, process_text = Series(), b""
            if not grant.limited:
                series, process_text = await asyncio.to_thread(
                    self._service_series, dict(self.ingest.answered)
                )
            reserved = process_text.count(b"\nprocess_")
            snapshot = grant.visible(await self.writer.snapshot())
            overview.export(series, await self.overview.standings(snapshot))
            await self.writer.in_turns(add_in_steps(series, snapshot, reserved))
            return await asyncio.to_thread(text.render, series) + process_text

    def _service_series(self, requests: dict[int, int]) -> tuple[Series, bytes]:
        """The series about the service itself, and prometheus-client's text about the process."""
        series = Series()
        series.add(names.RELOAD_OK, (), self._last_reload_ok)
        series.add(names.RELOAD_TIME, (), self._loaded_at)
        series.add(names.STORAGE_OK, (), not self.writer.failure)
        series.add(names.STORAGE_BYTES, (), self.writer.directory.size())
        series.add(names.QUEUE_BYTES, (), self.ingest.queued_bytes)
        for status, total in requests.items():
            series.add(names.REQUESTS, (str(status),), total)
        for component in self.components:
            component.export(series)
        return series, generate_latest(self._process_registry)
