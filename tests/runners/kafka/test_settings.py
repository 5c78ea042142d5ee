import subprocess
import sys

import pytest

from monitor.config.load import parse
from monitor.core.errors import ConfigError
from monitor.runners.sources.backlog import STALL_SECONDS, Backlog
from monitor.runners.sources.kafka import settings_of
from tests.support.basics import run

MODELS = "models: {m: {windows: {total: {lifetime: true}}}}\n"
FIRST, OTHER = ("t", 0), ("t", 1)


def text(*sources):
    each = "- kafka: {{brokers: '127.0.0.1:1', topics: [events], {}}}\n"
    return MODELS + "sources:\n" + "".join(map(each.format, sources))


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (["options: {group.id: x}"], "config:3: .*use `group`"),
        (["options: {enable.auto.commit: true}"], "sets this itself"),
        (["options: {sasl.password: hunter2}"], "keep secrets out of the config"),
        (["options: {sasl.password: {enb: X}}"], "did you mean 'env'"),
        (["options: {auto.offset.reset: error}"], "earliest or latest"),
        (["changes_topic: c, options: {auto.offset.reset: latest}"], "evalmon-workers's offsets"),
        (["dead_letter_topic: events"], "named twice"),
        (["changes_topic: 'a b'"], "letters, digits"),
        (["", ""], "config:4: .*another source has the group 'evalmon'"),
    ],
)
def test_a_mistake_gives_its_line_and_fix(sources, message):
    with pytest.raises(ConfigError, match=message):
        parse(text(*sources))


def settings(options):
    return settings_of(parse(text(f"options: {options}")).sources[0].kafka)


def test_options_pass_through_with_secrets_from_files_and_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_USER", "ada")
    (tmp_path / "password").write_text("s3cret\n")
    found = settings(
        "{security.protocol: sasl_plaintext, sasl.mechanism: PLAIN, "
        f"sasl.username: {{env: KAFKA_USER}}, sasl.password: {{file: {tmp_path}/password}}}}"
    )
    assert (found["sasl.username"], found["sasl.password"]) == ("ada", "s3cret")
    assert (found["sasl.mechanism"], found["bootstrap.servers"]) == ("PLAIN", "127.0.0.1:1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("{sasl.mechanisn: PLAIN}", "No such configuration property.*sasl.mechanisn"),
        ("{security.protocol: ssl, ssl.ca.location: /no/such.pem}", "ssl.ca.location failed"),
        ("{security.protocol: {env: HIDDEN}}", r'Invalid value "\(secret\)"'),
        ("{sasl.password: {env: NOT_SET_AT_ALL}}", "NOT_SET_AT_ALL is empty or not set"),
    ],
)
def test_bad_options_are_refused_before_any_connection(options, message, monkeypatch):
    monkeypatch.setenv("HIDDEN", "s3cret")
    with pytest.raises(ConfigError, match=message):
        settings(options)


@pytest.mark.parametrize(
    ("command", "absent", "extra"),
    [
        (["serve", "--listen", "127.0.0.1:0"], "confluent_kafka", "kafka"),
        (["worker"], "quixstreams", "quix"),
    ],
)
def test_a_missing_extra_gives_the_install_command(tmp_path, command, absent, extra):
    (tmp_path / "c.yaml").write_text(text("changes_topic: changes"))
    code = f"import sys; sys.modules['{absent}'] = None"
    code += "; from monitor.interfaces.cli.main import main; main()"
    arguments = [*command, "--config", tmp_path / "c.yaml", "--data", tmp_path / "data"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 2 and f"pip install '.[{extra}]'" in done.stderr


def test_serve_loads_no_kafka_library_without_a_source():
    code = "import sys, monitor.runners.service.server; sys.exit('confluent_kafka' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([""], "no Kafka source with a `changes_topic`"),
        (["changes_topic: a", "changes_topic: b, group: b"], "--group must be one of"),
    ],
)
def test_a_worker_needs_one_source_to_work_on(tmp_path, sources, message):
    (tmp_path / "c.yaml").write_text(text(*sources))
    done = run("worker", "--config", tmp_path / "c.yaml")
    assert done.returncode == 2 and message in done.stderr


def test_a_backlog_lasts_until_what_was_waiting_is_read():
    backlog = Backlog(0)
    assert backlog.catching_up(0)
    for now in range(0, 300, 10):
        backlog.update({FIRST: now}, {FIRST: 300 + now}, now)
        assert backlog.catching_up(now)
    backlog.update({FIRST: 600}, {FIRST: 605}, 300)
    assert not backlog.catching_up(300)


def test_a_source_that_is_down_or_stuck_is_not_catching_up():
    backlog = Backlog(0)
    assert not backlog.catching_up(STALL_SECONDS)
    for now in range(100, 400, 10):
        backlog.update({FIRST: 5, OTHER: now}, {FIRST: 9, OTHER: now + 1}, now)
        assert backlog.catching_up(now) == (now < 110 + STALL_SECONDS)


@pytest.mark.parametrize("outage", [True, False])
def test_an_outage_or_falling_behind_begins_a_new_backlog(outage):
    backlog = Backlog(0)
    backlog.update({FIRST: 0}, {FIRST: 0}, 0)
    backlog.update({FIRST: 0}, {FIRST: 900}, 10)
    assert not backlog.catching_up(10)
    now = 20 if outage else 10 + STALL_SECONDS
    if outage:
        backlog.interrupt()
    backlog.update({FIRST: 100}, {FIRST: 900}, now)
    assert backlog.catching_up(now)
