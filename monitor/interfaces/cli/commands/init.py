"""`evalmon init`."""

import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.core.errors import InputError
from monitor.interfaces.analysis.options import FileOptions
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.options import DEFAULT_URL
from monitor.interfaces.cli.read_options import expands_options

if TYPE_CHECKING:
    from monitor.runners.files.init.survey import Survey
    from monitor.runners.files.reading.recognition.questions import Answer, Question
    from monitor.runners.files.reading.source import Source

_MAX_QUESTIONS = 30
# These keep the trial of the rules to a few seconds when outcomes come after their predictions.
_MAX_JOINED_ROWS, _LOOKS = 100_000, 100


@expands_options
def init(
    files: inputs.Files,
    options: FileOptions,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The config to write.")] = Path(
        "monitor.yaml"
    ),
) -> None:
    """Write a config from your own logs, and show when its alerts would have fired."""
    from monitor.config.load import parse
    from monitor.runners.files.init.config_text import config_text
    from monitor.runners.files.init.traffic import traffic_text
    from monitor.runners.files.replay.trial import Trial

    for flag in ("config", "version", "guide"):
        if getattr(options, flag):
            raise InputError(f"--{flag} does not apply to init, which writes a new config")
    if out.exists():
        raise InputError(f"{out} exists already: remove it, or name another file with --out")
    if not out.parent.is_dir():
        raise InputError(f"cannot write {out}: there is no folder {out.parent}")
    with inputs.open_source(files, options) as source:
        found = _survey(source, options)
        name = _model_name(found, options.model, files[0])
        config = parse(config_text([], name, found.settings), str(out))
        # Built-in alerts would fire while delays are being learned, which a backfill spares.
        config = config.amended(lambda each: each.model_copy(update={"built_in_alerts": False}))
        trial = Trial(source, config, options.model, needs_times=False)
        traffic = traffic_text(trial, found.models)
        trial.limit_joins(_MAX_JOINED_ROWS)
        timeline, _ = trial.run(looks=_LOOKS)
    heading = [
        f"From {', '.join(path.name for path in files[:3])}: {traffic}.",
        "Windows and alerts are left to their defaults.",
    ]
    text = config_text(heading, name, found.settings)
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    print(f"Wrote {out}:\n\n{text}\n{timeline.brief()}\n")
    print(f"Start the monitor, whose page will be at {DEFAULT_URL}:\n")
    print(f"  {shlex.join(['evalmon', 'serve', '--config', str(out)])}\n")
    send = ["evalmon", "send", *map(str, files), "--config", str(out), *_layout_flags(options)]
    if trial.is_timed:
        print("Then, in another terminal, send it these past events. They page nobody:\n")
    else:
        print(
            "Then, in another terminal, send it these rows. They have no times, so count as new:\n"
        )
    print(f"  {shlex.join(send + ['--backfill'] * trial.is_timed)}")


def _survey(source: "Source", options: FileOptions) -> "Survey":
    """Survey the files. At a terminal, ask each open question and go on with its answer."""
    from monitor.runners.files.init.survey import survey
    from monitor.runners.files.reading.recognition.questions import OpenQuestionsError

    for _ in range(_MAX_QUESTIONS if sys.stdin.isatty() and sys.stderr.isatty() else 0):
        try:
            return survey(source, options.report_options())
        except OpenQuestionsError as error:
            options = _answered(options, _ask(next(q for q in error.questions if q.blocks)))
    return survey(source, options.report_options())


def _ask(question: "Question") -> "Answer":
    print(f"\n{question.text}", file=sys.stderr)
    numbers = {str(number): answer for number, answer in enumerate(question.answers, 1)}
    for number, answer in numbers.items():
        print(f"  {number}. {answer.flags()}  {answer.remark}".rstrip(), file=sys.stderr)
    while (typed := typer.prompt("Type its number", err=True).strip()) not in numbers:
        print(f"That is not a number from 1 to {len(numbers)}.", file=sys.stderr)
    fields = {
        name: typer.prompt("The column's name", err=True) if column == "COLUMN" else column
        for name, column in numbers[typed].fields.items()
    }
    return replace(numbers[typed], fields=fields)


def _answered(options: FileOptions, answer: "Answer") -> FileOptions:
    """The options with an answer added, as if its flags had been typed."""
    from monitor.interfaces.analysis.flags import options_of

    by_keyword = {each.keyword: each for each in options_of(FileOptions)}
    values = {key: by_keyword[key].value([typed]) for key, typed in answer.options.items()}
    return replace(options, fields={**options.fields, **answer.fields}, **values)


def _model_name(found: "Survey", given: str | None, file: Path) -> str:
    """The name that was given or that the rows have, `*` for several, or else the file's."""
    from monitor.config.schema import UNNAMED

    names = [model.name for model in found.models]
    if given or names != [UNNAMED]:
        return given or (names[0] if len(names) == 1 else "*")
    return re.sub(r"[^\w-]+", "_", file.name.partition(".")[0])[:40].strip("_-") or UNNAMED


def _layout_flags(options: FileOptions) -> list[str]:
    """The flags that are about the files and not about the model, so that no config holds them."""
    flags = [
        part for name, value in options.constants.items() for part in ("--set", f"{name}={value}")
    ]
    flags += ["--columns", ",".join(options.columns)] if options.columns else []
    flags += ["--encoding", options.encoding] if options.encoding != "utf-8" else []
    return flags + (["--decimal", options.decimal] if options.decimal else [])
