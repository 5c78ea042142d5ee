"""`evalmon replay`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.core.errors import InputError
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.options import ConfigFile
from monitor.interfaces.cli.output import Format, FormatOption, print_html
from monitor.interfaces.cli.read_options import ReadOptions, expands_options

# Prometheus looks back this far for a series' latest sample.
_LOOKBACK = 300


@expands_options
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
    from monitor.formats import folders
    from monitor.output.page.timeline_chart import TimelineChart
    from monitor.output.prometheus.openmetrics import Backfill
    from monitor.runners.files.heading import without_folders
    from monitor.runners.files.replay.trial import MAX_EXPLAINED, Trial

    seconds, loaded = _seconds(step), options.applied_to(load(config), model)
    if not (job and job.isprintable()):
        raise InputError("--job must be one line of text")
    if openmetrics:
        _check_target(
            openmetrics, [*folders.data_files(files, lambda _: None), *config_files(config)]
        )
    chart, backfill = TimelineChart(), Backfill(job)
    samplers = [chart.add] * (format == Format.html) + [backfill.add] * bool(openmetrics)
    with inputs.open_source(files, options) as source:
        trial = Trial(source, loaded, model, options.fields.items())
        timeline, run = trial.run(samplers, seconds, MAX_EXPLAINED)
    loaded = trial.config
    if openmetrics:
        try:
            with openmetrics.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(backfill.lines())
        except OSError as error:
            raise InputError(f"cannot write {openmetrics}: {error.strerror}") from None
        if run.step > _LOOKBACK and step is None:
            every = duration_text(run.step)
            inputs.warn(f"samples are {every} apart: query with last_over_time, or give --step 5m")

    if format == Format.text:
        print(timeline.text())
    elif format == Format.json:
        sys.stdout.buffer.write(
            msgspec.json.format(msgspec.json.encode(timeline.to_dict())) + b"\n"
        )
    else:
        shorten = without_folders(files)
        warnings = list(map(shorten, source.warnings))
        print_html(chart.html(loaded, timeline, shorten(source.name), warnings))
    if not loaded.alerts and (fail_on_alert or fail_on_no_data):
        inputs.warn("the config has no alerts, so nothing was judged")
    could_not_judge = run.unjudged or not loaded.alerts
    if (fail_on_alert and run.transitions) or (fail_on_no_data and could_not_judge):
        raise typer.Exit(1)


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
