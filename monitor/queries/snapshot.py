"""The engine's state at one moment. It never changes, so any thread may read it at leisure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from monitor.config.schema import Config
from monitor.config.sections.models import ModelConfig
from monitor.core.caching import cached_property
from monitor.core.clock import Clock
from monitor.core.errors import InputError, listed, one_of, quoted
from monitor.counting.aggregators.cohorts import Cohorts
from monitor.counting.aggregators.history import HistorySnapshot
from monitor.counting.aggregators.windows import Contents
from monitor.counting.counts import cells
from monitor.counting.counts.activity import Activity
from monitor.counting.review.queue import QueueSnapshot
from monitor.events import values
from monitor.events.vocabulary import OVERALL
from monitor.metrics.corrections import delay_table, review_figures
from monitor.metrics.goals import Goals
from monitor.metrics.multilabel_stats import MultilabelStats
from monitor.metrics.window_stats import Classes, Doubt, WindowStats
from monitor.queries import figures as report
from monitor.queries.alert_status import AlertStatus
from monitor.queries.corrections import Corrections
from monitor.queries.warnings import doubts_of
from monitor.queries.warnings.scope import Scope

LIFETIME, HISTORY, EXAMPLES, COHORTS = "lifetime", "history", "examples", "cohorts"
_RETIRED_TO_LEARN_FROM = 2
T = TypeVar("T")


def window_key(name: str) -> str:
    """The name of a window's aggregator."""
    return f"window {name}"


def rule_key(name: str) -> str:
    """The name of a sequential rule's aggregator."""
    return f"rule {name}"


@dataclass(frozen=True)
class VersionSnapshot:
    """One version's counts. A retired version is read from the store when it is first needed."""

    load: Callable[[], Mapping[str, Any]]
    last_seen: float | None
    live: bool
    last_predicted: float | None = None
    backfilled: bool = False
    """Whether a backfill is under way, or no live event has come since one."""
    code: int | None = None

    @cached_property
    def aggregates(self) -> Mapping[str, Any]:
        """Each aggregator's snapshot, by its name."""
        return self.load()

    @property
    def lifetime(self) -> Contents:
        """Every prediction that the version has made."""
        return cast(Contents, self.aggregates[LIFETIME])

    def window(self, name: str) -> Contents:
        """What a window holds."""
        return cast(Contents, self.aggregates[window_key(name)])


def _other_cohorts(
    versions: Mapping[str, VersionSnapshot], version: str, activity: Activity, age: float
) -> list[Cohorts]:
    """The cohorts from which a young version can borrow the delays of its outcomes.

    They are those of the other live versions and of the last few to retire. A version that is old
    enough to have seen its longest delays borrows none.
    """
    if (
        age >= 2 * activity.longest_delay
    ):  # this also spares reading the retired ones from the store
        return []
    seen = sorted(versions, key=lambda name: -(versions[name].last_seen or 0))
    recent = seen[: sum(state.live for state in versions.values()) + _RETIRED_TO_LEARN_FROM]
    found = (versions[name].aggregates[COHORTS] for name in recent if name != version)
    return [cohorts for cohorts in found if cohorts.has_delays]


