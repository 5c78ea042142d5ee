"""Trying a config's rules on files, for `replay`, `check` and `init`."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from monitor.config.schema import Config
from monitor.core.errors import quoted
from monitor.events.values import iso
from monitor.formats import checks
from monitor.formats.files import Chunk, with_column
from monitor.output.text.timeline import ReplayResult
from monitor.queries.snapshot import Snapshot
from monitor.runners.files.reading.refusals import refuse_ambiguous
from monitor.runners.files.reading.source import Source, report_rejections
from monitor.runners.files.replay import event_log
from monitor.runners.files.replay.run import Replay
from monitor.runners.files.replay.schedule import USUAL_LOOKS

MAX_EXPLAINED = 50
"""How many firings of each rule are explained. A rule that flaps must not make a replay crawl."""
# Rows with no time are put this many seconds apart, from the start of the year 2000.
_ROW_SECONDS, _FIRST_ROW_TIME = 15, 946_684_800


class Trial:
    """The events of some files, in order of time, under a config."""

    def __init__(
        self,
        source: Source,
        config: Config,
        model: str | None,
        fields: Iterable[tuple[str, str]] = (),
        needs_times: bool = True,
    ) -> None:
        """`model` is that of the rows that name none, and `fields` must all have their columns.

        Unless it `needs_times`, files that have no timestamps are taken in the order of their rows.
        """
        self._source, self._rejections = source, checks.Rejections()
        chunks = _with_mapped_columns(source.chunks(config, "reading"), config, dict(fields))
        self.is_timed = needs_times or _has_times(source, config)
        if not self.is_timed:
            chunks = _in_order_of_rows(chunks)
            config = config.amended(lambda each: each.with_field("timestamp", "timestamp"))
        self.logs = event_log.read(chunks, config, model, time.time(), self._rejections)
        if not self.logs:
            report_rejections(self._rejections, source.warn)
        self.config, self._skipped = config.closed(self.logs), 0

    def limit_joins(self, rows: int) -> None:
        """Keep only the latest events, so that about `rows` at most have to be joined by id."""
        joined = sum(int(log.batch.has_id.sum()) for log in self.logs.values())
        if joined > rows:
            every = sum(map(len, self.logs.values()))
            self.logs = {
                n: log.latest(len(log) * rows // joined + 1) for n, log in self.logs.items()
            }
            self._skipped = every - sum(map(len, self.logs.values()))
            self._source.warn(
                "joining outcomes is slow, so the rules are tried on the latest events only. "
                "To try them on all, give the files to `evalmon check`"
            )

    def run(
        self,
        samplers: Sequence[Callable[[Snapshot], None]] = (),
        step: float | None = None,
        explained: int = 0,
        looks: int = USUAL_LOOKS,
    ) -> tuple[ReplayResult, Replay]:
        """Replay the events, with the arguments of `Replay`. Warnings go to the source."""
        source, rejections = self._source, self._rejections
        run = Replay(self.config, self.logs, rejections, samplers, step, explained, looks)
        deque(source.progress(run.run(), "replaying"), maxlen=0)
        report_rejections(rejections, source.warn)
        refuse_ambiguous(run.models, source.name)
        for warning in self._warnings(run):
            source.warn(warning)
        counts = rejections.rows - rejections.total - self._skipped, rejections.total
        result = ReplayResult(
            run.start, run.end, *counts, run.transitions, run.statuses, run.unjudged
        )
        return result if self.is_timed else replace(result, time_text=_row_text), run

    def _warnings(self, run: Replay) -> Iterator[str]:
        if untimed := sum(log.untimed for log in self.logs.values()):
            yield f"{untimed:,} outcome(s) have no timestamp, so each came with its prediction"
        for name, log in self.logs.items():
            if not log.has(log.batch.actual).any() and not self.config.models[name].outcomes.assume:
                yield f"model {name!r} has no outcomes: name their column, --field actual=COLUMN"
        if run.sampled != (run.start, run.end):
            yield (
                f"samples cover {' to '.join(map(iso, run.sampled))}: some timestamps lie far "
                "outside that. Those rows were replayed too"
            )
        for rule, name in sorted(run.unjudged):
            if not self.config.is_default(rule, name):
                yield (
                    f"alert {quoted(rule)} of model {quoted(name)} never had enough data to judge: "
                    "check its class, its min_support, and that the files outlast its window"
                )


def _with_mapped_columns(
    chunks: Iterable[Chunk], config: Config, fields: dict[str, str]
) -> Iterator[Chunk]:
    """Pass chunks on, and at the end refuse a field whose column none of them had."""
    names: dict[str, None] = {}
    for chunk in chunks:
        names |= checks.column_names(chunk.table, config) if fields else {}
        yield chunk
    checks.require_mapped(names, fields)


def _has_times(source: Source, config: Config) -> bool:
    readers = (model.reader(config.limits.text_bytes) for model in config.all_settings)
    names = [name for reader in readers for name in reader.names_of("timestamp")]
    return any(table.has(*names) for table in source.first_tables(config))


def _in_order_of_rows(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    rows = 0
    for chunk in chunks:
        times = _FIRST_ROW_TIME + _ROW_SECONDS * (rows + np.arange(len(chunk.table), dtype=float))
        rows += len(times)
        yield replace(chunk, table=with_column(chunk.table, "timestamp", times))


def _row_text(moment: float) -> str:
    return f"row {int(moment - _FIRST_ROW_TIME) // _ROW_SECONDS + 1:,}"
