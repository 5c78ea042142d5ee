import re
import socket

from tests.support.alerting import pairs, with_rules
from tests.support.basics import eventually, run
from tests.support.servers import Alertmanager, Service, Webhook

LOW = {
    "metric": "recall",
    "window": "w",
    "below": 0.5,
    "min_support": 1,
    "labels": {"severity": "page"},
}


def config(*receivers, **top):
    top |= {"notify": list(receivers), "evaluation_interval": "200ms"}
    return with_rules(LOW, top=top, windows={"w": {"last": 10}}, segments=["country"])


def test_alertmanager_passes_on_firing_and_resolved_across_restarts_of_each_side(tmp_path):
    with (
        Webhook() as hook,
        Alertmanager(tmp_path / "manager", hook.url) as manager,
        Service(tmp_path / "service", config({"alertmanager": manager.url})) as service,
    ):

        def hears(*states):
            eventually(lambda: len(hook.bodies) >= len(states))
            assert [body["status"] for body in hook.bodies] == list(states)

        service.post(pairs(10, country="DE") + pairs(0, 6, country="FR"))
        hears("firing")
        (alert,) = hook.bodies[0]["alerts"]
        where = {"model": "m", "window": "w", "class": "1"}
        assert alert["labels"] == where | {"alertname": "A", "severity": "page"}
        assert "fell from 1 to 0.4, on 10 cases" in alert["annotations"]["description"]
        assert alert["generatorURL"].startswith(service.url)
        assert service.http.get(alert["generatorURL"]).status_code == 200

        service.kill(), service.start()
        service.post(pairs(10))
        hears("firing", "resolved")
        (incident,) = service.http.get("/api/v1/incidents").json()["incidents"]
        assert incident["start"] < incident["end"]
        assert incident["explanation"] == alert["annotations"]["description"]

        manager.kill()
        service.post(pairs(0, 10))
        eventually(lambda: service.metric("evalmon_notifications_pending") == 1)
        manager.start()
        hears("firing", "resolved", "firing")

        manager.kill()
        eventually(lambda: service.metric("evalmon_notifications_failing") == 1)
        manager.start()  # it has forgotten the alert, and gets it again
        hears("firing", "resolved", "firing", "firing")
        eventually(lambda: service.metric("evalmon_notifications_failing") == 0)
        service.post(pairs(10))
        hears("firing", "resolved", "firing", "firing", "resolved")


def test_pending_notifications_survive_a_crash_and_hold_up_nobody(tmp_path):
    with Webhook() as hook, Webhook() as slack, socket.create_server(("127.0.0.1", 0)) as mute:
        hook.status = 503
        (tmp_path / "url").write_text(f"{hook.url}/s3cret")
        receivers = [
            {"webhook": f"http://127.0.0.1:{mute.getsockname()[1]}/s3cret", "name": "mute"},
            {"webhook": {"file": str(tmp_path / "url")}},
            {"webhook": slack.url, "format": "slack"},
        ]
        data = config(*receivers, external_url="https://monitor.example/")
        with Service(tmp_path / "service", data) as service:

            def count(name, receiver):
                return service.metric(f"evalmon_notifications_{name}", receiver=receiver)

            service.post(pairs(0, 10))
            eventually(lambda: count("failed_total", "webhook") and slack.bodies)
            service.post(pairs(10))
            eventually(lambda: (count("pending", "webhook"), len(slack.bodies)) == (2, 2))
            eventually(lambda: count("pending", "slack") == 0)
            assert "s3cret" not in service.http.get("/metrics").text
            service.kill()
            hook.status = 200
            service.start()
            eventually(lambda: count("sent_total", "webhook") == 2)
            assert service.stop() == 0
        assert [body["state"] for body in hook.bodies] == ["firing", "resolved"]
        query = r"model=m&version=&window=w&class=1&incident=[\w-]+&metric=recall"
        assert re.fullmatch(rf"https://monitor\.example/\?{query}", hook.bodies[0]["url"])
        assert [body["text"].split()[0] for body in slack.bodies] == ["Firing:", "Resolved:"]
        assert "it answered 503" in service.log
        assert "s3cret" not in service.log
        assert "Traceback" not in service.log


def test_a_secret_that_is_missing_stops_the_service_from_starting(tmp_path):
    service = Service(tmp_path, config({"webhook": {"env": "EVALMON_TEST_NO_SUCH_URL"}}))
    done = run(*service.command()[3:])
    assert done.returncode == 2
    assert "EVALMON_TEST_NO_SUCH_URL is empty or not set" in done.stderr


def test_external_labels_keep_one_instance_from_resolving_the_alert_of_another(tmp_path):
    def service(site):
        receiver = {"alertmanager": manager.url, "match": {"site": site}}
        own = config(receiver, external_labels={"site": site, "severity": "none"})
        return Service(tmp_path / site, own)

    def heard():
        found = ((body["status"], body["commonLabels"]) for body in hook.bodies)
        return sorted((labels["site"], status, labels["severity"]) for status, labels in found)

    with (
        Webhook() as hook,
        Alertmanager(tmp_path / "manager", hook.url) as manager,
        service("eu") as eu,
        service("us") as us,
    ):
        eu.post(pairs(0, 10)), us.post(pairs(0, 10))
        eventually(lambda: len(hook.bodies) == 2)
        eu.post(pairs(10))
        eventually(lambda: len(hook.bodies) == 3)
        active = manager.http.get("/api/v2/alerts").json()
    assert [alert["labels"]["site"] for alert in active] == ["us"]
    assert heard() == [
        ("eu", "firing", "page"),
        ("eu", "resolved", "page"),
        ("us", "firing", "page"),
    ]
