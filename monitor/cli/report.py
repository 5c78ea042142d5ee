"""`evalmon report`."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli import inputs

if TYPE_CHECKING:
    from monitor.formats.files import Chunk
    from monitor.offline.count import Counted
    from monitor.offline.options import Request


class Format(StrEnum):
    """What the report is printed as."""

    text = "text"
    json = "json"
    html = "html"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def report(
    files: inputs.Files,
    config: Annotated[
        Path | None, _option("FILE", "Take classes, fields and segments from this config.")
    ] = None,
    field: inputs.Fields = None,
    positive: Annotated[str | None, _option("CLASS", "The class that `score` is for.")] = None,
    threshold: Annotated[
        float | None, _option("T", "In rows with no prediction, the lowest positive score (0.5).")
    ] = None,
    segment: Annotated[
        list[str] | None, _option("NAME", "Break the figures down by this column.")
    ] = None,
    model: Annotated[
        str | None, _option("NAME", "Report on this model. Rows that name none are its own.")
    ] = None,
    version: Annotated[str | None, _option("NAME", "Report on this version.")] = None,
    format: Annotated[Format, typer.Option(help="What to print.")] = Format.text,
    encoding: inputs.Encoding = "utf-8",
    timestamp_format: inputs.TimestampFormat = None,
    beta: Annotated[float | None, _option("B", "Advice: the beta of the best F-score.")] = None,
    required_recall: Annotated[
        float | None, _option("R", "Advice: the least recall (0.9).")
    ] = None,
    required_precision: Annotated[
        float | None, _option("P", "Advice: the least precision (0.9).")
    ] = None,
    false_positive_cost: Annotated[float | None, _option("C", "Advice: its cost (1).")] = None,
    false_negative_cost: Annotated[float | None, _option("C", "Advice: its cost (1).")] = None,
    for_class: Annotated[
        str | None, _option("CLASS", "Advice: for this class, not the positive one.")
    ] = None,
) -> None:
    """Report on files of predictions and outcomes."""
    from monitor.config.load import load
    from monitor.formats.files import name_of
    from monitor.metrics.goals import Goals
    from monitor.offline import checks as file_checks
    from monitor.offline import reports
    from monitor.offline.options import Request

    goals = Goals.read(locals())
    request = Request(
        config=load(config) if config else None,
        model=model,
        fields=inputs.parse_fields(field),
        segments=segment or (),
        positive=positive,
        threshold=threshold,
        timestamp_format=timestamp_format,
        periods=format == Format.html,
    )
    counted, title = _count(files, request, encoding), ", ".join(map(name_of, files))
    models = file_checks.chosen(counted, request)
    warnings = file_checks.check(counted, request, models, title)
    inputs.conclude(counted.rejections)
    for warning in warnings:
        inputs.warn(warning)
    models = reports.narrowed(models, version)
    if format == Format.html:
        from monitor.views import html

        snapshot = replace(counted.snapshot(), models={own.name: own for own in models})
        sys.stdout.buffer.write(html.document(snapshot, title, goals).encode(errors="replace"))
    elif format == Format.json:
        found = reports.reports(models, goals)
        print(json.dumps(found[0] if len(found) == 1 else {"reports": found}))
    else:
        from monitor.views import text

        page = "\n\n\n".join(map(text.render, reports.reports(models, goals)))
        # A terminal that lacks a class's letters gets escapes for them.
        print(page.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _count(paths: list[Path], request: "Request", encoding: str) -> "Counted":
    from monitor.events import vocabulary
    from monitor.formats import checks, files
    from monitor.offline.count import count

    def chunks() -> Iterator["Chunk"]:
        for path, copy in zip(paths, copies, strict=True):
            for chunk in files.read_one(copy, files.name_of(path), request.base, encoding):
                if chunk.first_row == 1:
                    checks.require_events(chunk, request.base)
                yield chunk

    def reading(verb: str) -> Iterator["Chunk"]:
        return inputs.with_progress(files.ahead(chunks()), verb)

    with ExitStack() as stack:
        # The files may be counted twice, so the review gives this log's warnings, once.
        stack.callback(vocabulary.log.setLevel, vocabulary.log.level)
        vocabulary.log.setLevel("ERROR")
        copies = [stack.enter_context(files.rereadable(path)) for path in paths]
        return count(reading, request, time.time())
