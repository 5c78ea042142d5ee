"""An alert says since when, and names the slice that changed, not the one that was always weak."""

import asyncio
import json
import threading
from urllib.parse import parse_qsl, urlsplit

import pytest

from monitor import Monitor
from monitor.alerts import incidents
from monitor.alerts.explaining import ExplanationRequest
from monitor.alerts.notify import sender
from monitor.events.table import Records
from monitor.events.values import iso
from monitor.runners.service import explainer
from monitor.runners.service.delivery import Delivery
from monitor.runners.service.writer import Writer
from tests.support.alerting import START, Rig, pairs, with_rules
from tests.support.basics import run

MODEL = {"windows": {"hour": {"duration": "1h"}}, "segments": ["country"]}
LOW = {"metric": "recall", "window": "hour", "below": 0.77}
FALLING = {"metric": "recall", "falls_below": 0.77, "design_effect": 1}
ONSET = START - 3600
WHERE = "Nearly all of it is country=US: 0.90 to 0.70, 180 extra misses."


def events():
    """Every ten minutes. BR is always weak, and in the last hour US falls."""
    for time in range(int(START) - 6 * 3600, int(START), 600):
        misses = 45 if time >= ONSET else 15
        yield from pairs(150 - misses, misses, country="US", timestamp=time)
        yield from pairs(4, 16, country="BR", timestamp=time)


def alerted(rule, **model):
    top = {"external_url": "https://monitor.example"}
    monitor = Monitor(with_rules(rule, top=top, **MODEL | model), clock=lambda: START)
    monitor.observe_many(list(events()))
    return next(alert for alert in monitor.alerts() if alert["state"] == "firing")


@pytest.mark.parametrize("rule", [LOW, FALLING])
def test_an_alert_names_the_onset_and_the_slice_and_links_to_them(rule):
    alert = alerted(rule)
    when = "from about 14 November 2023 21:15 UTC"
    assert iso(ONSET) == "2023-11-14T21:15:00Z"
    assert alert["explanation"] == f"Recall of 1 fell from 0.82 to 0.64, {when}. {WHERE}"
    assert alert["description"].startswith(alert["explanation"])
    query = dict(parse_qsl(urlsplit(alert["url"]).query))
    assert query.pop("from") < iso(ONSET)
    assert {"segment": "country", "value": "US", "metric": "recall"}.items() <= query.items()


def test_an_alert_on_one_slice_gives_that_slices_own_figures():
    alert = alerted(LOW | {"segment": "country", "min_support": 200})
    assert alert["explanation"].startswith("Within country=US: Recall of 1 fell from 0.90 to 0.70")


def test_without_history_the_window_is_set_against_the_earlier_cases():
    windows = MODEL["windows"] | {"day": {"duration": "1d"}}  # or the earlier rows are too old
    alert = alerted(LOW, history=False, windows=windows)
    assert alert["explanation"].endswith(f"the earlier cases. {WHERE}")


def test_a_figure_that_cannot_fall_has_only_its_description():
    alert = alerted({"metric": "pairs", "window": "hour", "above": 5})
    assert alert["explanation"] is None
    assert "pairs is 1,020" in alert["description"]


def test_replay_explains_with_what_was_known_at_the_time(tmp_path):
    (config := tmp_path / "c.yaml").write_text(json.dumps(with_rules(LOW, **MODEL)))
    (file := tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, events())))
    printed = run("replay", file, "--config", config).stdout
    assert "from about 14 November 2023 21:15 UTC. " in printed
    assert "country=US: 0.90 to 0.70" in printed


def test_incidents_outlive_a_restart_and_only_ended_ones_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(incidents, "MAX_ENDED", 2)
    stuck = {"name": "Stuck", "metric": "pairs", "window": "w", "above": 0}
    r = Rig(
        with_rules(LOW | {"window": "w", "min_support": 1}, stuck, windows={"w": {"last": 1}}),
        tmp_path,
    )
    for _ in range(3):
        r.send(pairs(0, 1)), r.restart(10), r.send(pairs(1)), r.restart(10)
    r.send(pairs(0, 1)), r.restart()
    found = [own.to_dict(None) for own in r.engine.alerts.incidents.newest_first()]
    assert [(own["alert"], own["start"], own["end"]) for own in found] == [
        ("A", iso(START + 60), None),
        ("A", iso(START + 40), iso(START + 50)),
        ("A", iso(START + 20), iso(START + 30)),
        ("Stuck", iso(START), None),
    ]
    assert (found[1]["value"], found[1]["labels"]["class"]) == (0, "1")


@pytest.mark.parametrize("slow", [False, True])
def test_neither_the_page_nor_ingest_waits_for_a_slow_explanation(tmp_path, monkeypatch, slow):
    bodies, may_answer, answer = asyncio.Queue(), threading.Event(), ExplanationRequest.answer
    monkeypatch.setattr(sender, "post", lambda _, body: bodies.put(body))
    monkeypatch.setattr(explainer, "MAX_WAIT", 0.05 if slow else 60)
    monkeypatch.setattr(
        ExplanationRequest, "answer", lambda own: may_answer.wait(30) and answer(own)
    )
    top = {
        "notify": [{"webhook": "http://127.0.0.1:1/"}],
        "external_url": "https://monitor.example",
    }
    rig = Rig(with_rules(LOW, top=top, **MODEL), tmp_path)
    rig.apply(list(events()))

    async def serve():
        writer = Writer(rig.state, lambda: START + 15)
        delivery = Delivery(writer)
        writer.listeners.append(delivery.evaluated)
        tasks = [asyncio.create_task(work) for work in (delivery.run(), writer.tick_forever())]
        if slow:
            first = await bodies.get()
            assert (first["state"], first["explanation"]) == ("firing", None)
            assert (await writer.submit(Records(pairs(1)), None, None)).accepted == 1
        may_answer.set()
        body = await bodies.get()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await writer.close()
        return body

    body = asyncio.run(asyncio.wait_for(serve(), 30))
    assert (body["follow_up"], body["segments"][0]["value"]) == (slow, "US")
    assert WHERE in body["description"]
    assert "value=US" in body["url"]
