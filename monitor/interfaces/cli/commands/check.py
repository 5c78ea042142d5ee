"""`evalmon check`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.core.errors import ConfigError, listed, quoted
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.options import DEFAULT_URL, ConfigFile
from monitor.interfaces.cli.read_options import ReadOptions, expands_options

if TYPE_CHECKING:
    from monitor.config.schema import Config

_ROWS_A_DAY = (10_000, 1_000_000)
_FILES = typer.Argument(metavar="[FILE]...", help="Past events to try it on.", show_default=False)
_DATA = typer.Option(
    "--data", metavar="DIR", help="Say what the config would do to the state there."
)


_SEND_TEST = typer.Option(
    "--send-test", help="Send a test alert to every receiver. If one fails, the exit status is 1."
)


@expands_options
def check(
    config: ConfigFile,
    options: ReadOptions,
    files: Annotated[list[Path] | None, _FILES] = None,
    model: inputs.ModelOption = None,
    data: Annotated[Path | None, _DATA] = None,
    send_test: Annotated[bool, _SEND_TEST] = False,
) -> None:
    """Validate a config and estimate its size. With files, show when its alerts would fire."""
    from monitor.config.load import load

    loaded = load(config)
    effects = []
    if data:
        from monitor.engine.preview import preview

        effects = list(preview(loaded, data)) or [f"It changes no counts in {data}."]
    names = " + ".join(map(str, config))
    print(f"{names} is valid: {len(loaded.models)} model(s), {len(loaded.alerts)} alert(s).")
    if loaded.patterns:
        print(
            f"Up to {loaded.limits.models:,} more models may be discovered, with names that fit "
            f"{listed(loaded.patterns)}."
        )
    for sentence in effects:
        print(sentence)
    with_patterns = loaded.with_discovered(loaded.patterns)
    _print_series_estimates(with_patterns)
    _print_history_sizes(with_patterns)
    if files:
        from monitor.runners.files.replay.trial import MAX_EXPLAINED, Trial

        with inputs.open_source(files, options) as source:
            amended = options.applied_to(loaded, model)
            trial = Trial(source, amended, model, options.fields.items(), needs_times=False)
            print(f"\n{trial.run(explained=MAX_EXPLAINED)[0].text()}")
    if send_test and not _send_test_alert(loaded):
        raise typer.Exit(1)


def _send_test_alert(config: "Config") -> bool:
    """Send the test alert, print each receiver's answer, and say whether they all took it."""
    from monitor.alerts.notify import probe

    if not config.notify:
        raise ConfigError("there is no receiver to send a test alert to: add one under `notify`")
    print(f"Sending the test alert {probe.NAME} to {len(config.notify)} receiver(s):", flush=True)
    deliveries = probe.send_to_all(config, config.external_url or DEFAULT_URL)
    for name, delivery in deliveries.items():
        print(f"  {quoted(name)}: {delivery.text}")
    if not config.external_url:
        print(f"Its link leads to {DEFAULT_URL}. If the page is elsewhere, set `external_url`.")
    return all(delivery.succeeded for delivery in deliveries.values())


def _print_series_estimates(config: "Config") -> None:
    from monitor.output.prometheus.estimate import series_per_version

    print("Estimated series for each live version:")
    limits, worst_case = config.limits, 0
    for name, model in config.models.items():
        classes = f"{len(model.classes)} classes" if model.classes else "if it learns 2 classes"
        least = series_per_version(config, name, 0, len(model.classes or ()) or 2)
        most = series_per_version(config, name, limits.segment_values + 1)
        growth = []
        if not model.classes:
            growth.append(f"{limits.classes:,} classes")
        if model.segments:
            growth.append(f"{limits.segment_values:,} values in each segment")
        line = f"  {quoted(name)} ({classes}): {least:,}"
        print(f"{line}, and up to {most:,} with {' and '.join(growth)}" if growth else line)
        worst_case += most * limits.versions
    if worst_case > limits.series:
        print(
            f"With {limits.versions:,} live versions of each model, that is up to {worst_case:,}. "
            f"Past limits.series ({limits.series:,}) the scrape leaves out its finest detail."
        )


def _print_history_sizes(config: "Config") -> None:
    from monitor.counting.aggregators.history_size import history_bytes

    for name, model in config.models.items():
        if model.history:
            shape = len(model.classes or ()) or 2, len(model.segments), config.limits.segment_values
            size = partial(history_bytes, model.history.keep, *shape, model.scores)
            sizes = " and ".join(f"{size(rows) / 1e6:,.0f} MB at {rows:,}" for rows in _ROWS_A_DAY)
            print(f"History of {quoted(name)} on disk: up to {sizes} predictions a day.")