@dataclass(frozen=True)
class ModelSnapshot:
    """One model. A stream that names no version has the version ""."""

    name: str
    time: float
    config: ModelConfig
    classes: Classes
    undeclared: Mapping[str, int]
    """Classes that were counted under an earlier config, shown for versions that have them."""
    slices: Mapping[str, Mapping[str, int]]
    """The code of each value of each segment."""
    versions: Mapping[str, VersionSnapshot]
    started: Mapping[str, float]
    """When each aggregator that was changed or added in mid-stream began to count."""
    activity: Activity
    backfills: int = 0
    """How many batches of old events have come."""
    reviews: QueueSnapshot | None = None
    """The cases that are drawn for review, if the model draws any."""

    @cached_property
    def live_versions(self) -> list[str]:
        """The versions that have not retired. If there is none, "" stands in, with zero counts."""
        return [name for name, version in self.versions.items() if version.live] or [""]

    @property
    def current_versions(self) -> list[str]:
        """The live versions or, if all have retired, the retired ones."""
        seen = [name for name, version in self.versions.items() if version.last_seen is not None]
        return [name for name in seen if self.versions[name].live] or seen or [""]

    @cached_property
    def slice_codes(self) -> dict[tuple[str, str], int]:
        """The code of each slice, by its segment and value."""
        return {(s, v): code for s, values in self.slices.items() for v, code in values.items()}

    def empty_stats(self, version: str) -> WindowStats:
        """Stats with no counts, which give a version's classes, weights and general doubts."""
        sampling = self.corrections(version).sampling
        stats = self._plain(Contents(()), version, (OVERALL,))
        adjustments = (sampling,) if sampling else ()
        return replace(stats, adjustments=adjustments, doubts=self._doubts(version, None))

    def stats(self, version: str, window: str, slices: Sequence[int] = (OVERALL,)) -> WindowStats:
        """Slices of a window, ready for the catalog's formulas."""
        stats = self._window(version, window, tuple(slices))
        return stats.with_doubts(self._doubts(version, window), first=True)

    def lifetime(self, version: str) -> WindowStats:
        """All of a version's predictions."""
        return self._lifetime(version).with_doubts(self._doubts(version, None), first=True)

    def stats_of(
        self, contents: Contents, version: str, slices: Sequence[int] = (OVERALL,)
    ) -> WindowStats:
        """Any counts of a version's predictions, with the model's corrections and doubts."""
        stats = self.corrections(version).applied(self._plain(contents, version, slices))
        return stats.with_doubts(self._doubts(version, None), first=True)

    @cached_property
    def _known(self) -> dict[object, Any]:
        return {}

    def _once(self, key: object, work: Callable[[], T]) -> T:
        """The result of `work`, which is computed only once for each key."""
        if key not in self._known:
            self._known[key] = work()
        return cast(T, self._known[key])

    def _doubts(self, version: str, window: str | None) -> tuple[Doubt, ...]:
        """The doubts about a window or, if `window` is None, about all a version's predictions."""

        def check() -> tuple[Doubt, ...]:
            whole = self._window(version, window) if window else self._lifetime(version)
            return doubts_of(Scope(whole, self, version, window))

        return self._once(("doubts", version, window), check)

    def _lifetime(self, version: str, slices: tuple[int, ...] = (OVERALL,)) -> WindowStats:
        def correct() -> WindowStats:
            found = self.corrections(version)
            plain = (
                found.lifetime_stats
                if slices == (OVERALL,)
                else replace(found.lifetime_stats, slices=slices)
            )
            return found.applied(plain)

        return self._once(("lifetime", version), correct) if slices == (OVERALL,) else correct()

    def _window(self, version: str, name: str, slices: tuple[int, ...] = (OVERALL,)) -> WindowStats:
        state, spec = self.versions[version], self.config.windows[name]

        def correct() -> WindowStats:
            settled = partial(self._settled, version)
            stats = replace(
                self._plain(state.window(name), version, slices),
                lifetime=None if spec.holds_predictions else self._lifetime(version, slices),
                find_settled=partial(self._once, ("settled", version), settled),
            )
            found = self.corrections(version)
            warming = found.arrived is not None and self.warming(version, name)
            return found.applied(stats, spec.adjust_for_delay, warming and spec.holds_predictions)

        return self._once(("window", version, name), correct) if slices == (OVERALL,) else correct()

    def _settled(self, version: str) -> WindowStats:
        """The stats whose outcomes have had time to come: an offset window's, or the lifetime's."""
        for name, spec in self.config.windows.items():
            if spec.offset:
                plain = self._plain(self.versions[version].window(name), version, (OVERALL,))
                return self.corrections(version).applied(plain)
        return self._lifetime(version)

    def _plain(self, contents: Contents, version: str, slices: Sequence[int]) -> WindowStats:
        """Stats of some counts, with no corrections and no doubts."""
        config = self.config
        return (MultilabelStats if config.multilabel else WindowStats)(
            contents,
            self._classes_of(self.versions[version]),
            slices,
            config.beta,
            summed="weight" if config.is_weighted else "count",
            has_amount=config.amount is not None,
            unanswered_are_errors=config.unanswered == "wrong" and not config.multilabel,
        )

    def corrections(self, version: str) -> Corrections:
        """The corrections for a version's missing outcomes, as learned from its counts."""

        def gather() -> Corrections:
            state, segments = self.versions[version], self.slices.values()
            return Corrections(
                self._plain(state.lifetime, version, (OVERALL,)),
                state.aggregates[COHORTS],
                self.config,
                self.time,
                [list(codes.values()) for codes in segments],
                partial(_other_cohorts, self.versions, version, self.activity),
            )

        return self._once(("corrections", version), gather)

    def delays(self, version: str | None = None) -> dict[str, Any]:
        """What share of each class's outcomes has arrived after how long."""
        found = self.corrections(version := self.choose_version(version))
        table = self._once(
            ("delays", version), partial(delay_table.figures, found.timing, found.lifetime_stats)
        )
        return {"model": self.name, "version": version} | table

    def review(self, version: str, window: str) -> dict[str, Any]:
        """The model's queue and what its budget buys, and how its guide did in a window."""
        result = {"guide": review_figures.guide_agreement(self.stats(version, window))}
        if not self.reviews:
            return result
        per_day = self.config.reviews_per_day
        return result | review_figures.of_queue(self.reviews, per_day, self.lifetime(version))

    def _classes_of(self, version: VersionSnapshot) -> Classes:
        if not self.undeclared:
            return self.classes
        used = self.class_codes(version)
        extra = {name: code for name, code in self.undeclared.items() if code in used}
        names, codes = (*self.classes.names, *extra), (*self.classes.codes, *extra.values())
        return replace(self.classes, names=names, codes=codes)

    def class_codes(self, version: VersionSnapshot) -> set[int]:
        """The codes that a version has counted, as a prediction or as an outcome."""
        plane = cells.LABELS if self.config.multilabel else cells.PREDICTIONS
        found = version.lifetime.counts.plane(plane, OVERALL, OVERALL)
        return set(np.union1d(found.actual, found.column).tolist())

    def warming(self, version: str, window: str) -> bool:
        """Whether a window began in mid-stream and does not yet cover its whole span."""
        if (started := self.started.get(window_key(window))) is None:
            return False
        spec = self.config.windows[window]
        if spec.duration is not None:
            return self.time < started + spec.duration + spec.offset
        contents = self.versions[version].window(window)
        return bool(self._plain(contents, version, (OVERALL,)).pairs[0] < (spec.last or 1))

    def history(self, version: str) -> HistorySnapshot:
        """A version's history."""
        if not self.config.history:
            raise InputError(f"model {quoted(self.name)} keeps no history: remove `history: false`")
        return cast(HistorySnapshot, self.versions[version].aggregates[HISTORY])

    def choose_version(self, version: object) -> str:
        """The version that a reader means. Versions are never pooled, so of several, name one."""
        if version is not None:
            return one_of(str(version), self.versions, "version")
        choices = self.current_versions
        if len(choices) > 1 and "" not in choices:
            raise InputError(f"the model has several versions: name one of {listed(choices)}")
        return min(choices)

    def choose_slice(self, segment: str | None, value: object) -> int:
        """The code of the slice that a reader names, or `OVERALL` if none is named."""
        if segment is None and value is None:
            return OVERALL
        name = values.category(value, "value")
        if segment is None or name is None:
            raise InputError("give both a segment and its value, or neither")
        codes = self.slices[one_of(segment, self.slices, "segment")]
        return codes[one_of(name, codes, f"{segment} value")]

    def report(
        self,
        window: str | None = None,
        version: str | None = None,
        segment: str | None = None,
        value: object = None,
        goals: Goals | None = None,
    ) -> dict[str, Any]:
        """The report on one slice of one window."""
        window = one_of(window, self.config.windows, "window")
        version = self.choose_version(version)
        stats = self.stats(version, window, (self.choose_slice(segment, value),))
        result: dict[str, Any] = {"model": self.name, "version": version, "window": window}
        if segment is not None:
            result |= {"segment": segment, "value": values.category(value, "value")}
        contents = self.versions[version].window(window)
        if contents.start is not None and contents.end is not None:
            result |= {"start": values.iso(contents.start), "end": values.iso(contents.end)}
        result["warming"] = self.warming(version, window)
        if segment is None and self.corrections(version).arrived:
            result["delays"] = self.delays(version)
        if segment is None and self.config.review:
            result["review"] = self.review(version, window)
        figures = report.figures(stats, goals, Scope(stats, self, version, window))
        return result | figures | {"activity": self.activity.to_dict()}

    def summary(self) -> dict[str, Any]:
        """The model's classes, versions, windows, segments and activity, as JSON."""
        return {
            "name": self.name,
            "classes": list(self.classes.names),
            "positive": self.classes.positive,
            "versions": self.live_versions,
            "retired_versions": [
                name for name, v in self.versions.items() if v.last_seen is not None and not v.live
            ],
            "windows": list(self.config.windows),
            "segments": {segment: list(codes) for segment, codes in self.slices.items()},
            "activity": self.activity.to_dict(),
        }


@dataclass(frozen=True)
class Snapshot:
    """Every model and alert at one moment."""

    time: float
    config: Config
    models: Mapping[str, ModelSnapshot]
    unrouted: Mapping[str, int]
    """Rows rejected before their model was known, by reason."""
    alerts: Sequence[AlertStatus]
    clock: Clock

    def model(self, name: str | None = None) -> ModelSnapshot:
        """A model by name, or the only one."""
        return self.models[one_of(name, self.models, "model")]
