"""`evalmon replay`."""

import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.core.errors import InputError, quoted
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.file_options import title_of
from monitor.interfaces.cli.options import ConfigFile
from monitor.interfaces.cli.output import Format, FormatOption, print_html
from monitor.interfaces.cli.read_options import ReadOptions, takes_file_options

if TYPE_CHECKING:
    from monitor.config.schema import Config
    from monitor.runners.files.replay.event_log import EventLog
    from monitor.runners.files.replay.run import Replay

# Prometheus looks back this far for a series' latest sample.
_LOOKBACK = 300
# How many firings of each rule are explained. A rule that flaps must not make a replay crawl.
_MAX_EXPLAINED = 50


@takes_file_options
def replay(
    files: inputs.Files,
    config: ConfigFile,
    options: ReadOptions,
    format: FormatOption = Format.text,
    fail_on_alert: Annotated[
        bool, typer.Option("--fail-on-alert", help="Exit with status 1 if any alert fired.")
    ] = False,
    fail_on_no_data: Annotated[
        bool,
        typer.Option("--fail-on-no-data", help="Exit with status 1 if a rule could never judge."),
    ] = False,
    openmetrics: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the metrics over time, to backfill Prometheus."),
    ] = None,
    job: Annotated[
        str, typer.Option(metavar="NAME", help="The backfill's job label, as Prometheus has it.")
    ] = "evalmon",
    step: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="The time between samples in the chart or backfill."),
    ] = None,
    model: inputs.ModelOption = None,
) -> None:
    """Run a config's alerts over historical files. Nobody is notified."""
    import msgspec

    from monitor.config.load import config_files, load
    from monitor.config.types import duration_text
    from monitor.formats.checks import Rejections
    from monitor.output.page.timeline_chart import TimelineChart
    from monitor.output.prometheus.openmetrics import Backfill
    from monitor.output.text.timeline import ReplayResult
    from monitor.runners.files.reading.refusals import refuse_ambiguous
    from monitor.runners.files.replay import event_log
    from monitor.runners.files.replay.run import Replay

    title, notes = title_of(files), list[str]()
    files, seconds = inputs.data_files(files, notes), _seconds(step)
    loaded = options.applied_to(load(config), model)
    if not (job and job.isprintable()):
        raise InputError("--job must be one line of text")
    if openmetrics:
        _check_target(openmetrics, [*files, *config_files(config)])
    rejections, chart, backfill = Rejections(), TimelineChart(), Backfill(job)
    chunks = inputs.read(files, loaded, options)
    logs = event_log.read(chunks, loaded, model, time.time(), rejections)
    if not logs:
        inputs.conclude(rejections)
    loaded = loaded.closed(logs)
    samplers = [chart.add] * (format == Format.html) + [backfill.add] * bool(openmetrics)
    run = Replay(loaded, logs, rejections, samplers, seconds, _MAX_EXPLAINED)
    deque(inputs.with_progress(run.run(), "replaying"), maxlen=0)
    inputs.conclude(rejections)
    refuse_ambiguous(run.models, title)
    notes += filter(None, [rejections.summary()])
    for warning in _warnings(run, logs, loaded):
        inputs.warn(warning, notes)
    if openmetrics:
        try:
            with openmetrics.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(backfill.lines())
        except OSError as error:
            raise InputError(f"cannot write {openmetrics}: {error.strerror}") from None
        if run.step > _LOOKBACK and step is None:
            every = duration_text(run.step)
            inputs.warn(f"samples are {every} apart: query with last_over_time, or give --step 5m")
    events = rejections.rows - rejections.total
    timeline = ReplayResult(
        run.start, run.end, events, rejections.total, run.transitions, run.statuses, run.unjudged
    )
    if format == Format.text:
        print(timeline.text())
    elif format == Format.json:
        sys.stdout.buffer.write(
            msgspec.json.format(msgspec.json.encode(timeline.to_dict())) + b"\n"
        )
    else:
        print_html(chart.html(loaded, timeline, title, notes))
    if not loaded.alerts and (fail_on_alert or fail_on_no_data):
        inputs.warn("the config has no alerts, so nothing was judged")
    could_not_judge = run.unjudged or not loaded.alerts
    if (fail_on_alert and run.transitions) or (fail_on_no_data and could_not_judge):
        raise typer.Exit(1)


def _warnings(run: "Replay", logs: Mapping[str, "EventLog"], config: "Config") -> Iterator[str]:
    from monitor.events.values import iso

    if untimed := sum(log.untimed for log in logs.values()):
        yield f"{untimed:,} outcome(s) have no timestamp, so each came with its prediction"
    for name, log in logs.items():
        if not log.has(log.batch.actual).any() and not config.models[name].outcomes.assume:
            yield f"model {name!r} has no outcomes: name their column, --field actual=COLUMN"
    if run.sampled != (run.start, run.end):
        yield (
            f"samples cover {' to '.join(map(iso, run.sampled))}: some timestamps lie far outside "
            "that. Those rows were replayed too"
        )
    for rule, name in sorted(run.unjudged):
        yield (
            f"alert {quoted(rule)} of model {quoted(name)} never had enough data to judge: "
            "check its class, its min_support, and that the files outlast its window's offset"
        )


def _seconds(step: str | None) -> float | None:
    from pydantic import TypeAdapter, ValidationError

    from monitor.config.types import Span

    try:
        return None if step is None else TypeAdapter(Span).validate_python(step)
    except ValidationError as error:
        raise InputError(f"--step: {error.errors()[0]['ctx']['error']}") from None


def _check_target(target: Path, sources: list[Path]) -> None:
    """Refuse a file that cannot or must not be written, before the replay takes its time."""
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}")
    if target.exists() and any(path.exists() and target.samefile(path) for path in sources):
        raise InputError(f"--openmetrics would overwrite {target}, which is an input")
