"""Tables as they really are: odd values, fine cursors, time zones and late updates."""

import sqlite3
import time
from datetime import datetime

import pytest

from monitor.runners.sources.sql.query import without_terminator
from tests.runners.sql.test_cursors import START, hits, iso, scan
from tests.support.databases import EventTable
from tests.support.sources import MODELS, session

DAY = 86400


@pytest.fixture
def table_in(request, tmp_path):
    def table(database, cursor_type, options=""):
        if database == "sqlite":
            return EventTable(f"sqlite:///{tmp_path}/events.db{options}", tmp_path, cursor_type)
        return EventTable(request.getfixturevalue(database).url + options, tmp_path, cursor_type)

    return table


def good_rows(number, spell=iso):
    return [row for n in range(number) for row in hits(1, at=spell(START + n))]


def add_odd_rows(table, number, value):
    rows = ", ".join(f"('odd{n}', 'a', 'a', {value})" for n in range(number))
    table.run(f"insert into {table.name} (id, prediction, actual, at) values {rows}")


def pairs_and_duplicates(reading):
    report = reading.report("m", "total")
    return report["pairs"], report["activity"]["duplicate_predictions"]


ODD_TIMES = [
    ("postgres", "timestamptz", "'infinity'"),
    ("postgres", "timestamp", "'-infinity'"),
    ("postgres", "date", "'12021-01-01'"),
    ("postgres", "timestamptz", "'0044-03-15 BC'"),
    ("mariadb", "timestamptz", "'0000-00-00 00:00:00'"),
    ("mariadb", "timestamp", "'2021-00-00 00:00:00'"),
    ("sqlite", "text", "'never'"),
]
ODD_NUMBERS = [("postgres", "float", "'NaN'"), ("postgres", "numeric", "'Infinity'")]


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize("odd", [1, 20])
@pytest.mark.parametrize(("database", "kind", "value"), ODD_TIMES + ODD_NUMBERS)
def test_a_row_with_an_odd_cursor_is_rejected_once_and_the_rest_count(
    table_in, tmp_path, caplog, database, kind, value, odd
):
    table, spell = table_in(database, kind), float if kind in ("float", "numeric") else iso
    table.insert(good_rows(100, spell))
    add_odd_rows(table, odd, value)
    for total in (101, 102):
        table.insert(hits(1), at=spell(START + total))
        with session(tmp_path / "data", table.sources()) as reading:
            assert scan(reading) == scan(reading) == total and reading.lag() == 0
    assert caplog.text.count("rejected id 'odd") == caplog.text.count("is not a number or") == odd


@pytest.mark.parametrize(("database", "kind", "value"), ODD_TIMES)
@pytest.mark.parametrize(("column", "counted"), [("timestamp", 100), ("valid_until", 101)])
def test_an_odd_time_in_another_column_rejects_its_row_if_that_column_is_read(
    table_in, tmp_path, caplog, database, kind, value, column, counted
):
    table = table_in(database, kind)
    table.insert(good_rows(100))
    add_odd_rows(table, 1, value)
    query = f"select id, prediction, actual, at as {column}, 1 as serial from {table.name}"
    with session(tmp_path / "data", table.sources(query=query, cursor="serial")) as reading:
        assert scan(reading) == counted and reading.lag() == 0
    assert caplog.text.count("rejected id 'odd0' at 1: timestamp") == 101 - counted


@pytest.mark.parametrize(("database", "kind", "value"), [ODD_TIMES[1], ODD_TIMES[4]])
def test_a_zero_date_behind_the_position_counts_as_a_row_without_a_cursor(
    table_in, tmp_path, database, kind, value
):
    table = table_in(database, kind)
    table.insert(good_rows(3))
    with session(tmp_path / "data", table.sources(overlap="0s")) as reading:
        scan(reading)
        add_odd_rows(table, 1, value)
        assert scan(reading) == 3 and reading.source._without_cursor == 1


def test_text_that_is_not_utf8_rejects_only_its_row(table_in, tmp_path, caplog):
    table = table_in("sqlite", "text")
    table.insert(good_rows(3) + hits(1, id="odd"))
    table.run(f"update {table.name} set country = cast(x'e9' as text) where id = 'odd'")
    with session(tmp_path / "data", table.sources()) as reading:
        assert scan(reading) == 3 and "rejected id 'odd'" in caplog.text


