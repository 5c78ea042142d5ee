"""`evalmon compare`."""

import sys
from typing import Annotated, Any, Literal

import typer

from monitor.core.errors import InputError
from monitor.interfaces.analysis.options import CompareKeywords
from monitor.interfaces.cli import questions
from monitor.interfaces.cli.file_options import terminal
from monitor.interfaces.cli.read_options import expands_options


@expands_options
def compare(
    files: questions.OptionalFiles = None,
    *,
    options: CompareKeywords,
    fail_unless: Annotated[
        Literal["better", "not-worse"] | None,
        typer.Option(help="Exit with status 1 unless the candidate is shown to be so."),
    ] = None,
    asking: questions.Asking,
) -> None:
    """Say whether one version is better than another."""
    from monitor.interfaces.analysis.results import CompareResult
    from monitor.queries.compare import NO_VERSION_OPTION

    asking.require_one_source(files, options)
    if asking.url is None:
        from monitor.interfaces.analysis import run

        result = run.compare(files or [], options, terminal())
    elif options.version is not None:
        raise InputError(NO_VERSION_OPTION)
    else:
        query = {
            key: getattr(options, key) for key in ("baseline", "candidate", "metric", "margin")
        }
        query |= {"class": options.for_class, "from": options.start, "to": options.end}
        result = CompareResult(*asking.ask(asking.url, options.model, "compare", query))
    asking.show(result)
    if fail_unless and not result.passes(fail_unless):
        print(f"failed: {_why_failed(result.to_dict(), fail_unless)}", file=sys.stderr)
        raise typer.Exit(1)


def _why_failed(found: dict[str, Any], gate: str) -> str:
    if any(figure["withheld"] for figure in found["figures"]):
        return "a figure is withheld, so there is no verdict"
    if gate == "better" or found["verdict"] == "mixed":
        return f"the verdict is {found['verdict']}"
    if found["margin"]:
        return f"a loss of {found['margin']:g} is not ruled out"
    return "a loss is not ruled out. Give --margin for one that is too small to matter"
