"""Each row counts once, whatever its cursor does."""

import random
import time
from datetime import UTC, datetime
from itertools import count

import pytest

from monitor.core.storage import keys
from monitor.core.storage.store import under
from monitor.runners.sources.sql import position
from tests.support.databases import EventTable
from tests.support.sources import MODELS, session

pytestmark = pytest.mark.usefixtures("small_pages")
START, IDS = int(time.time()) - 1800, count()


def hits(number, **more):
    return [{"id": next(IDS), "prediction": "a", "actual": "a", **more} for _ in range(number)]


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def scan(reading):
    """Finish any scan in progress, and do a whole one. Gives the number of rows ever accepted."""
    for _ in range(1 + (reading.source._scan is not None)):
        reading.source._next_scan = 0
        reading.step()
        while reading.source._scan:
            reading.step()
    return reading.accepted


@pytest.mark.parametrize("seed", range(2))
def test_ties_late_commits_and_kills_in_any_mixture(new_table, tmp_path, seed):
    chance, table, newest, written = random.Random(seed), new_table(), START, 0
    sources = table.sources(overlap="10s")
    for _ in range(6):
        with session(tmp_path / "data", sources) as reading:
            for _ in range(chance.randrange(1, 12)):
                at = newest + chance.choice([-10, -3, 0, 0, 1, 4, 30])
                table.insert(rows := hits(chance.choice([1, 2, 7, 8, 9, 20])), at=iso(at))
                newest, written = max(newest, at), written + len(rows)
                for _ in range(chance.randrange(4)):
                    reading.step()
            reading.source.poll(reading.state.engine.config)  # lost with the process
    with session(tmp_path / "data", sources) as reading:
        assert scan(reading) == scan(reading) == written
        report = reading.report("m", "total")
        assert (report["pairs"], report["activity"]["duplicate_predictions"]) == (written, 0)


@pytest.mark.parametrize(("kind", "spell"), [("timestamptz", iso), ("bigint", int)])
def test_a_row_that_commits_late_counts_with_no_overlap_set(new_table, tmp_path, kind, spell):
    table = new_table(kind)
    table.insert([row for n in range(0, 80, 2) for row in hits(1, at=spell(START + n))])
    for total, late in ((40, 71), (41, 59)):
        with session(tmp_path / "data", table.sources()) as reading:
            assert scan(reading) == total
            table.insert(hits(1), at=spell(START + late))
            assert scan(reading) == scan(reading) == total + 1


def test_a_serial_number_is_read_again_until_it_is_ten_minutes_old():
    numbers = position.SqlPosition(b"key", None)
    for minute, floor in ((0, None), (9, None), (10, 99), (18, 99), (19, 999), (60, 1999)):
        cursors = list(range((numbers.floor or 0) + 1, 100 * (minute + 1) + 1))
        numbers.begin_scan(cursors[-1], 60.0 * minute, lambda: None)
        numbers.advance([(cursor,) for cursor in cursors], cursors, cursors, whole=True)
        assert numbers.floor == floor


def test_a_transaction_that_commits_behind_a_long_scan_is_counted(postgres, tmp_path):
    table = EventTable(postgres.url, tmp_path)
    with session(tmp_path / "data", table.sources(overlap="60s")) as reading:
        with table.engine.begin() as slow:
            table.insert(hits(1), slow, at=iso(START))
            table.insert([row for n in range(1, 30) for row in hits(1, at=iso(START + n))])
            reading.read(1)
        table.insert([row for n in range(30) for row in hits(1, at=iso(START + 100 + n))])
        assert scan(reading) == 60


