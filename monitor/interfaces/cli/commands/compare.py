"""`evalmon compare`."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.core.errors import InputError, NotFoundError
from monitor.interfaces.cli import inputs, questions
from monitor.interfaces.cli.file_options import FileOptions, title_of
from monitor.interfaces.cli.options import CaFile, End, Start, option
from monitor.interfaces.cli.output import Format, FormatOption
from monitor.interfaces.cli.read_options import takes_file_options

if TYPE_CHECKING:
    from monitor.runners.files.cases import Cases
    from monitor.runners.files.reading.observers import Observer


class Gate(StrEnum):
    """What the candidate must be shown to be."""

    better = "better"
    not_worse = "not-worse"


@takes_file_options
def compare(
    files: questions.OptionalFiles = None,
    *,
    baseline: Annotated[str, option("A", "A version, or a column of predictions or scores.")],
    candidate: Annotated[str, option("B", "The one to judge against it.")],
    metric: Annotated[
        str | None,
        option("NAME", "Such as roc_auc. By default, recall and precision, or else accuracy."),
    ] = None,
    class_name: questions.ClassOption = None,
    margin: Annotated[float, option("M", "A difference too small to matter, such as 0.01.")] = 0,
    fail_unless: Annotated[
        Gate | None, typer.Option(help="Exit with status 1 unless the candidate is shown to be so.")
    ] = None,
    start: Start = None,
    end: End = None,
    options: FileOptions,
    format: FormatOption = Format.text,
    url: questions.MonitorUrl = None,
    token_file: questions.ReadTokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Say whether one version is better than another."""
    from monitor.output.text.comparison import answer
    from monitor.queries.analysis.measure import judgeable
    from monitor.queries.comparison.compare import check

    questions.require_one_source(files, url, options)
    check(baseline, candidate, margin)
    if metric is not None:
        judgeable(metric, class_name is not None)
    said: list[str] = []
    if url is None:
        from monitor.runners.files import compare as offline

        both = _read(files or [], (baseline, candidate), options, (start, end), said)
        found = offline.compare(both, metric, class_name, margin).to_dict()
        source = title_of(files or [])
    elif options.version is not None:
        raise InputError(_NO_VERSION)
    else:
        query = {"baseline": baseline, "candidate": candidate, "metric": metric, "margin": margin}
        query |= {"class": class_name, "from": start, "to": end}
        found, source = questions.ask(url, token_file, ca_file, options.model, "compare", query)
    questions.show(found, answer(found), format, source, said)
    if failure := fail_unless and _failure(found, fail_unless):
        print(f"failed: {failure}", file=sys.stderr)
        raise typer.Exit(1)


_NO_VERSION = "--baseline and --candidate name the versions: remove --version"


def _failure(found: dict[str, Any], gate: Gate) -> str | None:
    if any(figure["withheld"] for figure in found["figures"]):
        return "a figure is withheld, so there is no verdict"
    if gate == Gate.better or found["verdict"] == "mixed":
        return None if found["verdict"] == "better" else f"the verdict is {found['verdict']}"
    if found["not_worse"]:
        return None
    if found["margin"]:
        return f"a loss of {found['margin']:g} is not ruled out"
    return "a loss is not ruled out. Give --margin for one that is too small to matter"


def _read(
    paths: list[Path],
    names: tuple[str, str],
    options: FileOptions,
    times: tuple[str | None, str | None],
    said: list[str],
) -> list["Cases"]:
    """The cases of the two versions or columns. Warnings on the files are added to `said`."""
    import time

    from monitor.formats import files
    from monitor.runners.files import columns
    from monitor.runners.files.cases import CaseObserver
    from monitor.runners.files.column_reviews import OtherColumn
    from monitor.runners.files.reading.observers import TimeRange, left_out
    from monitor.runners.files.versions import FileVersion

    span, request = TimeRange.parse(*times, time.time()), options.request()

    def read(
        own: FileOptions, versions: dict[str, str | None], by_id: bool, *more: "Observer"
    ) -> list["Cases"]:
        cases = CaseObserver(by_id)
        observers = [*([span] if span else []), *more, cases]
        counted, models = own.read(paths, own.request(), observers, copies)
        said.extend(counted.warnings)
        if span:
            span.check()
            if span.untimed:
                inputs.warn(left_out(span.untimed), said)
        return [cases.of(n, FileVersion.of(counted, models, v)) for n, v in versions.items()]

    with ExitStack() as stack:
        paths = inputs.data_files(paths, said)
        copies = {path: stack.enter_context(files.rereadable(path)) for path in paths}
        starts = (
            next(files.read_one(copy, files.name_of(path), request.base, options.layout), None)
            for path, copy in copies.items()
        )
        tables = [chunk.table for chunk in starts if chunk]
        if columns.has_both(tables, names):

            def column(name: str, *more: "Observer") -> "Cases":
                fields = columns.mapping(tables, name, options.fields)
                return read(replace(options, field=fields), {name: options.version}, False, *more)[
                    0
                ]

            first = column(names[0])
            if not first.version.model.config.outcomes.sampled_by:
                return [first, column(names[1])]
            second = column(names[1], OtherColumn(first))
            return [column(names[0], OtherColumn(second)), second]
        if options.version is not None:
            raise InputError(_NO_VERSION)
        columns.require_versions(tables, names, request)
        try:
            return read(options, dict(zip(names, names, strict=True)), by_id=True)
        except NotFoundError as error:
            raise InputError(f"{error}. To compare columns, both names must be columns") from None
