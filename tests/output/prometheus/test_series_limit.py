import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import yaml

from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Columns
from monitor.output.prometheus import text
from monitor.output.prometheus.estimate import DETAILS, series_per_version
from monitor.output.prometheus.series import series_of
from tests.support.basics import run
from tests.support.monitors import config, monitor_of, scrape
from tests.support.servers import ServiceInThread, sample

WINDOWS = {"a": {"last": 5000}, "b": {"lifetime": True}}
RULE = {"name": "A", "model": "m", "metric": "accuracy", "window": "a", "below": 0.9}


def rows(classes, values=5, versions=2, size=4000, **more):
    random = np.random.default_rng(0)
    sizes = {"prediction": classes, "actual": classes, "s": values, "version": versions}
    table = {name: random.integers(0, most, size) for name, most in sizes.items()}
    return table | {name: [value] * size for name, value in more.items()}


def snapshot_of(tables, **model):
    model |= {"windows": WINDOWS, "segments": ["s"], "scores": False}
    config = {"models": dict.fromkeys(tables, model), "alerts": [RULE | {"segment": "s"}]}
    engine = Engine(validate(config), 0)
    for name, table in tables.items():
        engine.apply(Columns(table), 0, name)
    engine.evaluate(0)
    return engine.snapshot(0)


def lines(snapshot, limit):
    limits = snapshot.config.limits.model_copy(update={"series": limit})
    limited = replace(snapshot, config=snapshot.config.model_copy(update={"limits": limits}))
    page = text.render(series_of(limited)).decode()
    return {line for line in page.splitlines() if not line.startswith("#")}


def detail_of(line):
    if line.startswith("evalmon_segment_"):
        return "segment_classes" if 'class="' in line else "segments"
    if line.startswith("evalmon_confusion_"):
        return "confusion"
    others = 'class="' in line and 'class="1"' not in line and "evalmon_alert_" not in line
    return "classes" if others else "overall"


def left_out(page, model="m"):
    own = "\n".join(line for line in page if line.startswith("evalmon_series_left_out"))
    return {d: sample(own, "evalmon_series_left_out", model=model, detail=d) for d in DETAILS}


def test_the_finest_detail_goes_first_and_what_stays_is_unchanged():
    snapshot = snapshot_of({"m": rows(8)}, classes=list(range(8)), positive=1)
    whole = {line for line in lines(snapshot, 10**9) if "left_out" not in line}
    floor, seen = len(lines(snapshot, 1)), set()
    for limit in [1, *range(floor, len(whole) + 100, 19)]:
        page = lines(snapshot, limit)
        dropped = left_out(page)
        gone = tuple(detail for detail in DETAILS if dropped[detail])
        seen.add(gone)
        assert len(page) <= max(limit, floor)
        assert whole - page == {line for line in whole if detail_of(line) in gone}
        assert all("left_out" in line for line in page - whole)
        assert sum(dropped.values()) == len(whole - page)
    assert seen == {DETAILS[start:] for start in range(5)}


def test_the_ranges_of_withheld_figures_count_towards_the_limit():
    snapshot = snapshot_of({"m": rows(8)}, classes=list(range(8)), positive=1, weight="never_sent")
    floor, whole = len(lines(snapshot, 1)), lines(snapshot, 10**9)
    assert any(line.startswith("evalmon_specificity_lower_ratio") for line in whole)
    assert all(len(lines(snapshot, limit)) <= limit for limit in range(floor, len(whole), 150))


def test_one_huge_model_leaves_the_others_their_detail():
    page = lines(snapshot_of({"m": rows(200), "small": rows(3)}), 5000)
    assert left_out(page)["classes"] > 5000
    assert not any(left_out(page, "small").values())


def test_detail_that_is_left_out_is_not_computed():
    snapshot = snapshot_of({"m": rows(1000, values=100, versions=3, size=20_000)})
    tracemalloc.start()
    page = lines(snapshot, 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(left_out(page).values()) > 3_000_000
    assert peak < 10e6  # the values alone would take 24 MB as an array


def test_the_collector_keeps_to_the_limit():
    monitor = monitor_of(classes=[0, 1], segments=["s"], top={"limits": {"series": 300}})
    monitor.observe_many(rows(2, values=50, versions=1))
    page = [line for line in scrape(monitor).splitlines() if not line.startswith("#")]
    assert len(page) <= 300
    assert left_out(page)["segment_classes"] == 50 * 2 * 6


def test_the_services_own_series_count_towards_the_limit(tmp_path):
    def page():
        return [line for line in service.http.get("/metrics").text.splitlines() if line[0] != "#"]

    def limit(series):
        service.write("monitor.yaml", own | {"limits": {"series": series}})
        service.http.post("/-/reload").raise_for_status()

    own = config(classes=[0, 1, 2], scores=False)
    with ServiceInThread(tmp_path, own, "--enable-reload") as service:
        service.post([{"prediction": p, "actual": a} for p in range(3) for a in range(3)])
        whole = len(page())
        limit(whole + 20)  # room is also kept for series that may be absent
        assert len(page()) == whole
        limit(whole - 1)
        assert left_out(page())["confusion"] == 9


@pytest.mark.parametrize("classes", [3, 10, 60])
def test_the_estimate_for_learned_classes_is_never_under_the_scrape(classes):
    snapshot = snapshot_of({"m": rows(classes, versions=1)})
    real = sum('window="' in line for line in lines(snapshot, 10**9))
    assert real <= series_per_version(snapshot.config, "m", 5, classes) <= 1.05 * real
    assert real < series_per_version(snapshot.config, "m", 5)


def test_check_says_how_far_learned_classes_can_go(tmp_path):
    config = {"models": {"m": {"windows": WINDOWS}}}
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(config))
    said = run("check", "--config", tmp_path / "c.yaml").stdout
    assert f"up to {series_per_version(validate(config), 'm', 0):,} with 1,000 classes" in said
    assert "limits.series (500,000)" in said
