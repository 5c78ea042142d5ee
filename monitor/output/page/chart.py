"""A figure over time as HTML. It needs no script, and the style sheet fits it to any width."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal, NamedTuple

import numpy as np

from monitor.core.caching import cached_property
from monitor.core.figure_text import figure_text, significant_text
from monitor.events.values import iso
from monitor.metrics.margins import Floats
from monitor.output.page import ticks

Axis = Literal["time", "row"]
_SIDE = 1000  # paths are drawn in a square of this size, which is stretched to fit
_MAX_TIPS = 200
_TONES = 6  # the number of line colours in the style sheet
_LAST_TICK_PERCENT = 96  # a label further right would overflow the chart


class Line(NamedTuple):
    """A line on a chart: a value for each span of the x axis, and NaN where the line breaks."""

    name: str
    starts: Floats
    ends: Floats
    values: Floats
    interval: tuple[Floats, Floats] | None = None
    """Where there is an interval and no value, the figure is withheld and this is its range."""
    dotted: bool = False


class Level(NamedTuple):
    """A horizontal line across the chart. It is dashed if it is a limit, and otherwise dotted."""

    label: str
    value: float
    limit: bool = True


class Area(NamedTuple):
    """A shaded span of the x axis. `kind` is its class in the style sheet."""

    kind: Literal["incident", "window", "onset"]
    label: str
    start: float
    end: float


@dataclass(frozen=True)
class Chart:
    """Lines with their limits and shaded areas. Titles and labels are plain text, not HTML."""

    title: str
    lines: Sequence[Line]
    levels: Sequence[Level] = ()
    areas: Sequence[Area] = ()
    axis: Axis = "time"

    @cached_property
    def _x_range(self) -> tuple[float, float]:
        start = min(line.starts[0] for line in self.lines)
        end = max(line.ends[-1] for line in self.lines)
        return (start, end) if end > start else (start - 30, end + 30)

    @cached_property
    def _y_range(self) -> tuple[float, float]:
        # The axis fits the lines and not their intervals, since one wide interval would flatten
        # everything else. It does fit the range of a withheld figure, which has no line.
        ranges = (end[np.isnan(line.values)] for line in self.lines for end in line.interval or ())
        limits = [level.value for level in self.levels]
        values = np.concatenate([*(line.values for line in self.lines), *ranges, limits])
        values = values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if len(values) else (0, 1)
        least_padding = min(0.05, high / 2) if high > 0 else 0.05
        padding = max((high - low) * 0.15, least_padding)
        # Most figures lie between 0 and 1. Less padding there keeps ticks from showing past those.
        bottom = max(low - padding, -padding / 3) if low >= 0 else low - padding
        top = min(high + padding, 1 + padding / 3) if high <= 1 else high + padding
        return bottom, top

    def _x(self, x: float) -> float:
        """A place on the x axis, in percent from the left."""
        return float(np.interp(x, self._x_range, (0, 100)))

    def _y(self, y: float) -> float:
        """A place on the y axis, in percent from the top."""
        return float(np.interp(y, self._y_range, (100, 0)))

    def html(self) -> str:
        """The chart as one `figure` element."""
        square = f'viewBox="0 0 {_SIDE} {_SIDE}" preserveAspectRatio="none" fill="none"'
        parts = [
            '<figure class="chart">',
            f'<div class="plot" role="img" aria-label="{escape(self.title)}">',
            *self._axes(),
            *self._areas(),
            f"<svg {square}>",
            *self._paths(),
            "</svg>",
            *self._levels(),
            *self._tips(),
            "</div>",
            self._legend(),
            "</figure>",
        ]
        return "".join(parts)

    def _axes(self) -> Iterator[str]:
        for y, text in ticks.of_numbers(*self._y_range).items():
            yield f'<span class="y" style="top:{self._y(y):.2f}%"><b>{text}</b></span>'
        x_ticks = ticks.of_times if self.axis == "time" else ticks.of_numbers
        for x, text in x_ticks(*self._x_range).items():
            if self._x(x) < _LAST_TICK_PERCENT:
                yield f'<span class="x" style="left:{self._x(x):.2f}%"><b>{text}</b></span>'

    def _span_style(self, start: float, end: float) -> str:
        return f"left:{self._x(start):.2f}%;right:{100 - self._x(end):.2f}%"

    def _areas(self) -> Iterator[str]:
        for kind, label, start, end in self.areas:
            if end >= self._x_range[0] and start <= self._x_range[1]:
                place = self._span_style(start, end)
                yield f'<span class="area {kind}" style="{place}" title="{escape(label)}"></span>'

    def _paths(self) -> Iterator[str]:
        def points(line: Line, values: Floats, run: Sequence[int]) -> list[str]:
            middles, scale = (line.starts[run] + line.ends[run]) / 2, _SIDE / 100
            pairs = zip(middles.tolist(), values[run].tolist(), strict=True)
            return [f"{scale * self._x(x):.0f} {scale * self._y(y):.0f}" for x, y in pairs]

        for index, line in enumerate(self.lines):
            tone, runs = f"tone{index % _TONES}", _runs(line.values)
            if line.interval:
                low, high = line.interval
                # A band's outline runs along its lower end, and back along its upper end.
                bands = (
                    points(line, low, run) + points(line, high, run[::-1]) for run in _runs(low)
                )
                outline = "".join(f"M{'L'.join(band)}Z" for band in bands)
                yield f'<path class="band {tone}" d="{outline}"/>'
            drawn = [points(line, line.values, run) for run in runs]
            strokes = "".join(f"M{'L'.join(run)}" for run in drawn if len(run) > 1)
            yield f'<path class="line {tone}{" dotted" * line.dotted}" d="{strokes}"/>'
            # A point with no neighbour makes no line, so it is drawn as a dot.
            if dots := "".join(f"M{run[0]}h0" for run in drawn if len(run) == 1):
                yield f'<path class="dots {tone}" d="{dots}"/>'

    def _levels(self) -> Iterator[str]:
        # Labels take turns at the four corners, so that levels close together stay readable.
        for index, level in enumerate(sorted(self.levels, key=lambda level: level.value)):
            kinds = f"level corner{index % 4}{' limit' * level.limit}"
            label = f"<b>{escape(level.label)}</b>"
            yield f'<span class="{kinds}" style="top:{self._y(level.value):.2f}%">{label}</span>'

    def _tips(self) -> Iterator[str]:
        """A strip for each point of the longest line. Pointing at it shows the values there."""
        longest = max(self.lines, key=lambda line: len(line.values))
        stride = math.ceil(len(longest.values) / _MAX_TIPS)
        starts, ends = longest.starts[::stride].tolist(), longest.ends[::stride].tolist()
        strip_ends = [*starts[1:], self._x_range[1]]
        incidents = [area for area in self.areas if area.kind == "incident"]
        for start, end, strip_end in zip(starts, ends, strip_ends, strict=True):
            firing = (area for area in incidents if area.start <= strip_end and area.end >= start)
            tip = [
                self._span_text(start, end),
                *filter(None, (_value_text(line, start) for line in self.lines)),
                *dict.fromkeys(area.label for area in firing),
            ]
            text = escape("\n".join(tip))
            # In the right half a tooltip opens leftwards, so that it stays on the screen.
            late = ' class="late"' if self._x(start) > 50 else ""
            times = f' data-from="{iso(start)}" data-to="{iso(end)}"' if self.axis == "time" else ""
            style = self._span_style(start, strip_end)
            yield f'<i{late} style="{style}" data-tip="{text}"{times}></i>'

    def _span_text(self, start: float, end: float) -> str:
        if self.axis == "row":
            return f"rows {start + 1:,.0f} to {end:,.0f}"
        return " to ".join(dict.fromkeys(map(ticks.time_text, (start, end))))

    def _legend(self) -> str:
        keys = "".join(
            f'<span class="tone{index % _TONES}">{escape(line.name)}</span>'
            for index, line in enumerate(self.lines)
            if line.name
        )
        return keys and f"<figcaption>{keys}</figcaption>"


def _tip_figure(value: float) -> str:
    """A figure in a tooltip. A tiny one keeps two digits, since a whole chart may be of such.

    >>> [_tip_figure(value) for value in (0.5, 0.00004, 0, 0.9996)]
    ['0.500', '0.00004', '0.000', '>0.999']
    """
    return significant_text(value, 2) if 0 < abs(value) < 0.001 else figure_text(value)


def _runs(values: Floats) -> list[list[int]]:
    """The indexes of each unbroken run of defined values."""
    known = np.flatnonzero(np.isfinite(values))
    runs = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
    return [run.tolist() for run in runs if len(run)]


def _value_text(line: Line, start: float) -> str | None:
    """A line's value and interval at a place on the x axis, if it has either there."""
    index = int(line.starts.searchsorted(start, "right")) - 1
    if index < 0 or start > line.ends[index]:
        return None
    value = line.values[index]
    ends = [end[index] for end in line.interval or () if not math.isnan(end[index])]
    if math.isnan(value) and not ends:
        return None
    text = f"{line.name} {'withheld' if math.isnan(value) else _tip_figure(value)}".strip()
    return f"{text} ({' to '.join(map(_tip_figure, ends))})" if ends else text
