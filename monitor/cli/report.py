"""`evalmon report`."""

import json
from dataclasses import replace
from typing import Annotated

from monitor.cli import file_options, inputs
from monitor.cli.file_options import FileOptions, Format, FormatOption
from monitor.cli.read_options import option, takes_file_options


@takes_file_options
def report(
    files: inputs.Files,
    options: FileOptions,
    format: FormatOption = Format.text,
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
    from monitor.offline import reports

    goals = Goals.read(locals())
    counted, models = options.read(files, options.request(periods=format == Format.html))
    models = reports.narrowed(models, options.version)
    if format == Format.html:
        from monitor.views import html

        snapshot = replace(counted.snapshot(), models={own.name: own for own in models})
        file_options.print_html(html.document(snapshot, file_options.title_of(files), goals))
    elif format == Format.json:
        found = reports.reports(models, goals)
        print(json.dumps(found[0] if len(found) == 1 else {"reports": found}))
    else:
        from monitor.views import text

        file_options.print_text("\n\n\n".join(map(text.render, reports.reports(models, goals))))