@pytest.mark.parametrize(
    ("kind", "spell", "overlap", "in_the_hour"),
    [
        ("timestamptz", iso, None, 3),
        ("timestamp", lambda at: iso(at)[:19].replace("T", " "), "1m", 3),
        ("text", lambda at: iso(at)[:19] + "Z", "1m", 3),
        ("date", lambda at: iso(at - 86400 * 2)[:10], "1d", 0),
        ("bigint", int, "0s", 3),
        ("bigint", lambda at: at * 1000, "1m", 3),
        ("numeric", lambda at: at + 0.25, "1m", 3),
        ("float", lambda at: at + 0.1, "1m", 3),
        ("bigint", lambda at: 2**60 + at // 86400, None, 23),
    ],
)
def test_each_kind_of_cursor_resumes_and_a_time_is_the_timestamp(
    new_table, tmp_path, kind, spell, overlap, in_the_hour
):
    table = new_table(kind)
    table.insert([row for n in range(20) for row in hits(1, at=spell(START - 86400 * (n + 1)))])
    for total in (21, 22, 23):
        table.insert(hits(1), at=spell(START))
        with session(tmp_path / "data", table.sources(overlap=overlap)) as reading:
            assert scan(reading) == total
            assert total < 23 or reading.report("m", "hour")["pairs"] == in_the_hour


def test_reading_again_writes_nothing_even_past_the_horizon(new_table, tmp_path):
    table, models = new_table(), {"m": MODELS["m"] | {"outcomes": {"horizon": "1ms"}}}
    table.insert(hits(20) + hits(1, actual="unknown"))
    with session(tmp_path / "data", table.sources(overlap="1h"), models) as reading:
        assert scan(reading) == 20
        assert not any(reading.step() for _ in range(20))


def test_a_changed_row_is_a_correction_and_a_mended_one_counts(new_table, tmp_path, caplog):
    table = new_table()
    table.insert(hits(1, id="x") + hits(1, id="y", actual="oops") + hits(1, id=None), at=iso(START))
    with session(tmp_path / "data", table.sources(overlap="1m")) as reading:
        assert scan(reading) == scan(reading) == 1
        assert caplog.text.count("rejected id 'y'") == caplog.text.count("needs an id") == 1
        table.run(f"update {table.name} set actual = 'b', at = '{iso(START + 1)}' where id > ''")
        scan(reading)
        assert reading.report("m", "total")["matrix"] == [[0, 0, 0], [2, 0, 0], [0, 0, 0]]


def test_a_cursor_in_the_future_hides_nothing(new_table, tmp_path, caplog):
    table = new_table()
    table.insert(hits(1), at=iso(START + 365 * 86400))
    with session(tmp_path / "data", table.sources()) as reading:
        for number in range(3):
            table.insert(hits(1), at=iso(START + number))
            assert scan(reading) == number + 2
    assert "is in the future" in caplog.text


def test_a_long_read_is_paged_and_keeps_only_the_overlap(new_table, tmp_path):
    table = new_table("integer")
    table.insert(hits(50, at=0) + [row for n in range(1, 150) for row in hits(1, at=n)])
    with session(tmp_path / "data", table.sources()) as reading:
        while (before := reading.accepted) < 199:
            reading.step()
            assert reading.accepted - before <= 8
        # The floor, and a chunk for each page that has some of the last 17 rows.
        assert len(under(reading.state.database, keys.SQL_POSITION)) <= 1 + 4


def test_a_longer_overlap_or_an_edited_query_counts_nothing_again(new_table, tmp_path):
    table = new_table()
    table.insert([row for n in range(20) for row in hits(1, at=iso(START + n))])
    edited = f"select * from {table.name} where id not like '%:x :y%' -- a note"
    for more in ({}, {"overlap": "1h"}, {"query": edited}, {"query": edited[:-10] + ";\n"}):
        with session(tmp_path / "data", table.sources(**more)) as reading:
            assert scan(reading) == 20 and reading.lag() == 0


def test_a_number_that_starts_again_is_down_until_the_source_is_renamed(
    new_table, tmp_path, caplog
):
    table = new_table("integer")
    table.insert([row for n in range(50, 70) for row in hits(1, at=n)])
    with session(tmp_path / "data", table.sources()) as reading:
        scan(reading)
        table.run(f"delete from {table.name}")
        table.insert(hits(1, at=1))
        scan(reading)
        reading.source.check_health()
        assert not reading.source.health.up and "a new `name`" in caplog.text
    with session(tmp_path / "data", table.sources(name="second")) as reading:
        assert scan(reading) == 21


def test_text_that_does_not_sort_by_time_is_logged(new_table, tmp_path, caplog):
    table = new_table("text")
    table.insert(hits(1, at="2024-05-01T12:00:00+09:00") + hits(1, at="2024-05-01T08:00:00+00:00"))
    with session(tmp_path / "data", table.sources(overlap="1m")) as reading:
        assert scan(reading) == 2 and "do not sort by time" in caplog.text


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("id, prediction, actual", "must select its cursor 'at'"),
        ("id as code, prediction, actual, at", "there is no `id`"),
        ("id, actual as verdict, at", "no `prediction`, `score` or `actual`"),
        ("id, prediction, actual, 'soon' as at", "'soon' is not a number or an ISO 8601 time"),
        ("id, nonsense, at", "nonsense"),
    ],
)
def test_a_wrong_query_is_down_and_loses_nothing(new_table, tmp_path, caplog, columns, message):
    table = new_table()
    table.insert(hits(2, at=iso(START)) + hits(1))
    wrong = table.sources(query=f"select {columns} from {table.name}")
    with session(tmp_path / "data", wrong) as reading:
        scan(reading)
        reading.source.check_health()
        assert not reading.source.health.up and message in caplog.text
    with session(tmp_path / "data", table.sources()) as reading:
        assert scan(reading) == 3
