import random
import tempfile
from collections import Counter
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from monitor.config.load import validate
from monitor.counting.counts.bins import EDGES
from monitor.counting.counts.cells import PREDICTIONS
from monitor.counting.counts.changes import UNANSWERED
from monitor.counting.counts.other_versions import GROUPS
from monitor.engine.durable import DurableEngine
from monitor.events.table import Records
from monitor.metrics.window_stats import WindowStats
from tests.support import bruteforce
from tests.support.basics import Clock
from tests.support.monitors import config, figures, monitor_of, scrape

CLASSES, VERSIONS, HORIZON = [0, 1, 2], ["a", "b"], 100
WINDOWS = {
    "last": {"last": 4},
    "time": {"duration": 30, "resolution": 10},
    "arrivals": {"duration": 35, "resolution": 10, "by": "outcome_time"},
    "settled": {"duration": 20, "resolution": 5, "offset": 25},
    "total": {"lifetime": True},
}
IDS, CLASS = st.integers(0, 7), st.sampled_from(CLASSES)
PREDICTION = {"prediction": CLASS, "version": st.sampled_from(VERSIONS)}
EXTRAS = {"age": st.integers(0, 60), "s": st.sampled_from("xy"), "score": st.floats(0, 1)}
REVIEWERS, PRECEDENCE = ["ann", "bob", "cy", "expert", "judge"], ["expert", "*", "judge"]
OPINION = {"age": EXTRAS["age"], "reviewer": st.sampled_from(REVIEWERS)}
RECORDS = st.lists(
    st.fixed_dictionaries({"id": IDS, **PREDICTION}, optional=EXTRAS)
    | st.fixed_dictionaries({"id": IDS, "actual": CLASS}, optional=OPINION)
    | st.fixed_dictionaries(PREDICTION, optional={"id": IDS, "actual": CLASS, **EXTRAS, **OPINION}),
    min_size=1,
    max_size=12,
)


def stamped(records, now):
    return [r | {"timestamp": int(now) - r["age"]} if "age" in r else r for r in records]


def class_by_code(classes):
    return dict(zip(classes.codes, CLASSES, strict=True))


def by_other_version(model, version, window):
    counts, names = model.versions[version].window(window).counts, class_by_code(model.classes)
    found = Counter()
    for plane in (PREDICTIONS, UNANSWERED):
        cells = counts.plane(plane, GROUPS[0][0], GROUPS[-1][-1])
        for code, actual, predicted, total in zip(
            cells.slice, cells.actual, cells.column, cells.count, strict=True
        ):
            found[code - GROUPS[0][0], names.get(actual), names.get(predicted)] += total
    return found


class EngineMachine(RuleBasedStateMachine):
    """Reordering, duplicates, corrections, clock jumps, reloads, restarts and lost writes."""

    @initialize(assume_after=st.sampled_from([None, None, 40]), sampled=st.booleans())
    def start(self, assume_after, sampled):
        self.sampled = sampled
        self.folder = tempfile.TemporaryDirectory()
        self.now, self.windows, self.born = 1_800_000_000, dict(WINDOWS), {}
        self.oracle = bruteforce.BruteForce(HORIZON, assume_after, PRECEDENCE)
        if assume_after:
            del self.windows["last"]  # assumptions that fall due together have no set order
        self.state = DurableEngine(Path(self.folder.name), self.config(), self.now)

    def config(self):
        outcomes = {"horizon": HORIZON, "sampled_by": "prediction" if self.sampled else None}
        outcomes["precedence"] = PRECEDENCE
        if self.oracle.assume_after:
            outcomes["assume"] = {"class": 0, "after": self.oracle.assume_after}
            outcomes["assume"]["when_predicted"] = self.oracle.when_predicted
        model = {"classes": CLASSES, "positive": 1, "segments": ["s"], "outcomes": outcomes}
        return validate(config(windows=self.windows, **model))

    @rule(records=RECORDS)
    def send(self, records):
        records = stamped(records, self.now)
        assert self.state.engine.apply(Records(records), self.now).clean
        self.state.commit()
        for record in records:
            self.oracle.add(record, self.now)

    @rule(records=RECORDS)
    def fail_to_commit(self, records):
        self.state.engine.apply(Records(records), self.now)
        self.state.undo(RuntimeError())

    @rule(seconds=st.sampled_from([1, 4, 10, 25, 60, 1000]))
    def wait(self, seconds):
        self.now += seconds

    @rule()
    def restart(self):
        self.state.close()
        self.state = DurableEngine(Path(self.folder.name), self.config(), self.now)

    @precondition(lambda self: not self.oracle.assume_after)
    @rule(copied=st.sampled_from(list(WINDOWS)), by_restart=st.booleans())
    def change_a_window(self, copied, by_restart):
        # Each has a new name, since one that came back would bring its old counts.
        if WINDOWS[copied] not in [self.windows.get(name) for name in self.born]:
            born = next(self.oracle.order)
            self.windows = {n: spec for n, spec in self.windows.items() if n not in self.born}
            self.windows[f"new{born}"], self.born[f"new{born}"] = WINDOWS[copied], born
        self.restart() if by_restart else self.state.configure(self.config())

    @invariant()
    def windows_equal_a_recount(self):
        model = self.state.engine.snapshot(self.now).model()
        for version in set(VERSIONS) & set(model.versions):
            for name, spec in self.windows.items():
                rows = self.expected(model, version, name, spec)
                for value, code in {None: 0, **model.slices["s"]}.items():
                    contents = model.versions[version].window(name)
                    in_slice = [row for row in rows if value in (None, row.get("s"))]
                    self.compare(WindowStats(contents, model.classes, [code]), in_slice)
                hidden = bruteforce.by_other_version(rows, positive=1) if self.sampled else {}
                assert by_other_version(model, version, name) == hidden
        assert self.oracle.reviewer_totals().items() <= model.activity.join.items()
        assert set(model.versions) >= {v for s in self.oracle.stories for v in s.predictions}

    def corrections_leave_the_counts_alone(self):
        model = self.state.engine.snapshot(self.now).model()
        for version in set(VERSIONS) & set(model.versions):
            for name, spec in self.windows.items():
                self.compare(model.stats(version, name), self.expected(model, version, name, spec))

    def expected(self, model, version, name, spec):
        """A window's rows. One of the last N is short by any blanks that were just replaced."""
        if "last" in spec:
            held = sum(map(len, model.versions[version].window(name).parts))
            if 0 < spec["last"] - held <= self.oracle.replaced_blanks[version]:
                spec = {"last": held}
        return self.oracle.window(spec, version, self.now, self.born.get(name, -1))

    def compare(self, stats, rows):
        blank, names = Counter(), class_by_code(stats.classes)
        for actual, total in zip(
            *attrgetter("actual", "count")(stats.cells(UNANSWERED)), strict=True
        ):
            blank[names.get(actual)] += total
        assert blank == Counter(row["actual"] for row in rows if row["prediction"] is None)
        rows = [row for row in rows if row["prediction"] is not None]
        assert stats.matrix().tolist() == bruteforce.matrix(rows, CLASSES)
        assert stats.awaiting.sum() == bruteforce.awaiting(rows)
        cells, bins = stats.cells(), Counter()
        assert (cells.count > 0).all()
        for number, total in zip(cells.bin, cells.count, strict=True):
            bins[number] += total
        scores = [row.get("score", -1) for row in rows]
        assert bins == Counter(np.searchsorted(EDGES, scores, "right"))

    def teardown(self):
        if hasattr(self, "state"):
            self.state.close()
            self.folder.cleanup()


