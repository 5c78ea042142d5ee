"""Results as tidy tables, with a row for each figure, and a report as flat metrics."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from monitor.core.errors import InputError, quoted
from monitor.metrics.catalog import AVERAGES

Json = Mapping[str, Any]
Columns = Mapping[str, type]
"""The name and the type of each column of a table."""
_SLICE: Columns = {"segment": str, "segment_value": str}
REPORT_COLUMNS: Columns = {
    "model": str,
    "version": str,
    **_SLICE,
    "class": str,
    "metric": str,
    "value": float,
    "low": float,
    "high": float,
    "withheld": bool,
}
EXPLANATION_COLUMNS: Columns = {
    "metric": str,
    "class": str,
    **_SLICE,
    "before": float,
    "after": float,
    "cases": float,
    "extra_errors": float,
}
COMPARISON_COLUMNS: Columns = {
    "metric": str,
    "class": str,
    **_SLICE,
    "baseline": float,
    "candidate": float,
    "difference": float,
    "low": float,
    "high": float,
    "cases": float,
    "verdict": str,
}
# MLflow takes letters, digits, spaces and a few marks in a metric's name, and 250 characters in
# all. A name here has up to five parts from the data, beside the metric.
_NOT_IN_A_NAME = re.compile(r"[^\w\- ]+")
_MAX_PART = 40


def report_rows(reports: Iterable[Json]) -> Iterator[dict[str, Any]]:
    """A row for each figure that is defined or withheld, overall and then in each segment."""
    for report in reports:
        segments = report.get("segments", {}).items()
        in_segments = (part for _, by_value in segments for part in by_value.values())
        for part in (report, *in_segments):
            where = {key: report[key] for key in ("model", "version")}
            where |= {"segment": part.get("segment"), "segment_value": part.get("value")}
            sections = [(None, "", part), *((None, f"{n}_", part[n]) for n in AVERAGES)]
            sections += [(name, "", figures) for name, figures in part["per_class"].items()]
            for class_name, prefix, figures in sections:
                for row in _figures(figures, prefix):
                    yield where | {"class": class_name} | row


def _figures(section: Json, prefix: str) -> Iterator[dict[str, Any]]:
    """The figures in one of a report's dictionaries. `prefix` goes before each metric's name."""
    for name, value in section.items():
        is_withheld = name in section.get("withheld", ())
        if is_withheld or (type(value) in (int, float) and not name.endswith("_error_bound")):
            low, high = section.get(f"{name}_interval") or (None, None)
            row = {"metric": prefix + name, "value": value, "low": low, "high": high}
            yield row | {"withheld": is_withheld}


def explanation_rows(explanation: Json) -> Iterator[dict[str, Any]]:
    """A row for all the cases, and then one for each slice in which the figure fell."""
    about = {key: explanation[key] for key in ("metric", "class")}
    yield about | {key: explanation[key] for key in ("before", "after")}
    for change in explanation["slices"]:
        yield about | change | {"segment_value": change["value"]}


def comparison_rows(comparison: Json) -> Iterator[dict[str, Any]]:
    """For each figure, a row for all the cases and one for each slice in which it is worse."""
    for figure in comparison["figures"]:
        slices = [(None, None, figure)] + [
            (segment, value, {"verdict": "worse"} | numbers)
            for segment, by_value in figure["segments"].items()
            for value, numbers in by_value.items()
        ]
        for segment, value, numbers in slices:
            low, high = numbers["interval"] or (None, None)
            where = {"segment": segment, "segment_value": value, "low": low, "high": high}
            yield {key: figure[key] for key in ("metric", "class")} | numbers | where


def frame(rows: Sequence[Json], columns: Columns, library: str | None) -> Any:
    """Some rows as a frame of `pandas` or `polars`. None means pandas, if it is installed."""
    by_column = {name: [row.get(name) for row in rows] for name in columns}
    library = library or ("pandas" if find_spec("pandas") else "polars")
    if library == "polars":
        import polars

        return polars.DataFrame(by_column, schema=dict(columns), strict=False)
    if library != "pandas":
        raise InputError(f"the library must be 'pandas' or 'polars', not {quoted(library)}")
    import pandas

    numbers = {name: kind for name, kind in columns.items() if kind is not str}
    return pandas.DataFrame(by_column).astype(numbers)


def flat_metrics(reports: Sequence[Json], with_segments: bool) -> dict[str, float]:
    """Each figure that has a value, under a name that experiment trackers accept."""
    varying = [key for key in ("model", "version") if len({each[key] for each in reports}) > 1]
    metrics = {}
    for row in report_rows(reports):
        if row["value"] is not None and (with_segments or row["segment"] is None):
            parts = [row[key] for key in (*varying, *_SLICE, "metric", "class")]
            name = ".".join(_name_part(part) for part in parts if part is not None)
            metrics[name] = float(row["value"])
    return metrics


def _name_part(text: str) -> str:
    """A text as part of a metric's name. If it has to change, a checksum keeps it distinct.

    >>> _name_part("fraud"), _name_part("<=50K") == _name_part(">50K")
    ('fraud', False)
    """
    if 0 < len(text) <= _MAX_PART and not _NOT_IN_A_NAME.search(text):
        return text
    kept = _NOT_IN_A_NAME.sub("_", text).strip("_")[: _MAX_PART - 9]
    return f"{kept}_{zlib.crc32(text.encode()):08x}"
