"""Whether a model's figure has fallen against its longer past. This needs no alert rule.

A version's pairs are split into earlier and recent ones in several ways: at some ages in its
history, at the edge of a window, and against the version before it. A split shows a fall if the
recent figure is lower by a margin that matters, beyond chance, and beyond its usual ups and downs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts.tiers import DAY, HOUR, MINUTE, WIDTHS
from monitor.events.values import iso
from monitor.events.vocabulary import OVERALL
from monitor.metrics.intervals import Z
from monitor.metrics.window_stats import WindowStats
from monitor.queries.analysis import wording
from monitor.queries.analysis.measure import Measure
from monitor.queries.analysis.usual import usual_range
from monitor.queries.ranges import Range
from monitor.queries.reports import past_windows
from monitor.queries.snapshot import ModelSnapshot

# History is split at each of these ages, in seconds, and read back as far as `_PAST`.
_AGES = (30 * DAY, 14 * DAY, 7 * DAY, 3 * DAY, DAY, 8 * HOUR, 3 * HOUR, HOUR, 1200, 420, 120, 0)
_PAST = 90 * DAY
# A fall matters from this size on, or from the smaller size if it also doubles the errors.
_LARGE, _SMALL = 0.05, 0.02
# The log-likelihood ratio that a fall needs. Chance gives one split this much about 1 time in
# 100,000, which has to cover the many splits of each of a few hundred models.
_EVIDENCE = 9.0
# A figure is under its usual range 1 time in 40, which in a fleet is all the time. So a fall must
# go further under it, by this share of the range's width.
_BEYOND_USUAL = 0.35
# A fall of this size is shown however much the figure usually moves.
_NEVER_USUAL = 1 / 3


@dataclass(frozen=True)
class Fall:
    """A figure that has fallen. `view` is the query that opens the live page on the fall."""

    before: float
    after: float
    text: str
    view: dict[str, str]


class _Row(NamedTuple):
    """One row of a measure's `Figures`."""

    rate: float
    trials: float
    cases: float
    size: float


class _Level(NamedTuple):
    """A figure, with its effective sample size and its number of real cases."""

    rate: float
    trials: float
    cases: int


class _Split(NamedTuple):
    """A figure before and after some point. `age` is how long ago that was, if it is known."""

    before: _Level
    after: _Level
    words: str
    """Says what the recent pairs are, as in "in the window recent"."""
    view: dict[str, str]
    age: float | None = None

    @property
    def evidence(self) -> float:
        """The log-likelihood ratio of two different rates against one common rate."""
        from scipy.special import rel_entr  # at the top, it would slow the service's start

        rates, trials, _ = np.array([self.before, self.after]).T
        common = np.clip(np.average(rates, weights=trials), 1e-12, 1 - 1e-12)
        return float(trials @ (rel_entr(rates, common) + rel_entr(1 - rates, 1 - common)))

    @property
    def is_fall(self) -> bool:
        """Whether the figure is lower by a margin that matters, and beyond chance."""
        margin = min(_LARGE, max(_SMALL, 1 - self.before.rate))
        return self.before.rate - self.after.rate >= margin and self.evidence >= _EVIDENCE

    def is_undone_by(self, later: "_Split") -> bool:
        """Whether a more recent stretch is surely over half of the way back up."""
        rate, trials, _ = later.after
        halfway = (self.before.rate + self.after.rate) / 2
        error = (halfway * (1 - halfway) / trials) ** 0.5
        return bool(trials < self.after.trials and rate > halfway + Z * error)


def falls_of(model: ModelSnapshot, version: str, measures: Sequence[Measure]) -> Iterator[Fall]:
    """The clearest fall, if there is one, of each of these figures of a version."""
    if not measures:
        return
    history = _history(model, version) if model.config.history else None
    windows, versions = list(_windows(model, version)), list(_earlier_version(model, version))
    for measure in measures:
        by_age = list(_by_age(model, measure, *history)) if history else []
        # History places pairs by their prediction's time, and knows the usual ups and downs. So a
        # window is used only if no stretch of history has about as many cases.
        by_window = [
            split
            for split in _splits(measure, windows)
            if not any(0.5 <= other.after.cases / split.after.cases <= 2 for other in by_age)
        ]
        splits = [*by_age, *by_window, *_splits(measure, versions)]
        candidates = sorted((s for s in splits if s.is_fall), key=lambda s: -s.evidence)
        for split in candidates:
            undone = any(map(split.is_undone_by, splits))
            if not undone and not _is_usual(model, version, measure, split):
                yield _fall(version, measure, split)
                break


def _history(model: ModelSnapshot, version: str) -> tuple[list[int], WindowStats] | None:
    """The times at which history is split, and stats with a row from each to the next."""
    span = Range(model, version)

    def edge(age: int) -> int:
        # An old edge is rounded to a wide bucket, so that few buckets have to be read.
        width = max((width for width in WIDTHS if 3 * width <= age), default=MINUTE)
        return span.history.tiers.floor(model.time - age, width)

    edges = sorted({*map(edge, (_PAST, *_AGES)), span.end})
    return (edges, span.stats(edges, OVERALL, scores=False)) if len(edges) > 2 else None


