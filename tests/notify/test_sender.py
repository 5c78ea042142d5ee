import asyncio
import logging

import pytest

from monitor.config.notify import NotifyConfig, by_name
from monitor.notify import outbox
from monitor.notify import sender as courier
from monitor.notify.post import DeliveryError, post, target
from tests.support.alerting import Rig, pairs, with_rules
from tests.support.basics import free_port
from tests.support.servers import Webhook

LOW = {"metric": "recall", "window": "w", "below": 0.5, "labels": {"severity": "page"}}
HOOK, MANAGER = {"webhook": "http://127.0.0.1:1/"}, {"alertmanager": "http://127.0.0.1:1"}


def data(*receivers, rule=LOW):
    return with_rules(rule, top={"notify": list(receivers)}, windows={"w": {"last": 1}})


class Office(Rig):
    """An outbox and its first receiver's courier, with the network left out."""

    def __init__(self, folder, *receivers):
        super().__init__(data(*receivers), folder)
        self.bodies, self.attempts, self.error = [], [], None
        self.name, self.receiver = next(iter(by_name(self.engine.config.notify).items()))
        self.courier = courier.NotificationSender(self.name, lambda: self.now, self._send)

    def wait(self, seconds):
        self.now += seconds
        self.engine.evaluate(self.now)
        receivers, snapshot = by_name(self.engine.config.notify), self.engine.snapshot(self.now)
        outbox.record(self.state.database, receivers, snapshot, self.engine.alerts.explain)
        self.state.commit()

    async def _send(self, receiver, body):
        self.attempts.append(self.now)
        if self.error:
            raise self.error
        self.bodies.append(body)

    def owed(self):
        accounts = outbox.settle(self.state.database, self.courier.done).items()
        return {name: [o.notice.state for o in a.owed.values()] for name, a in accounts if a.owed}

    def deliver(self, after=0):
        self.now += after
        account = outbox.settle(self.state.database, self.courier.done).get(self.name)
        asyncio.run(
            self.courier.deliver(self.receiver, account or outbox.ReceiverQueue(), None, 60)
        )


def test_retries_back_off_and_keep_the_order(tmp_path):
    office = Office(tmp_path, HOOK)
    office.send(pairs(0, 1)), office.send(pairs(1))
    office.error, start = DeliveryError("down"), office.now
    for second in range(200):
        office.deliver(after=min(second, 1))
    assert [time - start for time in office.attempts] == [0, 1, 3, 7, 15, 31, 63, 123, 183]
    office.error = None
    office.deliver(after=60), office.deliver(after=60)
    assert [body["state"] for body in office.bodies] == ["firing", "resolved"]
    assert (office.courier.sent, office.courier.failed, office.owed()) == (2, 9, {})


def test_a_receiver_that_asks_for_a_pause_gets_it(tmp_path):
    office = Office(tmp_path, HOOK)
    office.send(pairs(0, 1))
    office.error = DeliveryError("429", pause=30)
    office.deliver(), office.deliver(after=29), office.deliver(after=1)
    assert len(office.attempts) == 2


def test_what_cannot_be_delivered_is_dropped_and_counted(tmp_path, monkeypatch):
    office = Office(tmp_path, HOOK)
    office.send(pairs(0, 1))
    office.error = DeliveryError("400", final=True)
    office.deliver()
    assert (office.courier.dropped, office.owed()) == (1, {})
    monkeypatch.setattr(courier, "MAX_OWED", 1)
    office.error = DeliveryError("down")
    office.send(pairs(1)), office.send(pairs(0, 1)), office.deliver()
    assert (office.courier.dropped, office.owed()) == (2, {"webhook": ["firing"]})
    office.deliver(after=86401)
    assert (office.courier.dropped, office.owed()) == (3, {})


def test_alertmanager_is_reminded_only_while_the_alert_fires(tmp_path):
    office = Office(tmp_path, MANAGER)
    office.send(pairs(0, 1)), office.deliver()
    sent = len(office.bodies)
    office.deliver(after=59), office.deliver(after=1)
    assert len(office.bodies) == sent + 1
    assert office.bodies[-1][0]["endsAt"] > office.bodies[0][0]["endsAt"]
    office.send(pairs(1)), office.deliver(), office.deliver(after=600)
    assert len(office.bodies) == sent + 2


def test_each_receiver_is_owed_what_it_matches_once_and_across_a_restart(tmp_path):
    tickets, pages = (HOOK | {"match": {"severity": value}} for value in ("ticket", "page"))
    office = Office(tmp_path, HOOK, tickets, pages)
    office.send(pairs(0, 1)), office.wait(15), office.restart(), office.wait(15)
    assert office.owed() == {"webhook": ["firing"], "webhook-3": ["firing"]}


def test_a_reload_tells_a_new_receiver_and_ends_the_alert_under_its_old_labels(tmp_path):
    office = Office(tmp_path, HOOK)
    office.send(pairs(0, 1))
    office.reload(data(HOOK, MANAGER, rule=LOW | {"labels": {"severity": "ticket"}}))
    assert office.owed() == {
        "webhook": ["firing", "resolved", "firing"],
        "alertmanager": ["firing"],
    }
    office.deliver()
    assert [body["labels"]["severity"] for body in office.bodies] == ["page", "page", "ticket"]


def test_no_url_reaches_a_log_or_an_error(caplog):
    caplog.set_level(logging.DEBUG)

    def failure(url):
        with pytest.raises(DeliveryError) as caught:
            asyncio.run(post(NotifyConfig(webhook=url), {}))
        return str(caught.value), caught.value.final

    with Webhook() as hook:
        asyncio.run(post(NotifyConfig(webhook=f"{hook.url}/s3cret"), {"a": 1}))
        hook.status = 503
        assert failure(f"{hook.url}/s3cret") == ("it answered 503", False)
        hook.status = 400
        assert failure(f"{hook.url}/s3cret") == ("it answered 400", True)
    assert failure(f"http://u:s3cret@127.0.0.1:{free_port()}/s3cret") == (
        "Connection refused",
        False,
    )
    assert hook.bodies == [{"a": 1}]
    assert "s3cret" not in caplog.text


def test_secrets_are_read_afresh_for_each_request(tmp_path, monkeypatch):
    monkeypatch.setenv("MANAGER", "http://127.0.0.1:1/prefix/")
    receiver = NotifyConfig(alertmanager={"env": "MANAGER"}, token={"file": str(tmp_path / "t")})
    for token in ("one", "two"):
        (tmp_path / "t").write_text(token + "\n")
        url, headers = target(receiver)
        assert (url.path, headers["Authorization"]) == ("/prefix/api/v2/alerts", f"Bearer {token}")
