"""Generated queries give the adjusted figures, which the exact counts in the scrape would not."""

import json

from prometheus_client.parser import text_string_to_metric_families
from pytest import approx

from monitor.config.load import load
from monitor.output import grafana as dashboards
from tests.deploy.rule_inputs import gives, rule_tester, series
from tests.deploy.viewer import Viewer
from tests.support.alerting import pairs
from tests.support.basics import eventually
from tests.support.monitors import config, monitor_of, scrape
from tests.support.servers import Prometheus, Service

SAMPLED = {"outcomes": {"sampled_by": "prediction"}}
PASSES = [{"prediction": 0}] * 9


def scraped(**instances):
    for instance, (model, events) in instances.items():
        monitor = monitor_of(**model)
        monitor.observe_many(events)
        for family in text_string_to_metric_families(scrape(monitor)):
            for s in family.samples:
                if "window" in s.labels:
                    labels = {name: value for name, value in s.labels.items() if value}
                    yield series(s.name, str(s.value), instance, **labels)


def pooled_is(name, *value):
    return gives(f"round(1e6 * sum(job:evalmon_{name}))", 0, *(({}, round(1e6 * x)) for x in value))


def test_pooling_takes_adjusted_figures_and_has_none_while_one_is_unknown(tmp_path):
    inputs = list(scraped(sampled=(SAMPLED, pairs(10, 1) + PASSES), plain=({}, pairs(20, 5))))
    recall, precision = 'recall:ratio{class="1"}', pooled_is('precision:ratio{class="1"}', 1)
    check = rule_tester(tmp_path)
    check(inputs, pooled_is(recall, 30 / 45), pooled_is("accuracy:ratio", 30 / 45), precision)
    inputs += scraped(unreviewed=(SAMPLED, pairs(7) + PASSES))
    check(inputs, pooled_is(recall), pooled_is("accuracy:ratio"), precision)


def test_pooling_has_no_figure_while_any_instance_withholds_it(tmp_path):
    inputs = list(scraped(doubted=({"weight": "never_sent"}, pairs(10, 1))))
    absent = [pooled_is(f"{name}:ratio") for name in ("recall", "f1", "accuracy")]
    rule_tester(tmp_path)(inputs, *absent)
    rule_tester(tmp_path)([*inputs, *scraped(plain=({}, pairs(20, 5)))], *absent)


def test_the_quality_dashboard(tmp_path):
    own = config(amount="usd", segments=["shop"], **SAMPLED)
    with (
        Service(tmp_path / "evalmon", own) as service,
        Prometheus(tmp_path / "prometheus", [service.address]) as prometheus,
    ):
        service.post([row | {"shop": "a", "usd": 3} for row in pairs(30, 1) + PASSES])
        eventually(lambda: prometheus.query("evalmon_pairs == 31"))
        board = json.loads(dashboards.document(load(service.config), "quality"))
        viewer = Viewer(prometheus, board)
        assert viewer.read("Recall", 0) == viewer.read("Accuracy", 0) == {(): 0.75}
        assert viewer.read("F1", 0) == {(): approx(6 / 7)}
        assert viewer.read("Lowest recall", 0, "value") == {("a",): 0.75}
        assert set(viewer.read("Adjustments", 0, "adjustment")) == {("sampling",)}
        assert viewer.read("Counted and adjusted", 5, "class")["1",] == 10
        assert viewer.read("Amount missed", 0) == {(): 30}
