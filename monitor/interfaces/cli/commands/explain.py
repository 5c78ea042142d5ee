"""`evalmon explain`."""

from monitor.core.errors import InputError
from monitor.interfaces.analysis.options import ExplainKeywords
from monitor.interfaces.cli import questions
from monitor.interfaces.cli.file_options import terminal
from monitor.interfaces.cli.output import Format
from monitor.interfaces.cli.read_options import expands_options


@expands_options
def explain(
    files: questions.OptionalFiles = None, *, options: ExplainKeywords, asking: questions.Asking
) -> None:
    """Say when a figure got worse, and in which slice."""
    asking.require_one_source(files, options)
    if asking.url is None:
        from monitor.interfaces.analysis import run

        asking.show(run.explain(files or [], options, terminal(), asking.format == Format.html))
        return
    from monitor.interfaces.analysis.results import ExplainResult

    if options.reference is not None:
        raise InputError("give --url or --reference, not both")
    query: dict[str, object] = {"metric": options.metric, "class": options.for_class}
    query |= {"since": options.since, "version": options.version}
    asking.show(ExplainResult(*asking.ask(asking.url, options.model, "explain", query)))
