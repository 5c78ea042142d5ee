"""`evalmon report`."""

import json
import time
from typing import Annotated

import typer

from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.file_options import FileOptions
from monitor.interfaces.cli.options import End, Start, option
from monitor.interfaces.cli.output import Format, FormatOption, print_html
from monitor.interfaces.cli.read_options import takes_file_options


@takes_file_options
def report(
    files: inputs.Files,
    options: FileOptions,
    format: FormatOption = Format.text,
    start: Start = None,
    end: End = None,
    show: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=1000, help="List the newest N of each kind of error."),
    ] = None,
    beta: Annotated[float | None, option("B", "Advice: the beta of the best F-score.")] = None,
    required_recall: Annotated[float | None, option("R", "Advice: the least recall (0.9).")] = None,
    required_precision: Annotated[
        float | None, option("P", "Advice: the least precision (0.9).")
    ] = None,
    false_positive_cost: Annotated[float | None, option("C", "Advice: its cost (1).")] = None,
    false_negative_cost: Annotated[float | None, option("C", "Advice: its cost (1).")] = None,
    for_class: Annotated[
        str | None, option("CLASS", "Advice: for this class, not the positive one.")
    ] = None,
) -> None:
    """Report on files of predictions and outcomes."""
    from monitor.metrics.goals import Goals
    from monitor.runners.files import reports
    from monitor.runners.files.reading.observers import TimeRange

    goals, time_range = Goals.read(locals()), TimeRange.parse(start, end, time.time())
    report_options = options.report_options()
    with options.open(files) as source:
        if format == Format.html:
            from monitor.runners.files.saved_page import document

            print_html(document(source, report_options, goals, time_range, show))
            return
        exact_segments = format == Format.json  # text shows no ranking metric of a segment
        found = reports.report(source, report_options, goals, time_range, show, exact_segments)
    if format == Format.json:
        print(json.dumps(found[0] if len(found) == 1 else {"reports": found}))
    else:
        from monitor.output.text import text

        heading = f"Predictions made {time_range}\n" if time_range else ""
        print(heading + "\n\n\n".join(map(text.render, found)))
