"""Parsing blocks of CSV or JSON text into tables."""

from collections.abc import Iterator
from typing import Any, Literal

from monitor.config.schema import Config
from monitor.config.sections.segments import resolved
from monitor.core.errors import InputError, quoted
from monitor.events import columns
from monitor.events.fields.score_lists import SCORES
from monitor.events.row_errors import RowErrors
from monitor.events.schema import FIELDS
from monitor.events.table import Table, fold
from monitor.formats.decoders import jsonl
from monitor.formats.options import ParseOptions

TextFormat = Literal["csv", "json", "jsonl"]
# The years 2000 to 2050 as a spreadsheet's day numbers. As Unix time, these would all fall within
# five hours of 1 January 1970.
_DAY_NUMBERS = (36526, 55153)


def known_names(config: Config) -> set[str]:
    """The folded names of the columns that a config's models read."""
    configured = (name for model in config.all_settings for name in model.named_columns)
    return {*FIELDS, *map(fold, filter(None, configured))}


def _columns_of(config: Config, *fields: str) -> set[str]:
    """The folded names of the columns from which any model reads some fields."""
    mapped = (model.fields.get(field) for model in config.all_settings for field in fields)
    return {*fields, *map(fold, filter(None, mapped))}


def _quantity_names(config: Config) -> set[str]:
    """The folded names of the columns that hold a weight, an amount or a number to put in bins."""
    names: list[str] = []
    for model in config.all_settings:
        names += model.opt_in_columns.values()
        for segment in resolved(model.segment_entries):
            binned = (part.column for part in segment.sources() if part.bins)
            names += (name for column in binned for name in (column, model.fields.get(column, "")))
    return set(map(fold, filter(None, names)))


def tables(
    source: Iterator[bytes], kind: TextFormat, config: Config, **options: Any
) -> Iterator[Table]:
    """The rows of some text, for a config's models. `options` are further `ParseOptions`."""
    check_dates, known = kind == "csv", known_names(config)
    scores = {fold(model.fields.get("score", "score")) for model in config.all_settings}
    options = {"quantities": _quantity_names(config), "scores": scores} | options
    options["classes"] = _columns_of(config, "prediction", "actual")
    options["per_event"] = _columns_of(config, "id", "score", SCORES)
    options["multilabel"] = any(model.multilabel for model in config.all_settings)
    for table in unchecked_tables(source, kind, ParseOptions(known, config.limits, **options)):
        if check_dates and len(table):
            check_dates = False
            _refuse_day_numbers(table, config)
        yield table


def unchecked_tables(
    source: Iterator[bytes], kind: TextFormat, options: ParseOptions
) -> Iterator[Table]:
    """The rows of some text, without the check for a spreadsheet's day numbers."""
    if kind != "csv":
        return jsonl.tables(source, kind == "jsonl", options)
    from monitor.formats.decoders import delimited  # loads polars

    return delimited.tables(source, options)


def _refuse_day_numbers(table: Table, config: Config) -> None:
    """Raise `InputError` if the first timestamps are a spreadsheet's day numbers, not dates."""
    models = (model for model in config.all_settings if not model.timestamp_format)
    for name in {model.fields.get("timestamp", "timestamp") for model in models}:
        if (column := table.column(name)) is not None and not isinstance(column, list):
            sample = column.drop_nulls().head(100)
            times = columns.instants(sample, None, RowErrors(len(sample)))
            if len(times) and _DAY_NUMBERS[0] <= times.min() <= times.max() <= _DAY_NUMBERS[1]:
                raise InputError(
                    f"timestamp {quoted(sample[0])} looks like a spreadsheet's count of days, "
                    "not Unix time: format the column as yyyy-mm-dd hh:mm:ss and save it again"
                )
