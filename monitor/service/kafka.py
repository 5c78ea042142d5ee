"""The Kafka sources: one feed for each, kept in step with the config."""

import asyncio
import logging
from typing import TYPE_CHECKING

from monitor.config.schema import Config
from monitor.errors import ConfigError
from monitor.export.series import Series
from monitor.service.component import ServiceComponent
from monitor.service.writer import Writer
from monitor.sources.kafka import settings_of

if TYPE_CHECKING:
    from monitor.service.kafka_feed import Feed

log = logging.getLogger("evalmon")
_TICK = 0.2


class Kafka(ServiceComponent):
    """Loads no Kafka library until a source is configured."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self._feeds: list[Feed] = []
        writer.catching_up = bool(writer.config.sources)

    def check(self, config: Config) -> None:
        for source in config.sources:
            settings_of(source.kafka)

    async def run(self) -> None:
        followed = None
        try:
            while True:
                if self.writer.config is not followed:
                    followed = self.writer.config
                    await self._follow(followed)
                for feed in self._feeds:
                    if feed.failure:
                        raise feed.failure
                self.writer.catching_up = any(feed.catching_up for feed in self._feeds)
                await asyncio.sleep(_TICK)
        finally:
            await asyncio.gather(*(feed.stop() for feed in self._feeds))

    async def _follow(self, config: Config) -> None:
        """Replace the feeds whose settings or secrets have changed, and leave the others be."""
        try:
            wanted = [(source.kafka, settings_of(source.kafka)) for source in config.sources]
        except ConfigError as error:  # a secret that `check` read has gone since
            if not self._feeds:
                raise
            log.error("the Kafka sources keep their old settings: %s", error)
            return
        for feed in self._feeds[:]:
            if (feed.source, feed.settings) in wanted:
                wanted.remove((feed.source, feed.settings))
            else:
                await feed.stop()
                self._feeds.remove(feed)
        for source, settings in wanted:
            from monitor.service.kafka_feed import Feed

            self._feeds.append(Feed(self.writer, source, settings))

    def export(self, series: Series) -> None:
        for feed in self._feeds[:]:
            feed.export(series)
