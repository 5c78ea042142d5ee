"""`evalmon explain`."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from monitor.core.errors import InputError
from monitor.interfaces.cli import questions
from monitor.interfaces.cli.options import option
from monitor.interfaces.cli.output import Format
from monitor.interfaces.cli.read_options import takes_file_options


@takes_file_options
def explain(
    files: questions.OptionalFiles = None,
    *,
    metric: questions.MetricOption = "recall",
    class_name: questions.ClassOption = None,
    since: Annotated[
        str | None, option("TIME", "When the change began. By default it is looked for.")
    ] = None,
    reference: Annotated[
        list[Path] | None, option("FILE", "Compare with this file, in place of an earlier time.")
    ] = None,
    options: questions.QuestionOptions,
) -> None:
    """Say when a figure got worse, and in which slice."""
    from monitor.config.times import moment
    from monitor.output.text.explanation import answer

    options.require_one_source(files)
    if reference and (since is not None or options.url):
        raise InputError(f"give {'--url' if options.url else '--since'} or --reference, not both")
    onset = None if since is None else moment(since, time.time(), "--since")
    if options.url is not None:
        query = {"metric": metric, "class": class_name, "since": since, "version": options.version}
        result, title = options.ask(options.url, "explain", query)
        return options.show(result, answer(result), title, ())

    from monitor.runners.files.explain import explain as explain_files

    report_options, with_trend = options.report_options(), options.format == Format.html
    with (
        options.open(files or []) as source,
        options.open(reference) if reference else nullcontext() as earlier,
    ):
        result, trend = explain_files(
            source, report_options, metric, class_name, onset, earlier, with_trend
        )
    title, warnings = source.name, source.warnings
    if earlier:
        title, warnings = f"{title} against {earlier.name}", warnings + earlier.warnings
    return options.show(result, answer(result, trend), title, warnings)
