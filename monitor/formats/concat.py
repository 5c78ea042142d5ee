"""A large body's blocks as one table, which keeps only what the models will read."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from monitor.config.schema import Config
from monitor.errors import InputError, LimitError
from monitor.events.batch import SCORE_PREFIX
from monitor.events.table import Columns, Records, Table, fold
from monitor.events.values import RowError
from monitor.formats.parse import known_names

MAX_ROWS = 2_000_000
MAX_ERRORS = 100_000
MAX_CELLS = 32_000_000


def concat(parts: Iterator[Table], config: Config) -> Table:
    """All the rows of `parts`. Tiny rows take far more memory than text, so they have limits."""
    known = known_names(config)
    kept: list[Table] = []
    errors: dict[int, RowError] = {}
    rows = 0
    for part in filter(None, parts):
        errors.update((rows + row, error) for row, error in part.faults.items())
        rows += len(part)
        kept.append(_narrow(part, known) if kept else part)
        if len(errors) > MAX_ERRORS:
            row, error = next(iter(errors.items()))
            problem = f"over {MAX_ERRORS:,} rows cannot be decoded, so none is counted"
            raise InputError(f"{problem}. Row {row + 1}: {error}")
        if rows > MAX_ROWS or (type(part) is Columns and rows * len(part.names) > MAX_CELLS):
            limit = f"{MAX_ROWS:,} rows or {MAX_CELLS:,} cells"
            raise LimitError(f"the body is past the limit of {limit}: send it in parts")
    if not kept:
        raise InputError("the body has no rows")
    if len(kept) == 1:
        return kept[0]
    if isinstance(kept[0], Columns):
        import polars as pl

        frames = [part.columns for part in kept if isinstance(part, Columns)]
        columns = {name: pl.concat([frame[name] for frame in frames]) for name in frames[1]}
        return Columns(columns, errors, kept[0].repeated)
    records = (part.records for part in kept if isinstance(part, Records))
    return Records(list(chain.from_iterable(records)), errors)


def _narrow(part: Table, known: set[str]) -> Table:
    """Drop the fields that nothing reads, and keep one copy of each text."""
    wanted = {n for n in part.names if fold(n) in known or fold(n).startswith(SCORE_PREFIX)}
    if isinstance(part, Columns):
        # One column stays in any case, to hold the rows.
        return Columns({name: part.columns[name] for name in wanted or part.names[:1]})
    assert isinstance(part, Records)
    texts: dict[str, str] = {}

    def small(value: Any) -> Any:
        if isinstance(value, str):
            return texts.setdefault(value, value)
        return type(value)() if isinstance(value, dict | list) else value

    return Records([{k: small(v) for k, v in r.items() if k in wanted} for r in part.records])
