from itertools import product

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from pytest import approx, mark
from sklearn.metrics import recall_score

from monitor import Monitor
from monitor.config.load import validate
from monitor.engine.engine import Engine
from monitor.events.table import Columns
from monitor.output.prometheus import text
from monitor.output.prometheus.collector import SeriesCollector
from monitor.output.prometheus.estimate import series_per_version
from monitor.output.prometheus.series import series_of
from tests.support.alerting import START, pairs, with_rules
from tests.support.basics import HOSTILE
from tests.support.monitors import config, monitor_of, scrape
from tests.support.servers import sample

WINDOWS = {"a": {"last": 500}, "b": {"lifetime": True}}


def busy_engine():
    random = np.random.default_rng(0)
    engine = Engine(validate(config(segments=["s"], windows=WINDOWS)), 0)
    table = {"score": random.random(900), "actual": random.choice([0, 1, None], 900)}
    engine.apply(Columns(table | {"s": random.choice(HOSTILE, 900)}), 0)
    return engine


def test_the_services_scrape_equals_prometheus_clients():
    series, registry = series_of(busy_engine().snapshot(0)), CollectorRegistry()
    registry.register(SeriesCollector(lambda: series))
    ours, theirs = text.render(series).decode(), generate_latest(registry).decode()
    assert list(text_string_to_metric_families(ours)) == list(
        text_string_to_metric_families(theirs)
    )


def test_the_estimate_of_series_is_close_above_the_real_number():
    engine = busy_engine()
    real = text.render(series_of(engine.snapshot(0))).count(b'window="')
    assert real <= series_per_version(engine.config, "m", len(HOSTILE)) <= 1.1 * real


@mark.parametrize("rule", [{"below": 0.77}, {"falls_below": 0.77, "design_effect": 1}])
def test_the_estimate_counts_each_series_of_an_explained_alert(rule):
    windows = {"hour": {"duration": "1h"}}
    watched = with_rules(rule | {"metric": "recall", "window": "hour"}, windows=windows)
    monitor = Monitor(watched, clock=lambda: START)
    for hours, misses in ((3, 30), (2, 30), (0.5, 150)):
        monitor.observe_many(pairs(300 - misses, misses, timestamp=START - hours * 3600))
    page = scrape(monitor)
    assert "\nevalmon_alert_info{" in page
    sizes = [series_per_version(validate(c), "m", 0) for c in (watched, watched | {"alerts": []})]
    assert sizes[0] - sizes[1] == page.count("\nevalmon_alert_")


def test_counts_are_zero_filled_and_ratios_are_not():
    empty = scrape(monitor_of())
    assert sample(empty, "evalmon_true_positives", **{"class": "1"}) == 0
    assert sample(empty, "evalmon_confusion_pairs", actual="1", predicted="0") == 0
    assert "_ratio" not in empty


def test_a_withheld_figure_has_only_its_range_and_leaves_other_versions_alone():
    monitor = monitor_of(weight="w", segments=["s"])
    monitor.observe_many(pairs(30, 10, version="doubted", s="a"))
    monitor.observe_many(pairs(30, 10, version="sound", s="a", w=2))
    lines = scrape(monitor).splitlines()
    doubted, sound = ("\n".join(x for x in lines if f'"{v}"' in x) for v in ("doubted", "sound"))
    positive = {"class": "1"}
    for name in ("recall_ratio", "segment_recall_ratio", "false_negative_rate_ratio", "accuracy_r"):
        assert (f"evalmon_{name}" in doubted, f"evalmon_{name}" in sound) == (False, True)
    for name in ("recall", "false_negative_rate"):  # of which the second otherwise has no bounds
        assert sample(doubted, f"evalmon_{name}_lower_ratio", **positive) == 0
        assert sample(doubted, f"evalmon_{name}_upper_ratio", **positive) == 1
    assert sample(doubted, "evalmon_true_positives", **positive) == 30
    assert sample(doubted, "evalmon_window_withheld", code="weight_never_sent") == 1
    assert "false_negative_rate_lower" not in sound
    assert "evalmon_window_withheld" not in sound


def test_a_large_matrix_stays_out_of_the_scrape():
    assert "evalmon_confusion_pairs" not in scrape(monitor_of(classes=list(range(11))))


@mark.parametrize("classes", [2, 30])
def test_each_version_and_window_has_its_own_figures(classes):
    random = np.random.default_rng(0)
    table = {"version": random.choice(["v1", "v2", "v3"], 3000)}
    table |= {
        "prediction": random.integers(0, 2, 3000),
        "actual": random.choice([0, 1, None], 3000),
    }
    monitor = monitor_of(windows=WINDOWS, classes=list(range(classes)))
    monitor.observe_many(table | {"id": np.arange(3000)})
    page = scrape(monitor)
    for version, (window, last) in product(["v1", "v2", "v3"], [("a", 500), ("b", 3000)]):
        own = table["version"] == version
        paired = np.flatnonzero(own & np.not_equal(table["actual"], None))
        actual, predicted = (table[n][paired[-last:]].astype(int) for n in ("actual", "prediction"))
        where = {"version": version, "window": window}
        for name in (0, 1):
            found = sample(page, "evalmon_recall_ratio", **where, **{"class": str(name)})
            assert found == approx(recall_score(actual, predicted, pos_label=name))
        assert sample(page, "evalmon_coverage_ratio", **where) == approx(len(paired) / own.sum())
