"""`evalmon explain`."""

import time
from pathlib import Path
from typing import Annotated

from monitor.core.errors import InputError
from monitor.interfaces.cli import questions
from monitor.interfaces.cli.file_options import FileOptions, title_of
from monitor.interfaces.cli.options import CaFile, option
from monitor.interfaces.cli.output import Format, FormatOption
from monitor.interfaces.cli.read_options import takes_file_options


@takes_file_options
def explain(
    files: questions.OptionalFiles = None,
    *,
    metric: questions.MetricOption = "recall",
    class_name: questions.ClassOption = None,
    since: Annotated[
        str | None, option("TIME", "When the change began. By default it is looked for.")
    ] = None,
    reference: Annotated[
        list[Path] | None, option("FILE", "Compare with this file, in place of an earlier time.")
    ] = None,
    options: FileOptions,
    format: FormatOption = Format.text,
    url: questions.MonitorUrl = None,
    token_file: questions.ReadTokenFile = None,
    ca_file: CaFile = None,
) -> None:
    """Say when a figure got worse, and in which slice."""
    from monitor.config.times import moment
    from monitor.output.text.explanation import answer

    questions.require_one_source(files, url, options)
    if reference and (since is not None or url):
        raise InputError(f"give {'--url' if url else '--since'} or --reference, not both")
    onset = None if since is None else moment(since, time.time(), "--since")
    if url is not None:
        query = {"metric": metric, "class": class_name, "since": since, "version": options.version}
        found, source = questions.ask(url, token_file, ca_file, options.model, "explain", query)
        return questions.show(found, answer(found), format, source, ())

    from monitor.queries.analysis.measure import judgeable
    from monitor.runners.files import explain as offline
    from monitor.runners.files.buckets import BucketObserver
    from monitor.runners.files.versions import FileVersion

    scores = judgeable(metric, class_name is not None).scored
    request, said = options.request(every_cross=True), list[str]()

    def read(paths: list[Path], is_reference: bool = False) -> offline.TimedVersion:
        observer, version = BucketObserver(onset or 0, scores), options.version
        counted, models = options.read(paths, request, [observer])
        said.extend(counted.warnings)
        # A reference may well be of the version before.
        if is_reference and len(models[0].live_versions) == 1:
            version = None
        chosen = FileVersion.of(counted, models, version)
        return offline.TimedVersion(chosen, observer.buckets[chosen.model.name, chosen.code])

    own, source, trend = read(files or []), title_of(files or []), None
    if reference:
        explanation = offline.against(read(reference, True), own, metric, class_name)
        source += f" against {title_of(reference)}"
    else:
        charted = format == Format.html
        explanation, trend = offline.over_time(own, metric, class_name, onset, charted)
    warnings = own.warnings(by_time=not reference)
    warnings += [warning for warning in explanation.warnings if warning not in warnings]
    found = explanation.to_dict() | {"warnings": warnings}
    return questions.show(found, answer(found, trend), format, source, said)
