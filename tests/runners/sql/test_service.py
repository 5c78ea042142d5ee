"""`evalmon serve` with a SQL source, when things go wrong."""

import time

from monitor.runners.sources.sql import source
from tests.support.basics import eventually
from tests.support.databases import PASSWORD, EventTable
from tests.support.servers import Service
from tests.support.sources import MODELS, session

HIT = {"prediction": "a", "actual": "a"}


def test_a_kill_and_an_outage_leave_exact_counts_and_no_password(postgres, tmp_path):
    table, rows = EventTable(postgres.url, tmp_path), 30_000
    table.run(
        f"insert into {table.name} (id, prediction, actual, at) select n, 'a', 'a', "
        f"now() - n / 11000 * interval '1 minute' from generate_series(1, {rows}) n"
    )
    config = {"models": MODELS, "sources": table.sources(overlap="70s", every="300ms")}
    with Service(tmp_path / "service", config) as service:

        def counted():
            return service.metric("evalmon_events_total", kind="pair") or 0

        eventually(counted)
        service.kill()
        service.start()
        eventually(lambda: service.metric("evalmon_sql_up"))
        postgres.stop()
        try:
            eventually(lambda: service.metric("evalmon_sql_up") == 0)
            assert service.post([HIT]).status_code == 200
        finally:
            postgres.start()
        table.insert([HIT | {"id": "after"}, HIT | {"id": "never", "at": None}])
        eventually(lambda: service.metric("evalmon_sql_up") and counted() >= rows + 2)
        assert counted() == service.report("m", "total")["pairs"] == rows + 2
        eventually(lambda: service.metric("evalmon_sql_rows_without_cursor") == 1)
        assert service.metric("evalmon_sql_errors_total") > 0
        pages = [service.http.get(path).text for path in ("/", "/metrics", "/api/v1/models")]
        assert "SQL source" in service.log and PASSWORD not in "".join([*pages, service.log])


def test_a_wrong_password_is_down_and_is_not_logged(postgres, tmp_path, caplog):
    table = EventTable(postgres.url, tmp_path)
    table.url_file.write_text(postgres.url.replace(PASSWORD, "hunter2"))
    with session(tmp_path / "data", table.sources()) as reading:
        reading.step()
    assert "password authentication failed" in caplog.text and "hunter2" not in caplog.text


def test_a_missing_sqlite_file_is_not_created(tmp_path, caplog):
    table = EventTable(f"sqlite:///{tmp_path}/events.db", tmp_path)
    with session(tmp_path / "data", table.sources(url=f"sqlite:///{tmp_path}/typo")) as reading:
        reading.step()
    assert "unable to open" in caplog.text and not (tmp_path / "typo").exists()


def test_a_query_that_never_answers_is_down(tmp_path, monkeypatch, caplog):
    table = EventTable(f"sqlite:///{tmp_path}/events.db", tmp_path)
    with session(tmp_path / "data", table.sources()) as reading:
        reading.step()
        assert reading.lag() == 0
        later = time.monotonic() + source.STALL_SECONDS + 1
        monkeypatch.setattr(time, "monotonic", lambda: later)
        reading.source.check_health()
        assert reading.source.health[:2] == (False, False) and "no progress" in caplog.text
