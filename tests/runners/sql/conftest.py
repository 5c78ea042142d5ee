import pytest

from monitor.runners.sources.sql import query
from tests.support.databases import EventTable


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def new_table(request, tmp_path):
    """Makes a table, given its cursor's type, in each kind of database."""
    url = f"sqlite:///{tmp_path}/events.db"
    if request.param != "sqlite":
        url = request.getfixturevalue(request.param).url
    return lambda *cursor_type: EventTable(url, tmp_path, *cursor_type)


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(query, "PAGE_ROWS", 8)
