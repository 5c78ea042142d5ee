"""`report`, `explain` and `compare` on rows. Both Python and the commands call these functions."""

import time
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from monitor.config.times import moment
from monitor.interfaces.analysis.inputs import Audience, Inputs
from monitor.interfaces.analysis.options import (
    CompareKeywords,
    Data,
    ExplainKeywords,
    ReportKeywords,
    class_text,
    time_text,
)
from monitor.interfaces.analysis.results import CompareResult, ExplainResult, ReportResult, Reports
from monitor.metrics.goals import Goals

if TYPE_CHECKING:
    from monitor.output.page.standalone import Heading

# The keys of a result's JSON that hold sentences, and so may hold advice.
_SENTENCES = ("message", "summary", "reason", "problem")


def report(
    data: Data, options: ReportKeywords, audience: Audience, exact_segments: bool = True
) -> ReportResult:
    """Report on predictions and their outcomes: the confusion matrix and every figure.

    `data` is a pandas or polars frame, an Arrow table, a mapping of columns, the path of a file or
    a folder, or a list of those. Predictions and outcomes in different rows are joined by `id`.

    >>> import monitor
    >>> rows = {"actual": ["spam", "spam", "ham"], "prediction": ["spam", "ham", "ham"]}
    >>> monitor.report(rows, positive="spam").to_metrics()["recall.spam"]
    0.5
    """
    goals = Goals.read(vars(options) | {"for_class": class_text(options.for_class)})
    time_range, counting = options.time_range(), options.report_options()
    inputs = Inputs(data, options, audience)

    def count() -> Reports:
        from monitor.runners.files import reports

        with inputs.open() as source:
            found = reports.report(
                source, counting, goals, time_range, options.show, exact_segments
            )
        return Reports(_reworded(found, audience), list(map(audience.reword, source.warnings)))

    def make_page() -> str:
        from monitor.output.page import html
        from monitor.runners.files import saved_page

        with inputs.open() as source:
            heading, views = saved_page.contents(source, counting, goals, time_range, options.show)
        return html.document(_for_mail(heading, audience, inputs), _reworded(views, audience))

    result = ReportResult(count, make_page, f"Predictions made {time_range}\n" * bool(time_range))
    result.library = inputs.library
    return result


def explain(
    data: Data, options: ExplainKeywords, audience: Audience, with_trend: bool = True
) -> ExplainResult:
    """Say when a figure got worse, and in which slice of the `segments`.

    `data` is as for `report`. It needs a `timestamp`, unless there is a `reference`, which is
    earlier data to set it against.

    >>> import monitor
    >>> before = {"actual": [1] * 200, "prediction": [1] * 200, "city": ["Oslo", "Rome"] * 100}
    >>> after = before | {"prediction": [1, 0] * 100}
    >>> monitor.explain(after, reference=before, segments="city").to_dict()["slices"][0]["value"]
    'Rome'
    """
    from monitor.runners.files.explain import explain as explain_source
    from monitor.runners.files.heading import heading_of

    since = time_text(options.since)
    onset = None if since is None else moment(since, time.time(), "--since")
    inputs, counting = Inputs(data, options, audience), options.report_options()
    reference = None if options.reference is None else Inputs(options.reference, options, audience)
    class_name = class_text(options.for_class)
    with inputs.open() as source, reference.open() if reference else nullcontext() as earlier:
        found, trend = explain_source(
            source, counting, options.metric, class_name, onset, earlier, with_trend
        )
    heading = heading_of(source, counting, asked={"since": since})
    warnings = source.warnings
    if earlier:
        of_earlier = heading_of(earlier, counting)
        about = (key for key in of_earlier.facts if key.startswith(("Period", "Rows", "Figures")))
        heading = replace(
            heading,
            source=f"{source.name} against {earlier.name}",
            facts={**heading.facts}
            | {f"Reference, {key.lower()}": of_earlier.facts[key] for key in about},
            warnings=[*heading.warnings, *of_earlier.warnings],
            left_out=[*heading.left_out, *of_earlier.left_out],
        )
        warnings = warnings + earlier.warnings
    heading = _for_mail(heading, audience, inputs, *filter(None, [reference]))
    warnings = list(map(audience.reword, warnings))
    result = ExplainResult(_reworded(found, audience), heading, warnings, trend)
    result.library = inputs.library
    return result


def compare(data: Data, options: CompareKeywords, audience: Audience) -> CompareResult:
    """Say whether a `candidate` is better than a `baseline`.

    `data` is as for `report`. The two are values of its column `version`, or else they are two
    columns of predictions or scores.

    >>> import monitor
    >>> rows = {"actual": [1, 0] * 200, "old": [1, 0, 0, 1] * 100, "new": [1, 0] * 200}
    >>> monitor.compare(rows, baseline="old", candidate="new").verdict
    'better'
    """
    from monitor.runners.files.compare import compare as compare_source
    from monitor.runners.files.heading import heading_of

    inputs, counting = Inputs(data, options, audience), options.report_options()
    names, class_name = (
        (str(options.baseline), str(options.candidate)),
        class_text(options.for_class),
    )
    with inputs.open() as source:
        found = compare_source(
            source,
            counting,
            names,
            options.metric,
            class_name,
            options.margin,
            options.time_range(),
        )
    warnings = list(map(audience.reword, source.warnings))
    heading = heading_of(source, counting, asked={"predictions made": options.time_range()})
    heading = _for_mail(heading, audience, inputs)
    result = CompareResult(_reworded(found.to_dict(), audience), heading, warnings)
    result.library = inputs.library
    return result


def _for_mail(heading: "Heading", audience: Audience, *read: Inputs) -> "Heading":
    """A saved page's heading in the audience's terms, and without the sender's folders."""
    from monitor.runners.files.heading import without_folders

    shorten = without_folders([path for inputs in read for path in inputs.paths])
    heading = replace(heading, source=shorten(heading.source))
    return heading.reworded(lambda text: audience.reword(shorten(text)))


def _reworded(json: Any, audience: Audience) -> Any:
    """Put the advice in some JSON into the audience's terms. This changes the JSON in place."""
    waiting = [] if audience.reword is str else [json]
    while waiting:
        if isinstance(part := waiting.pop(), dict):
            for key in _SENTENCES:
                if isinstance(part.get(key), str):
                    part[key] = audience.reword(part[key])
            if isinstance(part.get("causes"), list):
                part["causes"] = list(map(audience.reword, part["causes"]))
            # An example's `segments` has the user's text, under the user's names.
            waiting += (value for key, value in part.items() if key != "examples")
        elif isinstance(part, list) and part and isinstance(part[0], dict):
            waiting += part
    return json
