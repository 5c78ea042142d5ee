"""One model: its events, through the join, into its aggregators."""

import logging
from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from monitor.alerts.detectors.backfill import QUIET
from monitor.config.schema import Config
from monitor.config.sections.models import ModelConfig
from monitor.core.clock import Clock
from monitor.core.errors import ConfigError, quoted
from monitor.core.storage import keys
from monitor.core.storage.codec import decode, encode
from monitor.core.storage.store import Store
from monitor.counting.counts.activity import DELAY_BOUNDS, Activity
from monitor.counting.counts.changes import EFFECTIVE_TIME, UNTIMED, Changes
from monitor.counting.counts.forgotten import Forgotten
from monitor.counting.join.joined import Joined
from monitor.counting.join.joiner import Joiner, assumption_of
from monitor.counting.join.other_versions import OtherVersions
from monitor.counting.review.queue import ReviewQueue
from monitor.counting.review.weights import as_given
from monitor.engine import aggregators
from monitor.engine.encode import encode_batch
from monitor.engine.joining import join
from monitor.engine.places import Places
from monitor.engine.records import ModelRecord
from monitor.engine.versions import Versions
from monitor.events.batch import Batch
from monitor.events.fields.classes import default_positive, in_order
from monitor.events.values import RowError
from monitor.events.vocabulary import FIRST_CLASS, LABEL_SET, Vocabulary
from monitor.metrics.window_stats import Classes
from monitor.queries.snapshot import ModelSnapshot, VersionSnapshot

LOCAL = 0
"""The source of the events that this process reads itself, in `ModelRecord.next_sequences`."""
_Names = tuple[list[str | None], list[str | None], list[tuple[str, str] | None]]
# A retired version stays in memory for this long after its last change, so that it is not read back
# from the store for each of its ids that expires.
_MAX_IDLE = 60.0
# At the limit, a version that has not predicted for this long gives up its place.
_YIELDS_AFTER = 3600.0


