"""SIGKILL in the middle of a `retract` or a `forget`, in one process."""

import signal
import sys
from contextlib import suppress

import httpx
import pytest

from tests.support.basics import ROOT, eventually
from tests.support.servers import Service

SECRET = "qzj8kx3w@vmy7.example"  # with no repeats, so that compression leaves it legible
CONFIG = {"models": {"m": {"segments": ["user"], "windows": {"total": {"lifetime": True}}}}}
BODIES = {"retract": {"ids": list(range(40))}, "forget": {"segment": "user", "value": SECRET}}
# Kills `serve` just before or just after the commit that follows an action.
TRAP = """
import signal, sys
from monitor.interfaces.cli.main import main
from monitor.engine import lifecycle
from monitor.core.storage.rocks import Database

moment, commit = sys.argv.pop(1), Database.commit

def fatal_commit(database):
    if moment == "after":
        commit(database)
    signal.raise_signal(signal.SIGKILL)

def arming(function):
    def armed(*arguments):
        Database.commit = fatal_commit
        return function(*arguments)
    return armed

lifecycle.retract_here = arming(lifecycle.retract_here)
lifecycle.forget_selection = arming(lifecycle.forget_selection)
main()
"""


class Trapped(Service):
    moment = "before"

    def command(self):
        arguments = super().command()
        return [sys.executable, "-c", TRAP, self.moment, *arguments[arguments.index("serve") :]]


def on_disk(service):
    def has_secret(path):
        with suppress(FileNotFoundError):  # RocksDB has just removed it
            return path.is_file() and SECRET.encode() in path.read_bytes()

    return any(map(has_secret, service.data.rglob("*")))


@pytest.mark.parametrize(("action", "left"), [("retract", (60, 60)), ("forget", (100, None))])
def test_a_kill_leaves_none_of_an_action_or_all_of_it(action, left, tmp_path):
    def pairs_overall_and_of_the_user():
        query = {"segment": "user", "value": SECRET}
        of_user = service.http.get("/api/v1/models/m/windows/total", params=query).json()
        return service.report("m", "total")["pairs"], of_user.get("pairs")

    def ask_and_restart():
        with pytest.raises(httpx.TransportError):
            service.http.post(f"/api/v1/models/m/{action}", json=BODIES[action])
        assert service.process.wait(60) == -signal.SIGKILL and on_disk(service)
        service.moment = "after"
        service.start()

    service = Trapped(tmp_path, CONFIG, "--enable-admin")
    service.popen["cwd"] = ROOT
    with service:
        service.post([{"id": n, "prediction": 1, "actual": 1, "user": SECRET} for n in range(100)])
        ask_and_restart()
        assert pairs_overall_and_of_the_user() == (100, 100)
        ask_and_restart()
        assert pairs_overall_and_of_the_user() == left
        if action == "forget":
            eventually(lambda: not on_disk(service))
