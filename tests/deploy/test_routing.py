"""What a generated alert carries: labels to route by, its figure, and links that open."""

import re

import httpx
import pytest
import yaml

from monitor.config.load import validate
from monitor.output.prometheus import rules
from tests.deploy.rule_inputs import CONFIG, RULE, SLICE, gives, rule_tester, scraped, series
from tests.deploy.tools import pairs
from tests.support.basics import eventually, run
from tests.support.servers import Alertmanager, Prometheus, Service, Webhook

TARGET = {"namespace": "ml", "team": "risk"}
WHERE = "model fraud, version v1, window hour, class fraud"


@pytest.fixture
def promtool(tmp_path):
    return rule_tester(tmp_path)


def on_kubernetes(inputs, **target):
    labels = "".join(f'{name}="{value}",' for name, value in (TARGET | target).items())
    return [each | {"series": each["series"].replace("{", "{" + labels, 1)} for each in inputs]


def value(values, instance="a"):
    return series("evalmon_alert_value", values, instance, alert="RecallLow", **SLICE)


def routed(minute, *alerts):
    expression = 'count by (alertname, namespace, team) (ALERTS{alertstate="firing"})'
    return gives(expression, minute, *(({"alertname": alert} | TARGET, 1) for alert in alerts))


def paged(minute, figure, instance="a"):
    annotations = {
        "summary": "recall is below 0.7",
        "description": f"recall is below 0.7: {WHERE}.{figure}",
        "dashboard_url": f"http://{instance}/?model=fraud&version=v1&window=hour&class=fraud",
        "runbook_url": "runbooks#a-figure-is-past-its-limit",
    }
    labels = SLICE | {"job": "evalmon", "severity": "page"}
    alert = {"exp_labels": labels, "exp_annotations": annotations}
    return {"eval_time": f"{minute}m", "alertname": "RecallLow", "exp_alerts": [alert]}


@pytest.mark.parametrize(("alert", "paged"), [("RecallLow",) * 2, ("New", "EvalmonUnknownAlert")])
def test_target_labels_stay_even_when_the_target_leaves_discovery(promtool, alert, paged):
    inputs = on_kubernetes(scraped(*["1 1 stale"] * 3, alert=alert))
    promtool(inputs, routed(1, paged), routed(2000, paged, "EvalmonDown"))


def test_a_job_that_never_had_a_target_pages_until_it_has_one(promtool):
    count = 'count by (alertname) (ALERTS{alertstate="firing"})'
    down = gives(count, 4, ({"alertname": "EvalmonDown"}, 1))
    promtool([series("up", "_x5 1x9")], down, gives(count, 6))


def test_an_instance_in_another_namespace_does_not_take_over_a_page(promtool):
    other = on_kubernetes(scraped("1x99", "1x99", "0x99", "b"), namespace="staging")
    promtool(on_kubernetes(scraped(*["1 stale"] * 3)) + other, routed(90, "RecallLow"))


def test_pooled_figures_keep_target_labels_and_pool_over_pods(promtool):
    inputs = []
    for pod, namespace, hits, misses in [("a", "ml", 9, 1), ("b", "ml", 1, 9), ("c", "dev", 1, 0)]:
        figures = {"true_positives": hits, "false_negatives": misses}
        for name, count in (figures | {"recall_ratio": hits / (hits + misses)}).items():
            inputs.append(series(f"evalmon_{name}", f"{count}", pod, pod=pod, namespace=namespace))
    expected = ({"namespace": "ml"}, 0.5), ({"namespace": "dev"}, 1)
    promtool(inputs, gives("sum by (namespace) (job:evalmon_recall:ratio)", 0, *expected))


def test_the_figure_follows_evalmon_stands_in_an_outage_and_is_never_made_up(promtool):
    alive = "1 1 1 1 stale"
    inputs = [*scraped(alive, "1 1 1 1 0x20", alive), value("0.4 0 stale 0.25 stale")]
    figures = {0: " It is 0.4.", 1: " It is 0.", 2: "", 3: " It is 0.25.", 20: " It is 0.25."}
    promtool(inputs, alerts=[paged(*each) for each in figures.items()])


def test_several_instances_page_once_with_the_worst_figure_and_its_page(promtool):
    inputs = [each for name in "abc" for each in scraped("1", "1", "1", name)]
    promtool([*inputs, value("0.6"), value("0.3", "b")], alerts=[paged(0, " It is 0.3.", "b")])


def test_links_use_the_external_url_and_an_own_description_keeps_the_figure():
    own = RULE | {"annotations": {"description": "Mine"}}
    config = validate(CONFIG | {"alerts": [own], "external_url": "https://example.com/evalmon/"})
    groups = yaml.safe_load(rules.document(config, "evalmon"))["groups"]
    found = [rule["annotations"] for group in groups for rule in group["rules"] if "alert" in rule]
    assert all(a["runbook_url"].startswith("https://example.com/evalmon/page/") for a in found)
    assert found[0]["dashboard_url"].startswith("https://example.com/evalmon/?{{")
    assert "model={{ urlquery $labels.model }}" in found[0]["dashboard_url"]
    assert found[0]["description"] == "Mine"
    assert "$value" in found[0]["details"]


def test_an_alert_reaches_the_receiver_of_its_namespace_with_links_that_open(tmp_path):
    silence = {"name": "Silent", "no_outcomes_for": "1s"}
    config = CONFIG | {"evaluation_interval": "200ms", "alerts": [RULE, silence]}
    with Webhook() as hook, Service(tmp_path / "evalmon", config) as service:
        manager = Alertmanager(tmp_path / "alertmanager", hook.url)
        routing = yaml.safe_load(manager.config.read_text())
        routing["receivers"].append({"name": "nobody"})
        only = {"receiver": "hook", "matchers": ['namespace="ml"']}
        routing["route"] |= {"receiver": "nobody", "routes": [only]}
        manager.write("config.yml", routing)
        text = run("generate", "rules", "--config", service.config).stdout
        target = {"targets": [service.address], "labels": TARGET}
        more = {
            "rule_files": [str(service.write("rules.yml", text))],
            "scrape_configs": [{"job_name": "evalmon", "static_configs": [target]}],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [manager.address]}]}]},
        }
        service.post(pairs(hits=40, misses=60, version="v 1&2"))
        flags = ["--rules.alert.resend-delay=1s"]
        with manager, Prometheus(tmp_path / "prometheus", (), flags, **more):
            eventually(lambda: len({b["commonLabels"]["alertname"] for b in hook.bodies}) == 2)
        heard = {b["commonLabels"]["alertname"]: b["alerts"][0] for b in hook.bodies}
        assert "It has been " in heard["Silent"]["annotations"]["description"]
        labels, notes = heard["RecallLow"]["labels"], heard["RecallLow"]["annotations"]
        where = SLICE | {"version": "v 1&2"}
        assert labels == {"alertname": "RecallLow", "job": "evalmon"} | where | TARGET
        assert notes["description"].endswith(" It is 0.4.")
        assert dict(httpx.URL(notes["dashboard_url"]).params) == where
        assert service.http.get(notes["dashboard_url"]).status_code == 200
        runbooks = service.http.get(notes["runbook_url"]).raise_for_status().text
        anchors = set(re.findall(r"/page/runbooks#([\w-]+)", text))
        assert {httpx.URL(notes["runbook_url"]).fragment, "evalmondown"} < anchors
        assert anchors <= set(re.findall(r' id="(.*?)"', runbooks))
        assert not re.search(r'href="(?!#|http)', runbooks)