class Model:
    """One model's state, loaded from a store. Call `configure` before anything else."""

    def __init__(
        self, name: str, store: Store, clock: Clock, joiner_type: type[Joiner] = Joiner
    ) -> None:
        self.name, self._store, self._clock = name, store, clock
        self._joiner_type = joiner_type
        stored = store.metadata(keys.MODEL + name.encode())
        self.record = (
            decode(stored, ModelRecord) if stored else ModelRecord(Activity(), clock.steady)
        )
        self.record.last_predicted = self.record.last_seen | self.record.last_predicted
        stored = store.metadata(keys.VOCABULARY + name.encode())
        names = decode(stored, _Names) if stored else ()
        self.vocabulary = Vocabulary(*names)
        self._saved_names = self.vocabulary.revision
        stored = store.metadata(keys.PLACES + name.encode())
        self._places, self._traffic_changed = decode(stored, Places) if stored else Places(), False
        self.versions = Versions(name, self.record, store)
        self._reviews: ReviewQueue | None = None
        self.observe: Callable[[Changes], Changes] = lambda changes: changes
        """Sees every change that the join makes, and returns those that are to count."""

    def check(self, config: ModelConfig) -> None:
        """Refuse a config under which stored counts or scores would be misread."""
        sets = LABEL_SET in self.vocabulary.classes
        if sets != config.multilabel and (sets or any(self.record.activity.events.values())):
            raise ConfigError(
                f"model {quoted(self.name)} has stored counts, so `multilabel` cannot change: "
                "put it back, or rename the model to start afresh"
            )
        if (scored := self.record.scored_class) and config.positive_class not in (None, scored):
            raise ConfigError(
                f"model {quoted(self.name)} has stored scores for the class {quoted(scored)}, "
                "so `positive` cannot change: put it back, or rename the model to start afresh"
            )

    def configure(self, config: Config) -> None:
        """Take a new config."""
        self.config, self.limits = config.models[self.name], config.limits
        self._full_at: tuple[float, int, int] | None = None
        self._has_warned = False
        self._retire_after = self.config.retire_after or config.retire_after
        for name in self.config.classes or ():
            self.vocabulary.class_code(name, declared=True)
        if self.config.positive_class:
            self.vocabulary.class_code(self.config.positive_class)
        assumed = self.config.assumption
        assumption = assumption_of(self.vocabulary, *assumed) if assumed else None
        self.joiner = self._joiner_type(
            self._store,
            self.name,
            self.config.outcomes.horizon,
            assumption,
            self.config.keeps_ids,
            OtherVersions(self.vocabulary, self.config.positive_class)
            if self.config.outcomes.sampled_by
            else None,
            self.config.outcomes.ranks,
        )
        if not self.config.reviews_per_day:  # the queue holds ids, so it goes at once
            self._reviews = None
            ReviewQueue.erase(self._store, self.name)
        elif not self._reviews:
            self._reviews = ReviewQueue(self._store, self.name, self.record.next_sequences)
        self.versions.configure(
            aggregators.specs(config, self.name, self.vocabulary), self._clock.now
        )
        self._changed = True

    def save(self) -> bool:
        """Write what has changed to the store, and say whether that includes the record."""
        self.versions.save()
        if self._reviews:
            self._reviews.save()
        names, key = self.vocabulary, self.name.encode()
        if names.revision != self._saved_names:
            self._saved_names = names.revision
            lists = [table.in_order() for table in names.tables]
            self._store.set_metadata({keys.VOCABULARY + key: encode(lists)})
        if self._traffic_changed:
            self._traffic_changed = False
            self._store.set_metadata({keys.PLACES + key: encode(self._places)})
        changed, self._changed = self._changed, False
        if changed:
            self._store.set_metadata({keys.MODEL + key: encode(self.record)})
        return changed

    def apply(self, batch: Batch, backfill: bool = False) -> Changes | None:
        """Encode, join and count a batch, and return the changes that its rows made.

        Rows that are past a limit are added to the batch's errors.
        """
        first = self.number(len(batch))
        admit, known = self.admit_version, set(self.record.last_seen) if backfill else ()
        rows = encode_batch(
            batch, self.vocabulary, self.limits, admit, self.config.scores, first, self.note_traffic
        )
        joined = join(batch, rows, self.joiner, self._clock)
        if backfill:
            self._count_old(joined, known)
            self._learn_rhythms(batch)
            return joined.changes
        versions, changes = self.count(joined), joined.changes
        if joined.of_rows is not None:  # an id that merely falls due keeps no version live
            versions, changes = np.unique(joined.of_rows.version).tolist(), joined.of_rows
        for version in versions:
            self.note_activity(version)
        return changes

    def log_once(self, warnings: list[str]) -> None:
        """Log warnings about the events that a sender may never read in its receipts."""
        if not self._has_warned:
            self._has_warned = True
            for warning in warnings:
                logging.getLogger("evalmon").warning("model %s: %s", quoted(self.name), warning)

    def note_traffic(self, segment: str, counts: Mapping[str, int]) -> None:
        """Note a segment's predictions by value, so that the busiest values are counted apart."""
        limit, now = self.limits.segment_values, self._clock.confirmed
        if merged := self._places.update(self.vocabulary, segment, counts, limit, now):
            self.versions.forget(Forgotten(into=merged))
        self._traffic_changed = True

    def number(self, rows: int) -> int:
        """Give some rows their sequence numbers, in steps of two. Returns the first."""
        first = self.record.next_sequences.get(LOCAL, 0)
        self.record.next_sequences[LOCAL] = first + 2 * rows
        return first

    def _count_old(self, joined: Joined, known: Container[int]) -> None:
        """Count a backfill's changes. `known` has the versions that were seen before it."""
        record, changes = self.record, joined.changes
        record.backfills, record.backfilled_at = record.backfills + 1, self._clock.now
        for version, of_version in changes.grouped(changes.version) if changes else ():
            record.last_seen[version] = self._clock.latest
            if not record.backfilled.setdefault(version, version in known):
                # So that the versions of a long past give up their places to later ones.
                record.last_predicted[version] = min(
                    float(of_version.time.max()), self._clock.latest
                )
        self.count(joined, backfill=True)

    def _learn_rhythms(self, backfill: Batch) -> None:
        """Note when past events came. A row with both does not say when its outcome did."""
        activity, good, time = self.record.activity, backfill.row_errors.good, backfill.time
        predicts = backfill.predicted.present
        timed = backfill.values.get(EFFECTIVE_TIME, time) != UNTIMED
        outcomes = good & timed & backfill.actual.present & ~predicts
        activity.prediction_rhythm = activity.prediction_rhythm.with_backfill(time[good & predicts])
        activity.outcome_rhythm = activity.outcome_rhythm.with_backfill(time[outcomes])

    def note_activity(self, version: int) -> None:
        """Put off a version's retirement."""
        self.record.last_seen[version] = self._clock.latest
        self.record.backfilled.pop(version, None)

    def count(self, joined: Joined, backfill: bool = False) -> list[int]:
        """Give the join's changes to the aggregators. Returns the versions that they concern."""
        activity = self.record.activity
        add_to(activity.events, events := joined.events)
        add_to(activity.rejected, joined.rejected)
        add_to(activity.join, joined.totals)
        activity.note_arrivals(self._clock.latest, events, joined.totals, joined.held)
        if not backfill and (events.get("pair") or events.get("prediction")):
            activity.last_prediction = self._clock.now
            activity.prediction_rhythm = activity.prediction_rhythm.with_arrival(self._clock.now)
        if not backfill and (events.get("pair") or events.get("outcome")):
            activity.last_outcome = self._clock.now
            activity.outcome_rhythm = activity.outcome_rhythm.with_arrival(self._clock.now)
        if len(joined.delays):
            seconds = np.maximum(joined.delays, 0)
            found = np.bincount(np.searchsorted(DELAY_BOUNDS, seconds), None, len(activity.delays))
            activity.delays = (found + activity.delays).tolist()
            activity.delay_seconds += float(seconds.sum())
        return self._aggregate(joined.changes and self._weighted(joined.changes), backfill)

    def _weighted(self, changes: Changes) -> Changes:
        """The changes with the weights of the model's draw for review, if it has one."""
        classes, config = self.vocabulary.classes, self.config
        if self._reviews:
            positive = classes.get(self._positive(self._class_names()) or "")
            now, per_day = self._clock.confirmed, config.reviews_per_day
            return self._reviews.apply(changes, now, per_day, classes, positive)
        return as_given(changes, classes) if config.review else changes

    def _aggregate(self, changes: Changes | None, backfill: bool = False) -> list[int]:
        versions = []
        if changes and (changes := self.observe(self.remembered(changes))):
            if self.record.scored_class is None and changes.bin.any():
                self.record.scored_class = self.config.positive_class
            for version, of_version in changes.grouped(changes.version):
                self.versions.apply(version, of_version, backfill)
                versions.append(version)
        self._changed = True
        return versions

    def remembered(self, changes: Changes) -> Changes:
        """Some changes, without what has been forgotten since their ids arrived."""
        classes, versions, slices = (table.forgotten for table in self.vocabulary.tables)
        if versions:
            changes = changes.take(~np.isin(changes.version, list(versions)))
        gone = Forgotten(classes, slices, self._places.merged)
        return gone.changes(changes) if classes or slices else changes

    def retire(self, version: int) -> None:
        """End a version's life, until it predicts again."""
        self.record.retired.add(version)
        self._changed = True

    def forget(
        self, versions: Sequence[str], classes: Sequence[str], slices: Sequence[tuple[str, str]]
    ) -> None:
        """Delete names with their counts. Call `configure` next."""
        names, record = self.vocabulary, self.record
        for code in (names.versions[name] for name in versions):
            self.versions.delete(code)
            record.retired.discard(code)
            for by_version in (record.last_seen, record.last_predicted, record.backfilled):
                by_version.pop(code, None)
        if classes or slices:
            codes = {names.classes[n] for n in classes}, {names.slices[n] for n in slices}
            self.versions.forget(Forgotten(*codes))
        if self._reviews:
            gone = [names.versions[n] for n in versions], [names.classes[n] for n in classes]
            self._reviews.forget(*gone)
        names.forget(classes, versions, slices)

    def erase(self) -> None:
        """Delete all that is stored but the times of the last events. Then load the model again."""
        self.joiner.clear()
        ReviewQueue.erase(self._store, self.name)
        for code in self.record.last_seen:
            self.versions.delete(code)
        old, key = self.record.activity, self.name.encode()
        kept = Activity(last_prediction=old.last_prediction, last_outcome=old.last_outcome)
        kept.prediction_rhythm, kept.outcome_rhythm = old.prediction_rhythm, old.outcome_rhythm
        record = encode(ModelRecord(kept, self.record.clock))
        gone = dict.fromkeys((keys.VOCABULARY + key, keys.PLACES + key))
        self._store.set_metadata({keys.MODEL + key: record, **gone})

    def admit_version(self, name: str) -> int:
        """The code of a version that is predicting now, or a `RowError` if there are too many."""
        record, clock = self.record, self._clock
        if not self.is_live(self.vocabulary.versions.get(name)) and not self._make_room():
            limit = f"the limit of {self.limits.versions} live versions (limits.versions)"
            raise RowError("too_many_versions", f"version {quoted(name)} is past {limit}")
        code = self.vocabulary.version_code(name)
        record.retired.discard(code)
        record.last_seen[code] = record.last_predicted[code] = clock.latest
        return code

    def _make_room(self) -> bool:
        """Whether one more version can be live, once those that have long been idle give way."""
        record, now = self.record, self._clock.confirmed
        # A batch may have a million new names, and they all get the same answer.
        if (state := (now, len(record.last_seen), len(record.retired))) == self._full_at:
            return False
        live = sorted(filter(self.is_live, record.last_seen), key=record.last_predicted.__getitem__)
        excess = live[: max(0, len(live) + 1 - self.limits.versions)]
        if excess and now - record.last_predicted[excess[-1]] < _YIELDS_AFTER:
            self._full_at = state
            return False
        record.retired.update(excess)
        return True

    def is_live(self, version: int | None) -> bool:
        """Whether a version is scraped, is judged by rules and has a place under the limit."""
        if version is None or version in self.record.retired:
            return False
        seen = self.record.last_seen.get(version)
        return seen is not None and self._clock.confirmed - seen <= self._retire_after

    def advance(self, max_ids: int) -> None:
        """Follow the clock, and settle up to `max_ids` ids that are due.

        The ids come first, so that a bucket that matures now includes its assumed outcomes.
        """
        if max_ids and self.joiner.next_due() <= self._clock.confirmed:
            sequences = self.record.next_sequences
            due, sequences[LOCAL] = self.joiner.sweep(self._clock, sequences.get(LOCAL, 0), max_ids)
            self.count(due)
        if self._reviews:
            terms = self.config.outcomes.horizon, self.config.reviews_per_day
            if moves := self._reviews.advance(
                self._clock.confirmed, *terms, self.vocabulary.classes
            ):
                self._aggregate(moves)
        idle = min(self._retire_after, _MAX_IDLE)
        self._changed |= self.versions.advance(self._clock, self.is_live, idle)

    def rewind(self) -> None:
        """After the clock has gone back, bring back the times that are now ahead of it."""
        record, activity, now = self.record, self.record.activity, self._clock.now
        for times in (record.last_seen, record.last_predicted):
            times |= {code: min(time, self._clock.latest) for code, time in times.items()}
        activity.last_prediction = activity.last_prediction and min(activity.last_prediction, now)
        activity.last_outcome = activity.last_outcome and min(activity.last_outcome, now)
        self._changed = True

    def _class_names(self) -> tuple[str, ...]:
        """The classes, in the order that they are shown."""
        learned = [name for name in self.vocabulary.classes if name != LABEL_SET]
        return tuple(self.config.classes or in_order(learned))

    def _positive(self, names: Sequence[str]) -> str | None:
        named = self.vocabulary.class_name(self.config.positive_class or "")
        return named or default_positive(names)

    def snapshot(self) -> ModelSnapshot:
        """A view of the model as it is now, which later events do not change."""
        codes = dict(self.vocabulary.classes)
        label_set = (
            codes.pop(LABEL_SET, FIRST_CLASS + self.vocabulary.classes.issued)
            * self.config.multilabel
        )
        names = self._class_names()
        positive = None if label_set else self._positive(names)
        slices: dict[str, dict[str, int]] = {segment: {} for segment in self.config.segments}
        for (segment, value), code in self.vocabulary.slices.items():
            slices.get(segment, {})[value] = code
        versions: dict[str, int | None] = {"": None, **self.vocabulary.versions}
        seen = self.record.last_seen
        backfilling = abs(self._clock.now - self.record.backfilled_at) < QUIET
        return ModelSnapshot(
            name=self.name,
            time=self._clock.now,
            config=self.config,
            classes=Classes(names, tuple(codes[name] for name in names), positive, label_set),
            undeclared={name: codes[name] for name in sorted(codes.keys() - set(names))},
            slices=slices,
            versions={
                name: VersionSnapshot(
                    self.versions.snapshot(code),
                    last_seen=None if code is None else seen.get(code),
                    live=self.is_live(code),
                    last_predicted=None if code is None else self.record.last_predicted.get(code),
                    backfilled=backfilling or code in self.record.backfilled,
                    code=code,
                )
                for name, code in versions.items()
            },
            started={
                n: a.started for n, a in self.record.aggregators.items() if a.started is not None
            },
            activity=self.record.activity.copy(),
            backfills=self.record.backfills,
            reviews=self._reviews.snapshot(self._clock.now, self.config.reviews_per_day)
            if self._reviews
            else None,
        )


def add_to(totals: dict[str, int], more: Mapping[str, int]) -> None:
    """Add counts by name."""
    for name, amount in more.items():
        totals[name] = totals.get(name, 0) + int(amount)
