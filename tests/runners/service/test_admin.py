"""Retire, retract and forget on a real service: the commands, the tokens and a kill."""

import gzip
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from monitor.core.errors import ConfigError, InputError
from monitor.formats.ids import read_ids
from monitor.formats.options import FileLayout
from monitor.interfaces.cli.main import app
from monitor.runners.service.http.access import Access
from tests.support.alerting import pairs, with_rules
from tests.support.basics import eventually
from tests.support.servers import Service, ServiceInThread, Webhook

ADDRESS = "qzj8kx3w@vmy7.example"
RULE = {"metric": "recall", "window": "all", "below": 0.5, "min_support": 1, "segment": "s"}
BODIES = {"retire": {"version": "v1"}, "retract": {"ids": [1]}, "forget": {"all": True}}


def post(service, action, body, token=None, **headers):
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    return service.http.post(f"/api/v1/models/m/{action}", json=body, headers=headers)


def on_disk(service, text):
    files = (path for path in service.data.rglob("*") if path.is_file())
    return [path.name for path in files if text.encode() in path.read_bytes()]


def test_the_commands_reach_alerts_and_the_disk_and_survive_a_kill(tmp_path):
    def command(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments), "--url", service.url])
        assert result.exit_code == 0, result.exception
        return result.output

    def states():
        return [(body["state"], body["labels"]["version"]) for body in hook.bodies]

    with Webhook() as hook:
        top = {"evaluation_interval": "1s", "notify": [{"webhook": hook.url}]}
        data = with_rules(RULE, top=top, windows={"all": {"lifetime": True}}, segments=["s"])
        with Service(tmp_path, data, "--enable-admin") as service:
            service.post(pairs(misses=3, version="v2", s="US") + pairs(4, version="v1", s=ADDRESS))
            service.post([pairs(1, version="v1", s=ADDRESS, id=f"t{n}")[0] for n in range(3)])
            eventually(lambda: states() == [("firing", "v2")])
            assert "Would retire" in command("retire", "--version", "v2", "--dry-run")
            assert "1 firing alert." in command("retire", "--version", "v2")
            eventually(lambda: states()[1:] == [("resolved", "v2")])
            said = command("retract", service.write("ids.txt", "t0\nt1\nnever\n"), "--model", "m")
            assert "2 ids in model 'm': 2 predictions. Never sent, or past the horizon: 1" in said
            assert on_disk(service, ADDRESS)
            assert "5 predictions" in command("forget", "--segment", "s", "--value", ADDRESS)
            assert all(name.startswith("MANIFEST") for name in on_disk(service, ADDRESS))
            service.kill()
            service.start()
            assert service.report("m", "all")["pairs"] == 5
            scrape = service.http.get("/metrics").text
            assert '"v1"' in scrape and '"v2"' not in scrape
            assert ADDRESS not in scrape + service.log and not on_disk(service, ADDRESS)
            assert "forget from 127.0.0.1: Forgot 1 value of segment 's'" in service.log
            for body in ({"all": True, "dryrun": True}, {"all": "no"}, {}, [1]):
                assert post(service, "forget", body).status_code == 400
            assert post(service, "forget?dry_run=true", {"all": True}).status_code == 400
            assert post(service, "forget", {"version": "v9"}).status_code == 404
            assert post(service, "forget", {"all": True}, Origin="http://a.test").status_code == 403
            assert post(service, "forget", {"all": True}).json()["predictions"] == 8
            assert service.report("m", "all")["pairs"] == 0


@pytest.mark.parametrize(
    ("flags", "admin", "statuses"),
    [
        (["--enable-admin"], "root", [401, 401, 200]),
        (["--enable-admin"], None, [403, 403, 403]),
        ([], "root", [401, 401, 403]),
    ],
)
def test_they_need_the_flag_and_a_token_of_their_own(flags, admin, statuses, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALMON_WRITE_TOKEN", "writer")
    if admin:
        monkeypatch.setenv("EVALMON_ADMIN_TOKEN", admin)
    with ServiceInThread(tmp_path, with_rules(), *flags) as service:
        service.post(pairs(1, version="v1"), headers={"Authorization": "Bearer writer"})
        for action, body in BODIES.items():
            found = [post(service, action, body, own) for own in (None, "writer", "root")]
            assert [answer.status_code for answer in found] == statuses


def test_the_command_that_a_firing_alert_gives_accepts_its_level(tmp_path):
    with Webhook() as hook:
        top = {"evaluation_interval": "100ms", "notify": [{"webhook": hook.url}]}
        data = {"models": {"my model": {"classes": [0, 1]}}, **top}
        with ServiceInThread(tmp_path, data, "--enable-admin") as service:
            service.post(pairs(9, 1) * 200 + pairs(1, 1) * 300)
            advice = eventually(lambda: hook.bodies)[0]["description"].split("`")[1]
            done = CliRunner().invoke(app, [*shlex.split(advice)[1:], "--url", service.url])
            assert "Accepted the present level" in done.output and "1 firing alert" in done.output
            last = eventually(lambda: [b for b in hook.bodies if b["state"] == "resolved"])[0]
            assert "accepted as the new normal" in last["description"]


def test_the_write_token_cannot_be_the_admin_token(tmp_path):
    (file := tmp_path / "tokens").write_text("same\n")
    with pytest.raises(ConfigError, match="must not also be"):
        Access(None, file, file)


def ids_in(folder, content, **fields):
    Path(folder, "ids").write_bytes(content)
    return read_ids(folder / "ids", fields, FileLayout())


@pytest.mark.parametrize(
    "content",
    [
        b"007\na1\n7",
        b"\xef\xbb\xbfa1\r\n\r\n 007 \r\n7\r\na1\r\n",
        b'ID\n"a1"\n007\n7.0\n',
        gzip.compress(b"007\na1\n7\n"),
        b"prediction;id\n1;a1\n1;\n0;007\n1;7\n",
        b'{"id": "a1"}\n{"actual": 1}\n{"id": "007"}\n{"id": 7}\n',
    ],
)
def test_a_file_of_ids_as_users_save_it(content, tmp_path):
    assert sorted(ids_in(tmp_path, content)) == ["007", "7", "a1"]


def test_a_file_that_does_not_say_where_its_ids_are_is_refused(tmp_path):
    assert ids_in(tmp_path, b"12\n") == ["12"]
    assert ids_in(tmp_path, b"key,actual\na,1\n", id="key") == ["a"]
    for content in (b"key,actual\na,1\n", b"", b"id\n1.2E+17\n", b'{"key": 1}\n', b"key\n1\n2\n"):
        with pytest.raises(InputError):
            ids_in(tmp_path, content)
