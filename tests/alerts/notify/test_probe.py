"""`evalmon check --send-test`."""

import time
from datetime import datetime

import yaml

from tests.support.basics import eventually, free_port, run
from tests.support.servers import Alertmanager, Webhook


def send_test(folder, *receivers):
    rule = {"name": "Quiet", "no_predictions_for": "1h", "labels": {"team": "risk"}}
    config = {"models": {"m": {}}, "alerts": [rule], "notify": list(receivers)}
    (folder / "c.yaml").write_text(yaml.safe_dump(config | {"external_labels": {"site": "eu"}}))
    return run("check", "--config", folder / "c.yaml", "--send-test")


def test_every_receiver_gets_a_marked_alert_and_then_its_resolution(tmp_path):
    with Webhook() as hook, Webhook() as slack:
        receivers = (
            {"webhook": hook.url, "match": {"team": "risk"}},
            {"webhook": slack.url, "format": "slack"},
        )
        done = send_test(tmp_path, *receivers)
    assert (done.returncode, done.stdout.count("it answered 200")) == (0, 2)
    assert [(body["alert"], body["state"], body["labels"]) for body in hook.bodies] == [
        ("EvalmonTest", state, {"site": "eu", "test": "true"}) for state in ("firing", "resolved")
    ]
    assert [body["text"].split(".")[0] for body in slack.bodies] == [
        "Firing: EvalmonTest",
        "Resolved: EvalmonTest",
    ]


def test_each_failure_is_reported_with_no_secret_and_stops_no_other_receiver(tmp_path):
    with Webhook() as working, Webhook() as refusing:
        refusing.status = 404
        done = send_test(
            tmp_path,
            {"name": "closed", "webhook": f"http://me:s3cret@127.0.0.1:{free_port()}/s3cret"},
            {"name": "refusing", "webhook": f"{refusing.url}/s3cret"},
            {"name": "unset", "webhook": {"env": "EVALMON_TEST_NO_SUCH_URL"}},
            {"name": "working", "webhook": f"{working.url}/s3cret"},
        )
    assert (done.returncode, len(working.bodies)) == (1, 2)
    assert "'closed': FAILED: Connection refused." in done.stdout
    assert "'refusing': FAILED: it answered 404." in done.stdout
    assert "EVALMON_TEST_NO_SUCH_URL is empty or not set" in done.stdout
    assert "s3cret" not in done.stdout + done.stderr


def test_with_no_receiver_it_is_an_error(tmp_path):
    done = send_test(tmp_path)
    assert done.returncode == 2 and "add one under `notify`" in done.stderr


def test_alertmanager_passes_the_alert_on_and_knows_when_it_ends(tmp_path):
    with Webhook() as hook, Alertmanager(tmp_path / "manager", hook.url) as manager:
        assert send_test(tmp_path, {"alertmanager": manager.url}).returncode == 0
        assert eventually(lambda: hook.bodies)[0]["commonLabels"]["alertname"] == "EvalmonTest"
        [alert] = manager.http.get("/api/v2/alerts").json()
        assert datetime.fromisoformat(alert["endsAt"]).timestamp() <= time.time() + 240
