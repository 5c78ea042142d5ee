"""Frames in memory as tables: those of pandas, polars and Arrow, and mappings of columns."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from monitor.core.errors import InputError, quoted
from monitor.events.table import Column, Columns, as_column
from monitor.formats.decoders import parquet

INDEX = "index"
"""The column that stands for a pandas index that has no name."""


def is_frame(value: Any) -> bool:
    """Whether `table` can read a value."""
    return isinstance(value, Mapping | pl.LazyFrame) or (
        hasattr(value, "columns")
        and (_library(value) == "pandas" or hasattr(value, "__arrow_c_stream__"))
    )


def table(frame: Any, with_row_numbers: bool = False) -> Columns:
    """A frame's columns, which later changes to the frame do not reach.

    Each level of a pandas index becomes a column. An index of integers that has no name usually
    just numbers the rows, so it is left out unless `with_row_numbers` is set.
    """
    if isinstance(frame, Mapping):
        named = list(frame.items())
    elif _library(frame) == "pandas":
        named = [(name, frame.iloc[:, place]) for place, name in enumerate(frame.columns)]
        named += _index_levels(frame, with_row_numbers)
    else:
        named = [(column.name, column) for column in _polars_frame(frame)]
    uses = Counter(_name(name) for name, _ in named)
    columns = {_name(name): _column(values, _name(name)) for name, values in named}
    return Columns(columns, repeated={name for name, count in uses.items() if count > 1})


def _library(value: Any) -> str:
    """`pandas` for its objects and their subclasses, or else the package of the value's class."""
    packages = [kind.__module__.partition(".")[0] for kind in type(value).__mro__]
    return "pandas" if "pandas" in packages else packages[0]


def _name(label: Any) -> str:
    """A column's label as text. The levels of a pandas `MultiIndex` are joined by dots."""
    return ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def _index_levels(frame: Any, with_row_numbers: bool) -> list[tuple[Any, Any]]:
    levels = []
    for place, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        if name is None and level.dtype.kind in "iu" and not with_row_numbers:
            continue
        if (name := INDEX if name is None else name) not in frame.columns:
            levels.append((name, level.to_series()))
    return levels


def _polars_frame(frame: Any) -> pl.DataFrame:
    parquet.allow_zone_offsets()
    try:
        return frame.collect() if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"the table cannot be read: {quoted(str(error))}") from None


def _column(values: Any, name: str) -> Column:
    if isinstance(values, pl.Series):
        return parquet.readable(values.clone())
    if _library(values) == "pandas" and values.ndim == 1:
        import pandas

        values = _of_pandas(pandas.Series(values))
    elif isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] > 1:
        return values.tolist()  # the scores from `predict_proba`, or a multilabel model's flags
    column = as_column(values, name)
    if isinstance(column, np.ndarray):
        return column.astype("datetime64[us]" if column.dtype.kind == "M" else column.dtype)
    if isinstance(column, list):
        has_arrays = np.ndarray in set(map(type, column))
        return [_without_array(value) for value in column] if has_arrays else list(column)
    return column


def _without_array(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else value


def _of_pandas(series: Any) -> Any:
    """A pandas Series in a form that `as_column` reads rightly, and quickly where it can."""
    kind = type(series.dtype).__name__
    if kind == "CategoricalDtype":
        categories = as_column(_of_pandas(series.cat.categories.to_series()), "categories")
        is_list = isinstance(categories, list)
        names = list(categories) if is_list else pl.Series(categories).to_list()
        # The code of a missing value is -1, which takes the None at the end.
        return np.fromiter([*names, None], object)[series.cat.codes.to_numpy()]
    if kind == "DatetimeTZDtype":
        return series.dt.tz_convert(None)
    if kind in ("IntervalDtype", "PeriodDtype"):
        return series.astype(str).where(series.notna())
    if kind == "Float32Dtype":
        return series.to_numpy(np.float32, na_value=np.nan)
    if getattr(series.dtype, "storage", None) == "pyarrow":
        parquet.allow_zone_offsets()
        return parquet.readable(pl.Series("", series))
    return series
