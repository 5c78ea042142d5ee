"""`evalmon report`."""

from monitor.interfaces.analysis.options import ReportKeywords
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.file_options import terminal
from monitor.interfaces.cli.output import Format, FormatOption, print_result
from monitor.interfaces.cli.read_options import expands_options


@expands_options
def report(
    files: inputs.Files, options: ReportKeywords, format: FormatOption = Format.text
) -> None:
    """Report on files of predictions and outcomes."""
    from monitor.interfaces.analysis import run

    exact_segments = format == Format.json  # text shows no ranking metric of a segment
    print_result(run.report(files, options, terminal(), exact_segments), format)