TestDurableEngine = pytest.mark.long(EngineMachine.TestCase)
TestDurableEngine.settings = settings(max_examples=15, stateful_step_count=30)


def random_record(chance, versions_seen):
    record = {"id": chance.randrange(8), "age": chance.randrange(60)}
    if record["id"] < 5 and chance.random() < 0.8:
        record["reviewer"] = chance.choices(REVIEWERS, [5, 5, 5, 1, 3])[0]
    if chance.random() < 0.6:
        return record | {"actual": chance.choice(CLASSES)}
    record |= {"prediction": chance.choice(CLASSES), "version": chance.choice(VERSIONS)}
    record |= {"s": chance.choice("xy"), "score": chance.random()}
    if record["version"] in versions_seen and chance.random() < 0.25:
        record["prediction"] = None
        del record["score"]
    elif chance.random() < 0.1:
        del record["id"]
    return record | chance.choice([{}, {}, {"actual": chance.choice(CLASSES)}])


@pytest.mark.parametrize("assume_after", [None, 40, HORIZON])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long(quick=2)
def test_long_crowded_stories(seed, assume_after):
    """Hypothesis favours short stories, and misses what takes five steps on one id."""
    chance, machine = random.Random(seed), EngineMachine()
    machine.start(assume_after, sampled=seed > 0)
    try:
        for step in range(90):
            seen = machine.state.engine.models["m"].vocabulary.versions
            machine.send([random_record(chance, seen) for _ in range(chance.randrange(1, 8))])
            machine.wait(chance.choice([0, 1, 1, 4, 10, 25, 130]))
            if chance.random() < 0.05:
                machine.restart()
            if chance.random() < 0.2 and not assume_after:
                machine.change_a_window(chance.choice(list(WINDOWS)), chance.random() < 0.3)
            machine.windows_equal_a_recount()
            if step % 10 == 9:
                machine.corrections_leave_the_counts_alone()
    finally:
        machine.teardown()


@settings(max_examples=15)
@given(st.lists(RECORDS, min_size=2, max_size=6))
def test_any_split_into_batches_gives_the_same_state(batches):
    clock = Clock()
    model = {"classes": None, "segments": ["s"], "windows": WINDOWS}
    whole, split = monitor_of(clock, **model), monitor_of(clock, **model)
    whole.observe_many(stamped([record for batch in batches for record in batch], clock.now))
    for batch in batches:
        split.observe_many(stamped(batch, clock.now))
    assert scrape_lines(whole) == scrape_lines(split)


def scrape_lines(monitor):
    return sorted(scrape(monitor).splitlines())


def test_a_long_stream_in_uneven_batches_equals_a_recount(clock):
    """Long enough for chunks to be merged and dropped, and for tallies to be compacted."""
    chance = np.random.default_rng(1)
    windows = {"last": {"last": 6000}, "time": {"duration": 300, "resolution": 10}}
    monitor = monitor_of(clock, windows=windows)
    oracle = bruteforce.BruteForce(10**9)
    for size in chance.choice([1, 3, 40, 900, 7000], 150, p=[0.3, 0.3, 0.3, 0.08, 0.02]):
        clock.now += int(chance.integers(0, 6))
        records = [
            {"id": i, "prediction": p, "actual": y, "version": "a", "score": i / 30_000}
            for i, p, y in chance.integers(0, [30_000, 2, 2], (size, 3)).tolist()
        ]
        monitor.observe_many(records)
        for record in records:
            oracle.add(record, clock.now)
    for name, spec in windows.items():
        expected = bruteforce.matrix(oracle.window(spec, "a", clock.now), [0, 1])
        assert figures(monitor, name)["matrix"] == expected
