"""Series in Prometheus's text format.

The service prints its own scrape because prometheus-client spends most of its time escaping the
same labels again for every series, and all that time is taken from ingest. A test holds the two
to the same output.
"""

from collections.abc import Sequence
from functools import lru_cache

from monitor.export.names import Family
from monitor.export.series import Labels, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@lru_cache(1 << 16)
def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'


def braces(names: Sequence[str], values: Labels) -> str:
    """A series' labels, as they follow its name."""
    return "{" + ",".join(map(_label, names, values)) + "}" if names else ""


def _heading(family: Family) -> str:
    return f"# HELP {family.name} {family.help}\n# TYPE {family.name} {family.type}\n"


def render(series: Series) -> bytes:
    """The scrape."""
    out: list[str] = []
    # Many families share one list of labels, which is formatted once.
    formatted: dict[tuple[int, Labels], list[str]] = {}
    for family, blocks in series.blocks.items():
        name, lines = family.name, []
        for labels, values in blocks:
            if (key := (id(labels), family.labels)) not in formatted:
                formatted[key] = [braces(family.labels, row) for row in labels]
            pairs = zip(formatted[key], values, strict=True)
            lines += [f"{name}{row} {value!r}\n" for row, value in pairs if value == value]
        if lines:
            out += (_heading(family), "".join(lines))
    for family, histograms in series.histograms.items():
        out.append(_heading(family))
        for row, buckets, total in histograms:
            for bound, count in buckets:
                where = braces((*family.labels, "le"), (*row, bound))
                out.append(f"{family.name}_bucket{where} {count!r}\n")
            where = braces(family.labels, row)
            out.append(f"{family.name}_count{where} {buckets[-1][1]!r}\n")
            out.append(f"{family.name}_sum{where} {total!r}\n")
    return "".join(out).encode()
