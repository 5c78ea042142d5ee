"""A limit on file size makes every write fail in the kernel, as a full disk does."""

import os
import resource

import pytest

from tests.support.basics import eventually
from tests.support.monitors import config
from tests.support.servers import Service, Webhook

HIT = {"prediction": 1, "actual": 1}
DISK = "EvalmonStorageFailing"


# With 2 MB the service finds some room, and closes the database, but cannot open it again.
@pytest.mark.parametrize("room", [20_000, 2_000_000])
def test_rules_go_on_and_the_disk_pages_and_nothing_is_said_twice(tmp_path, room):
    def heard(name):
        return [body["state"] for body in hook.bodies if body["alert"] == name]

    def limit_files_to(size):
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    always = {"metric": "recall", "window": "total", "above": 0.5, "labels": {"team": "a"}}
    rules = [
        always | {"name": "Before"},
        always | {"name": "Unsent", "notify": False},
        {"name": "Silent", "no_predictions_for": "1500ms", "labels": {"team": "a"}},
    ]
    with Webhook() as hook:
        receivers = [{"webhook": hook.url, "match": {"team": "a"}}]
        top = {"alerts": rules, "notify": receivers, "evaluation_interval": "200ms"}
        with Service(tmp_path, config(top)) as service:
            ids = [os.urandom(100).hex() for _ in range(room // 70)]
            service.post([HIT | {"id": each} for each in ids]).raise_for_status()
            eventually(lambda: heard("Before") and service.post(HIT).is_success)
            limit_files_to(room)
            assert service.post(HIT).status_code == 503
            eventually(lambda: heard(DISK) and heard("Silent")[-1:] == ["firing"])
            assert not service.answers()
            states = {alert["name"]: alert["state"] for alert in service.alerts()}
            assert states == dict.fromkeys(("Before", "Unsent", "Silent"), "firing")

            limit_files_to(resource.RLIM_INFINITY)
            eventually(lambda: service.post(HIT).is_success and len(heard(DISK)) == 2)
            eventually(lambda: service.post(HIT) and heard("Silent")[-1] == "resolved")
            assert "Traceback" not in service.log
    assert heard(DISK) == ["firing", "resolved"]
    assert (heard("Before"), heard("Unsent")) == (["firing"], [])
    assert heard("Silent") == ["firing", "resolved"] * (len(heard("Silent")) // 2)
