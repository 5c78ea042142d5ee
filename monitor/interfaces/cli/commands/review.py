"""`evalmon review`."""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from monitor.core.errors import InputError, one_of
from monitor.interfaces.analysis.options import FileOptions
from monitor.interfaces.cli import inputs
from monitor.interfaces.cli.options import DEFAULT_URL, CaFile, option, read_token
from monitor.interfaces.cli.read_options import expands_options

_STANDARD_OUTPUT = Path("-")


@expands_options
def review(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Predictions. With none, a monitor is asked."),
    ] = None,
    *,
    out: Annotated[
        Path, option("FILE", "Where to write the cases: .csv, .jsonl or .json. - prints CSV.")
    ] = _STANDARD_OUTPUT,
    budget: Annotated[
        int | None,
        typer.Option(
            "--budget", "--limit", metavar="N", min=1, help="How many cases to draw or to list."
        ),
    ] = None,
    seed: Annotated[int, option("S", "For files: another number gives another draw (0).")] = 0,
    plan: Annotated[
        bool, typer.Option("--plan", help="Show the interval that several budgets would buy.")
    ] = False,
    url: Annotated[str | None, option("URL", f"The running monitor ({DEFAULT_URL}).")] = None,
    token_file: Annotated[
        Path | None, option("FILE", "The read token. Or set EVALMON_READ_TOKEN.")
    ] = None,
    ca_file: CaFile = None,
    options: FileOptions,
) -> None:
    """Choose the cases that people should label, from files or from a running monitor."""
    if files and url:
        raise InputError("give files or --url, not both")
    if files:
        _from_files(files, options, out, budget, seed, plan)
        return
    if seed or options != FileOptions(model=options.model):
        raise InputError(
            "a running monitor draws by `review` in its config: give files, or leave out the "
            "options that are about reading them"
        )
    from monitor.interfaces.client.transport import Transport

    token = read_token(token_file) or os.environ.get("EVALMON_READ_TOKEN")
    with closing(Transport(url or DEFAULT_URL, token=token, tls=ca_file)) as transport:
        models = {each["name"]: each for each in transport.get("models", "models")["models"]}
        model = models[one_of(options.model, models, "model")]
        path = f"models/{quote(model['name'], safe='')}"
        cases = transport.get(f"{path}/review", "cases", {"limit": budget} if budget else {})
        if plan:
            from monitor.output.text import review as text

            path = f"{path}/windows/{quote(model['windows'][0], safe='')}"
            report = transport.get(path, "review", {"version": model["versions"][0]})
            print(text.plan(report["review"]["plan"], " a week"))
        else:
            _write_queue(model["name"], cases["cases"], out)


def _write_queue(model: str, cases: list[dict[str, Any]], out: Path) -> None:
    # A segment's column is not named as its field is, which may have to be a number.
    rows = [
        {"model": model} | {f"segments.{k}": v for k, v in case.pop("segments").items()} | case
        for case in cases
    ]
    names = ["model", "id", "timestamp", "version", "prediction", "score"]
    segments = sorted({name for row in rows for name in row}.difference(names))
    # The list has only cases with no outcome, so a label for one of them has not been sent.
    _refuse_to_lose_labels(out, "actual", {case["id"] for case in cases})
    _write(rows, [*names, *segments, "actual"], out, f"Fill in `actual`, then: evalmon send {out}")


def _from_files(
    files: list[Path], options: FileOptions, out: Path, budget: int | None, seed: int, plan: bool
) -> None:
    from monitor.output.text import review as text
    from monitor.runners.files.reading.source import open_files
    from monitor.runners.files.review import FileDraw

    if not (plan or budget):
        raise InputError("give --budget N, or --plan to see what several budgets would buy")
    if out != _STANDARD_OUTPUT and out.resolve() in map(Path.resolve, files):
        raise InputError(f"--out {out} is one of the files to draw from: give another name")
    with open_files(files, options.layout, inputs.warn, inputs.with_progress) as source:
        predictions = FileDraw(source, options.report_options())
        if plan or not budget:
            print(text.plan(predictions.plan(budget)))
            return
        rows, names, actual = predictions.sheet(budget, seed)
    _refuse_to_lose_labels(out, actual)
    _write(rows, names, out, f"Fill in `{actual}`, then give it to `evalmon report` with the files")


def _refuse_to_lose_labels(out: Path, actual: str, ids: set[str] | None = None) -> None:
    """Refuse to overwrite a file that has labels: for any of `ids`, if those are given."""
    from monitor.config.overrides import bare_model
    from monitor.config.schema import Config
    from monitor.events.columns import as_list
    from monitor.formats import files, review_sheets

    if not out.is_file() or not out.stat().st_size:
        return
    for chunk in files.read([out], Config(models={"any": bare_model()})):
        labelled = review_sheets.filled_in(chunk.table.column(actual), len(chunk.table))
        if ids is not None and (column := chunk.table.column("id")) is not None:
            labelled &= [str(value) in ids for value in as_list(column)]
        if labelled.any():
            raise InputError(f"{out} has labels that would be lost: give --out another name")


def _write(rows: list[dict[str, Any]], names: list[str], out: Path, next_step: str) -> None:
    from monitor.formats.review_sheets import sheet

    content = sheet(rows, names, out)
    if out == _STANDARD_OUTPUT:
        sys.stdout.buffer.write(content)
        return
    try:
        out.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    print(f"Wrote {len(rows):,} case{'s' * (len(rows) != 1)} to {out}. Work from the top.")
    print(next_step)
