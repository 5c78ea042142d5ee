"""Mistakes in a SQL source's config, and its secrets."""

import sys

import pytest

from monitor.config.load import parse
from monitor.core.errors import ConfigError
from monitor.runners.sources.sql import described, url_of

MODELS = "models: {fraud: {windows: {all: {lifetime: true}}}}\nsources:\n"
REST = "query: select * from reviews, cursor: at"
SOURCE = f"- sql: {{url: {{env: URL}}, {REST}}}\n"


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (f"- sql: {{url: 'postgresql://me:hunter2@db/x', {REST}}}", "3: .*keep secrets out"),
        (f"- sql: {{url: 'postgresql://db/x?password=hunter2', {REST}}}", "keep secrets out"),
        (f"- sql: {{url: 'sqlite:///x', model: frau, {REST}}}", "did you mean 'fraud'"),
        ("- sql: {url: 'sqlite:///x', query: select 1}", "cursor: this key is required"),
        (SOURCE * 2, "4: .*another source has the name 'reviews/at'"),
        ("- {}", "either `kafka` or `sql`"),
    ],
)
def test_a_mistake_gives_its_line_and_fix(sources, message):
    with pytest.raises(ConfigError, match=message) as raised:
        parse(MODELS + sources)
    assert "hunter2" not in str(raised.value)


def test_two_tables_of_one_model_need_no_names():
    sources = parse(MODELS + SOURCE + SOURCE.replace("reviews", "Logs.Scores")).sources
    assert [source.sql.label for source in sources] == ["reviews/at", "logs.scores/at"]


@pytest.fixture
def read(monkeypatch):
    def url(text):
        monkeypatch.setenv("URL", text)
        return url_of(parse(MODELS + SOURCE).sources[0].sql)

    return url


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("host=db password=hunter2", "must be like"),
        ("postgresql://me:a@hunter2@db/x", "%40"),
        ("postgresql://me:hunter2/x", "must be like"),
        ("nosuch://me:hunter2@db/x", "nosuch"),
        ("mysql+pymysql://me:hunter2@db/x", "install pymysql"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(read, url, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(ConfigError, match=message) as raised:
        read(url)
    assert "hunter2" not in str(raised.value)


def test_a_driver_that_quotes_the_address_gives_no_secret_away(read):
    url = read("postgres://me:hun%40ter@db/x?sslpassword=sesame&connect_timeout=3")
    said = described(OSError("no way to\n  me:hun@ter, me:hun%40ter, with sesame"), url)
    assert said == "no way to me:(secret), me:(secret), with (secret)"
    assert (url.drivername, url.query["connect_timeout"]) == ("postgresql+psycopg", "3")


def test_a_missing_extra_gives_the_install_command(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(ConfigError, match=r"pip install '.\[sql\]'"):
        read("sqlite:///x")