def _by_age(
    model: ModelSnapshot, measure: Measure, edges: Sequence[int], stats: WindowStats
) -> Iterator[_Split]:
    """The splits of history, latest first. So of two with the same pairs, the closer one wins."""
    rows = _rows(measure, stats)
    for row in range(len(edges) - 2, 0, -1):
        before, after = _pooled(rows[:row]), _pooled(rows[row:])
        if before and after:
            age = max(MINUTE, model.time - edges[row])
            # The page's charts show the recent stretch, and a few times as long before it.
            view = {"from": iso(edges[row] - 3 * age // MINUTE * MINUTE)}
            yield _Split(before, after, f"in the last {rough_duration(age)}", view, age)


_Sides = tuple[WindowStats, WindowStats, str, dict[str, str]]
"""The earlier and the recent stats of a split, with its `words` and its `view`."""


def _splits(measure: Measure, sides: Sequence[_Sides]) -> Iterator[_Split]:
    for earlier, recent, words, view in sides:
        before, after = _pooled(_rows(measure, earlier)), _pooled(_rows(measure, recent))
        if before and after and after.cases:
            yield _Split(before, after, words, view)


def _windows(model: ModelSnapshot, version: str) -> Iterator[_Sides]:
    """Each window against the rest of the lifetime, except those that history stands in for."""
    lifetime = model.versions[version].lifetime
    for name, spec in model.config.windows.items():
        if spec.last or (spec.duration and not model.config.history):
            recent = model.stats(version, name)
            if recent.pairs[0] < model.lifetime(version).pairs[0]:
                rest = model.stats_of(Contents((lifetime.counts, -recent.source.counts)), version)
                yield rest, recent, f"in the window {wording.plain(name)}", {"window": name}


def _earlier_version(model: ModelSnapshot, version: str) -> Iterator[_Sides]:
    """A version against the one that appeared before it, if that one was seen in the last month."""
    names = [name for name, state in model.versions.items() if state.last_seen is not None]
    for name in names[: names.index(version)][-1:] if version in names else ():
        if (model.versions[name].last_seen or 0) > model.time - _AGES[0]:
            words = f"against version {wording.plain(name or '(none)')}"
            yield model.lifetime(name), model.lifetime(version), words, {"from": ""}


def _rows(measure: Measure, stats: WindowStats) -> list[_Row]:
    figures = measure.of(stats)
    columns = figures.rate, figures.trials, figures.cases, figures.size
    return [_Row(*row) for row in np.transpose(columns).tolist()]


def _pooled(rows: Sequence[_Row]) -> _Level | None:
    """The figure over some rows together, or None if it is undefined or withheld in them all."""
    known = [row for row in rows if row.trials > 0 and row.size > 0]
    if not known:
        return None
    size = sum(row.size for row in known)
    rate = min(1.0, sum(row.rate * row.size for row in known) / size)
    trials = size**2 / sum(row.size**2 / row.trials for row in known)
    return _Level(rate, trials, int(sum(row.cases for row in known)))


def _is_usual(model: ModelSnapshot, version: str, measure: Measure, split: _Split) -> bool:
    """Whether the figure's ups and downs before the split make a fall of this size unremarkable.

    They are measured on stretches as long as the recent one or, if too few fit, on shorter ones.
    """
    if split.age is None or split.before.rate - split.after.rate >= _NEVER_USUAL:
        return False
    for length in (split.age, *(age for age in _AGES if split.age / 30 <= age < split.age)):
        if past := past_windows(Range(model, version), model.time - split.age, length, OVERALL):
            figures = measure.of(past)
            if usual := usual_range(figures.value, measure.metric, figures.cases):
                low, high = usual
                return split.after.rate >= low - _BEYOND_USUAL * (high - low)
    return False


def _fall(version: str, measure: Measure, split: _Split) -> Fall:
    before, after = wording.figures(split.before.rate, split.after.rate)
    subject = wording.subject(measure.metric.key, measure.class_name)
    subject += f" in version {wording.plain(version)}" if version else ""
    text = f"{subject} fell from {before} to {after} {split.words}, on {split.after.cases:,} cases."
    view = {"version": version, "metric": measure.metric.key, **split.view}
    return Fall(split.before.rate, split.after.rate, text, view)


def rough_duration(seconds: float) -> str:
    """A length of time in the largest unit that it has two of, to follow "the last" or "for".

    >>> [rough_duration(seconds) for seconds in (70, 5400, 90_000, 700_000)]
    ['minute', '90 minutes', '25 hours', '8 days']
    """
    for size, unit in ((DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return "minute"
