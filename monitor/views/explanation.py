"""An explanation's JSON as sentences, tables and a chart."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import numpy as np

from monitor.analysis import wording
from monitor.analysis.trend import Trend
from monitor.events.values import instant, iso
from monitor.metrics.window_stats import Floats
from monitor.views.answer import Answer, decimals

_CAVEAT = "This says where the change is, not what caused it."
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 790, 24, 236


def answer(found: Mapping[str, Any], trend: Trend | None = None) -> Answer:
    """`trend` gives the page a chart."""
    slices = [
        [
            own["segment"],
            "(none)" if own["value"] is None else own["value"],
            *decimals(own["before"], own["after"]),
            f"{own['cases']:,}",
            f"{own['extra_errors']:,}",
        ]
        for own in found["slices"]
    ]
    confusions = [
        [
            own["actual"],
            own["predicted"],
            *decimals(own["before"], own["after"]),
            f"{own['extra_errors']:,}",
        ]
        for own in found.get("confusions") or ()
    ]
    tables = {}
    if slices:
        head = ["segment", "value", "before", "after", "cases", "extra errors"]
        tables["Slices, which may overlap"] = [head, *slices]
    if confusions:
        head = ["actual", "predicted", "before", "after", "extra errors"]
        tables["Confusions that grew, as shares of the actual class"] = [head, *confusions]
    note = f"Finding: {found['finding']}." + (f" Onset: {found['onset']}." * bool(found["onset"]))
    note += f" {_CAVEAT}" * (found["finding"] != "none")
    subject = wording.subject(found["metric"], found["class"])
    charted = trend is not None and np.isfinite(trend.whole).sum() > 1
    chart = _chart(found, trend, subject) if trend and charted else ()
    return Answer(subject, found["summary"], note, tables, chart)


def _chart(found: Mapping[str, Any], trend: Trend, subject: str) -> Iterator[str]:
    lines = [("all cases", "--main", trend.whole)]
    if trend.named is not None:
        named = found["slices"][0]
        lines.append((wording.slice_name(named["segment"], named["value"]), "--wrong", trend.named))
    every = np.concatenate([values for _, _, values in lines])
    low, high = np.floor(np.nanmin(every) * 20) / 20, np.ceil(np.nanmax(every) * 20) / 20
    low = min(low, high - 0.05)

    def x(time: float) -> float:
        return float(np.interp(time, trend.times[[0, -1]], [_LEFT, _RIGHT]))

    def y(value: float) -> float:
        return float(np.interp(value, [low, high], [_BOTTOM, _TOP]))

    def path(values: Floats) -> Iterator[str]:
        for i in np.flatnonzero(np.isfinite(values)):
            joined = i > 0 and np.isfinite(values[i - 1])
            yield f"{'L' if joined else 'M'}{x(trend.times[i]):.1f} {y(values[i]):.1f}h0"

    label = escape(f"{subject} over time")
    yield f'<section class="card"><svg viewBox="0 0 800 262" role="img" aria-label="{label}">'
    for tick in (low, (low + high) / 2, high):
        yield f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y(tick):.1f}" y2="{y(tick):.1f}"/>'
        yield f'<text x="{_LEFT - 6}" y="{y(tick) + 4:.1f}" text-anchor="end">{tick:.3g}</text>'
    for time, anchor in zip(trend.times[[0, -1]], ("start", "end"), strict=True):
        day = iso(time)[:16].replace("T", " ")
        yield f'<text x="{x(time)}" y="256" text-anchor="{anchor}">{day} UTC</text>'
    if found["onset"]:
        at = f"{x(instant(found['onset'])):.1f}"
        yield f'<path d="M{at} {_TOP - 4}V{_BOTTOM}" stroke="gray" stroke-dasharray="2 5"/>'
        yield f'<text x="{at}" y="14" text-anchor="end">onset</text>'
    for _, colour, values in lines:
        yield f'<path d="{"".join(path(values))}" style="stroke: var({colour})"/>'
    keys = (f'<b style="color: var({own})">&#9473;</b> {escape(name)}' for name, own, _ in lines)
    yield f'</svg><p class="note">{" &nbsp; ".join(keys)}</p></section>'
