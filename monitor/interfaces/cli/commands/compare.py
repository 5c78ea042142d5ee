"""`evalmon compare`."""

import sys
import time
from enum import StrEnum
from typing import Annotated, Any

import typer

from monitor.core.errors import InputError
from monitor.interfaces.cli import questions
from monitor.interfaces.cli.options import End, Start, option
from monitor.interfaces.cli.read_options import takes_file_options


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
    options: questions.QuestionOptions,
) -> None:
    """Say whether one version is better than another."""
    from monitor.output.text.comparison import answer
    from monitor.queries.compare import NO_VERSION_OPTION, check_question

    options.require_one_source(files)
    check_question(baseline, candidate, metric, class_name, margin)
    if options.url is None:
        from monitor.runners.files.compare import compare as compare_files
        from monitor.runners.files.reading.observers import TimeRange

        time_range, names = TimeRange.parse(start, end, time.time()), (baseline, candidate)
        report_options = options.report_options()
        with options.open(files or []) as source:
            found = compare_files(
                source, report_options, names, metric, class_name, margin, time_range
            ).to_dict()
        title, warnings = source.name, source.warnings
    elif options.version is not None:
        raise InputError(NO_VERSION_OPTION)
    else:
        query = {"baseline": baseline, "candidate": candidate, "metric": metric, "margin": margin}
        query |= {"class": class_name, "from": start, "to": end}
        found, title = options.ask(options.url, "compare", query)
        warnings = []
    options.show(found, answer(found), title, warnings)
    if failure := fail_unless and _failure(found, fail_unless):
        print(f"failed: {failure}", file=sys.stderr)
        raise typer.Exit(1)


def _failure(found: dict[str, Any], gate: Gate) -> str | None:
    """Why a comparison fails the gate, or None if it passes."""
    if any(figure["withheld"] for figure in found["figures"]):
        return "a figure is withheld, so there is no verdict"
    if gate == Gate.better or found["verdict"] == "mixed":
        return None if found["verdict"] == "better" else f"the verdict is {found['verdict']}"
    if found["not_worse"]:
        return None
    if found["margin"]:
        return f"a loss of {found['margin']:g} is not ruled out"
    return "a loss is not ruled out. Give --margin for one that is too small to matter"
