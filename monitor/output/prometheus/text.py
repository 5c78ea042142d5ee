"""Series in Prometheus's text format.

The service prints its own scrape because prometheus-client spends most of its time escaping the
same labels again for every series, and ingest is slowed for all that time. A test checks that the
two give the same output.
"""

from functools import lru_cache

from monitor.output.prometheus.names import Family
from monitor.output.prometheus.series import Labels, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@lru_cache(1 << 16)
def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'


def braces(family: Family, values: Labels) -> str:
    """A series' labels in braces, as they follow its name."""
    return "{" + ",".join(map(_label, (*family.labels, "le"), values)) + "}" if values else ""


def heading(family: Family, name: str) -> str:
    """A family's HELP and TYPE lines. OpenMetrics wants a counter's `name` without `_total`."""
    return f"# HELP {name} {family.help}\n# TYPE {name} {family.type}\n"


def render(series: Series) -> bytes:
    """The body of a scrape."""
    out: list[str] = []
    # Many families share one list of labels, which is formatted once.
    formatted: dict[tuple[int, Labels], list[str]] = {}
    for family, blocks in series.blocks.items():
        lines = []
        for labels, values, suffix in blocks:
            if (key := (id(labels), family.labels)) not in formatted:
                formatted[key] = [braces(family, row) for row in labels]
            name, pairs = family.name + suffix, zip(formatted[key], values, strict=True)
            # The comparison leaves out NaN, which is not equal to itself.
            lines += [f"{name}{row} {value!r}\n" for row, value in pairs if value == value]
        if lines:
            out += (heading(family, family.name), "".join(lines))
    return "".join(out).encode()
