"""`evalmon report`."""

import json
import time
from typing import Annotated

import typer

from monitor.core.errors import InputError
from monitor.interfaces.cli import file_options, inputs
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
    from monitor.runners.files.buckets import BucketObserver
    from monitor.runners.files.examples import WrongPairs
    from monitor.runners.files.reading.observers import TimeRange, left_out
    from monitor.runners.files.reading.scores import ScoreKeeper

    goals, span = Goals.read(locals()), TimeRange.parse(start, end, time.time())
    wrong = WrongPairs(show) if show else None
    buckets = BucketObserver(0, scores=False, rows=True) if format == Format.html else None
    request = options.request(every_value=format == Format.html)
    if show and any(own.multilabel for own in request.base.models.values()):
        raise InputError("--show lists the pairs in a matrix's cells, and multilabel has no matrix")
    scores = ScoreKeeper(segments=format == Format.json)
    observers = [own for own in (span, wrong, scores, buckets) if own]
    counted, models = options.read(files, request, observers)
    models = reports.narrowed(list(map(scores.attached_to, models)), options.version)
    if span:
        span.check()
        models = list(map(reports.without_empty_slices, models))
        if span.untimed:
            inputs.warn(left_out(span.untimed))
            counted.warnings.append(left_out(span.untimed))
    if buckets:
        from monitor.runners.files.saved_page import document

        title = file_options.title_of(files) + (f", {span}" if span else "")
        print_html(document(counted, models, buckets, wrong, goals, title))
        return
    found, by_name = reports.reports(models, goals), {own.name: own for own in models}
    for own in found:
        own |= span.to_dict() if span else {}
        own |= {"examples": wrong.of(by_name[own["model"]], own["version"])} if wrong else {}
    if format == Format.json:
        print(json.dumps(found[0] if len(found) == 1 else {"reports": found}))
    else:
        from monitor.output.text import text

        heading = f"Predictions made {span}\n" if span else ""
        print(heading + "\n\n\n".join(map(text.render, found)))