@pytest.mark.parametrize("tied", [0, 6000])
@pytest.mark.parametrize("database", ["sqlite", "postgres", "mariadb"])
def test_a_cursor_that_the_driver_rounds_reads_each_row_once(table_in, tmp_path, database, tied):
    if database == "sqlite":
        # As the drivers of SQL Server, Oracle and Snowflake do, this drops the nanoseconds.
        sqlite3.register_converter("nanotime", lambda text: datetime.fromisoformat(text.decode()))
        table = table_in(database, "nanotime", f"?detect_types={sqlite3.PARSE_DECLTYPES}")
        cursors = [iso(START + n)[:19].replace("T", " ") + ".123456789" for n in range(100)]
    else:
        table, cursors = table_in(database, "float4"), [n + 0.1 for n in range(100)]
    table.insert([row for cursor in cursors for row in hits(1, at=cursor)])
    if tied:
        table.insert(hits(tied), at=cursors[50])
    with session(tmp_path / "data", table.sources()) as reading:
        assert scan(reading) == scan(reading) == 100 + tied
        assert pairs_and_duplicates(reading) == (100 + tied, 0) and reading.lag() == 0


@pytest.mark.usefixtures("small_pages")
def test_the_hour_that_repeats_when_clocks_go_back_loses_no_row(table_in, tmp_path):
    table = table_in("postgres", "timestamptz", "?options=-ctimezone%3DAmerica/New_York")
    first = (datetime.fromisoformat("2026-11-01T01:30:00-04:00")).timestamp()
    table.insert(hits(7, at=iso(first)) + hits(3, at=iso(first + 3600)))
    with session(tmp_path / "data", table.sources()) as reading:
        assert scan(reading) == scan(reading) == 10


@pytest.mark.parametrize("scheme", ["mysql", "mariadb"])
def test_a_mysql_server_outside_utc_puts_rows_at_their_true_time(mariadb, tmp_path, scheme):
    table = EventTable(mariadb.url, tmp_path)
    table.url_file.write_text(mariadb.url.replace("mysql+pymysql", scheme))
    table.insert(hits(5), at=iso(time.time() - 300))
    with table.engine.connect() as connection:
        assert connection.exec_driver_sql("select @@time_zone").scalar() == "-05:00"
    with session(tmp_path / "data", table.sources()) as reading:
        assert scan(reading) == reading.report("m", "hour")["pairs"] == 5


@pytest.mark.parametrize("ending", ["; -- it's a note", ";\n/* a; note */ ;\n-- more\n"])
def test_a_query_may_end_with_a_semicolon_and_comments(new_table, tmp_path, ending):
    table = new_table()
    table.insert(hits(2))
    query = f"-- a; b\nselect * from {table.name} where id <> '; -- text'{ending}"
    with session(tmp_path / "data", table.sources(query=query)) as reading:
        assert scan(reading) == 2


@pytest.mark.parametrize("query", ["select '; -- x'", "select 1 -- a;", "select 5 # 3"])
def test_a_query_with_no_terminator_is_left_as_it_is(query):
    assert without_terminator(query) == query


@pytest.mark.parametrize("later_horizon", ["1d", "30d"])
def test_a_row_that_is_updated_after_the_horizon_is_not_a_new_pair(
    new_table, tmp_path, monkeypatch, caplog, later_horizon
):
    def reading_with(horizon):
        models = {"m": MODELS["m"] | {"outcomes": {"horizon": horizon}}}
        return session(tmp_path / "data", table.sources(), models)

    table = new_table()
    old_rows = [{"id": name} for name in ("touched", "corrected", "reused")]
    table.insert(
        [*old_rows, {"id": "slow", "actual": None}], prediction="a", actual="a", at=iso(START)
    )
    with reading_with("1d") as reading:
        assert scan(reading) == 4
        real_time = time.time
        monkeypatch.setattr(time, "time", lambda: real_time() + 2 * DAY)
        reading.state.engine.advance(time.time())
        reading.state.commit()
    table.run(f"update {table.name} set at = '{iso(START + 2 * DAY)}'")
    table.run(f"update {table.name} set actual = 'b' where id in ('corrected', 'slow')")
    table.run(f"update {table.name} set prediction = 'b' where id = 'reused'")
    table.insert(hits(1, id="new") + hits(1, id="touched", version="v2"), at=iso(START + 2 * DAY))
    with reading_with(later_horizon) as reading:
        assert scan(reading) == scan(reading) == 4 + 2 + 2  # two new pairs and two late outcomes
        report = reading.report("m", "total", version="")
        assert report["matrix"][0][0] == report["pairs"] == 4
        assert reading.report("m", "total", version="v2")["pairs"] == 1
        monkeypatch.setattr(time, "time", lambda: real_time() + 40 * DAY)
        reading.state.engine.advance(time.time())
        assert reading.report("m", "total", version="")["activity"]["unmatched_outcomes"] == 2
    assert caplog.text.count("rejected id") == 1
    assert "rejected id 'reused'" in caplog.text and "`outcomes.horizon`" in caplog.text
