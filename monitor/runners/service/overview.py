"""The service's overview of its models, which the page, the API and the scrape share."""

import asyncio
from collections.abc import Iterator, Sequence

from monitor.config.sections.models import ModelConfig
from monitor.output.prometheus import names
from monitor.output.prometheus.series import Series
from monitor.queries.overview.quality import Quality, has_outcomes, quality_of
from monitor.queries.overview.ranking import Standing, rank
from monitor.queries.snapshot import Snapshot
from monitor.runners.service.writer import Writer

# Judging a model takes some milliseconds. The result is reused for this many seconds for each model
# that the service has, so that however many people look, judging takes a small share of the time.
_REUSE_PER_MODEL, _MAX_REUSE = 0.15, 60.0


class Overview:
    """Ranks the models. Their alerts are always current, and their figures at most a minute old."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._lock = writer, asyncio.Lock()
        # For each model: when it was last judged, under which settings, and the result.
        self._judged: dict[str, tuple[float, ModelConfig, Quality]] = {}

    async def standings(self, snapshot: Snapshot) -> list[Standing]:
        """The snapshot's models, with those that need attention first."""
        qualities: dict[str, Quality] = {}
        async with self._lock:
            await self._writer.in_turns(self._judge(snapshot, qualities))
        return rank(snapshot, qualities)

    def _judge(self, snapshot: Snapshot, qualities: dict[str, Quality]) -> Iterator[None]:
        """Fill in `qualities`. This yields after each model, so that the writer can go on."""
        configured = self._writer.config.models
        reuse = min(_REUSE_PER_MODEL * len(configured), _MAX_REUSE)
        self._judged = {
            name: (time, settings, quality)
            for name, (time, settings, quality) in self._judged.items()
            if abs(snapshot.time - time) < reuse and settings is configured.get(name)
        }
        for name, model in snapshot.models.items():
            if name in self._judged:
                _, _, qualities[name] = self._judged[name]
                continue
            qualities[name] = quality_of(model)
            if has_outcomes(model):  # so that a model's first figures show at once
                self._judged[name] = snapshot.time, model.config, qualities[name]
            yield


def export(series: Series, standings: Sequence[Standing]) -> None:
    """Add the series of the models that need attention, for the fleet's dashboard."""
    for place, standing in enumerate(standings, 1):
        model = standing.model.name
        if causes := ", ".join(reason.cause for reason in standing.reasons):
            series.add(names.ATTENTION, (model, causes), place)
        if fall := standing.quality.fall:
            series.add(names.FALLEN_FROM, (model,), fall.before)
            series.add(names.FALLEN_TO, (model,), fall.after)
