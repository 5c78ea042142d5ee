import re
from urllib.parse import urlencode

import pytest
import yaml

from monitor.config.load import load, validate
from monitor.core.errors import ConfigError
from monitor.output.prometheus import rules
from tests.deploy.rule_inputs import (
    CONFIG,
    MODELS,
    RULE,
    SLICE,
    SOURCES,
    firing,
    gives,
    rule_tester,
    scraped,
    series,
)
from tests.deploy.tools import EXAMPLE, TRICKY, pairs, tool
from tests.support.basics import ROOT, eventually, run
from tests.support.servers import Alertmanager, Prometheus, Service, Webhook


@pytest.fixture
def promtool(tmp_path):
    return rule_tester(tmp_path)


def test_the_shipped_rules_pass_promtool():
    shipped = ROOT / "deploy/prometheus/rules.yml"
    assert "SUCCESS" in tool("promtool", "check", "rules", "--lint-fatal", shipped)


def test_an_alert_fires_and_resolves_in_the_minute_that_evalmon_says_so(promtool):
    inputs = scraped("1x9", "1x9", "0 0 1 1 0 0")
    promtool(inputs, firing(1), firing(2, "RecallLow"), firing(3, "RecallLow"), firing(4))


def test_a_page_does_not_resolve_while_evalmon_is_down(promtool):
    outage = "1 1 stale _x1997"
    inputs = scraped(f"{outage} 1x9", "1 1 0x1997 1x9", f"{outage} 1 0")
    promtool(
        inputs,
        firing(2, "RecallLow"),
        firing(1999, "RecallLow", "EvalmonDown"),
        firing(2000, "RecallLow"),
        firing(2001),
    )


def test_a_page_does_not_resolve_when_the_target_leaves_discovery(promtool):
    promtool(scraped(*["1 1 stale"] * 3), firing(600, "RecallLow", "EvalmonDown"))


def test_a_healthy_instance_does_not_resolve_the_page_of_one_that_is_down(promtool):
    inputs = scraped("1 stale", "1 0x99", "1 stale") + scraped("1x99", "1x99", "0x99", "b")
    promtool(inputs, firing(90, "RecallLow", "EvalmonDown"))


def test_a_page_resolves_once_another_instance_has_taken_over(promtool):
    inputs = scraped(*["1 stale"] * 3) + scraped("_ 1x99", "_ 1x99", "_ 0x99", "b")
    promtool(inputs, firing(10, "RecallLow"), firing(17))


def test_a_page_resolves_when_a_running_evalmon_retires_the_version(promtool):
    promtool(scraped("1x9", "1x9", "1 1 stale"), firing(1, "RecallLow"), firing(2))


def test_an_alert_that_had_resolved_stays_so_in_an_outage(promtool):
    promtool(scraped("1 1 stale", "1 1 0x20", "1 0 stale"), firing(2), firing(9, "EvalmonDown"))


def test_an_alert_added_since_the_rules_were_made_still_pages(promtool):
    promtool(scraped("1x9", "1x9", "1x9", alert="New"), firing(1, "EvalmonUnknownAlert"))


@pytest.mark.parametrize("name", ["FigureWithheld", "OutcomesUnmatched"])
def test_a_built_in_alert_is_forwarded_with_its_cause(promtool, name):
    words = {"explanation": "Set {{ this }}.", "page_query": "model=fraud"}
    inputs = [series("up", "1x9"), series("evalmon_build_info", "1x9")]
    inputs.append(series("evalmon_alert_firing", "0 1 0", alert=name, model="fraud"))
    inputs.append(series("evalmon_alert_info", "_ 1 stale", alert=name, model="fraud", **words))
    notes = {"summary": f"{rules._BUILT_IN[name]}: model fraud", "description": "Set {{ this }}."}
    notes |= {"dashboard_url": "http://a/?model=fraud", "runbook_url": f"runbooks#{name.lower()}"}
    labels = {"job": "evalmon", "model": "fraud", "severity": "ticket"}
    expected = [{"exp_labels": labels, "exp_annotations": notes}]
    alert = {"eval_time": "1m", "alertname": name, "exp_alerts": expected}
    promtool(inputs, firing(0), firing(1, name), firing(2), alerts=[alert])


def test_instances_with_unequal_traffic_give_the_pooled_figures(promtool):
    inputs, window = [], {key: SLICE[key] for key in ("model", "version", "window")}
    for instance, (tp, fp, fn, tn) in {"a": (900, 50, 100, 950), "b": (1, 0, 9, 5)}.items():
        for name, labels, count in [
            ("true_positives", SLICE, tp),
            ("false_positives", SLICE, fp),
            ("false_negatives", SLICE, fn),
            ("accuracy_ratio", window, (tp + tn) / (tp + fp + fn + tn)),
            ("recall_ratio", SLICE, tp / (tp + fn)),
            ("precision_ratio", SLICE, tp / (tp + fp)),
            ("f1_ratio", SLICE, 2 * tp / (2 * tp + fp + fn)),
            ("pairs", window, tp + fp + fn + tn),
        ]:
            inputs.append(series(f"evalmon_{name}", f"{count} 0", instance, **labels))
    expected = {"recall": 901 / 1010, "precision": 901 / 951, "f1": 1802 / 1961}
    checks = [
        gives(f"sum by (class) (job:evalmon_{name}:ratio)", 0, ({"class": "fraud"}, value))
        for name, value in expected.items()
    ]
    # The mean of the two recalls would be 0.5. A minute later every count is 0.
    accuracy = gives("sum(job:evalmon_accuracy:ratio)", 0, ({}, 1856 / 2015))
    promtool(inputs, *checks, accuracy, gives('{__name__=~"job:.*"}', 1))


@pytest.mark.parametrize(
    ("alert", "family", "values", "labels"),
    [
        ("EvalmonReloadFailed", "config_last_reload_successful", "1x9 0x30", {}),
        ("EvalmonStorageFailing", "storage_healthy", "1x9 0x30", {}),
        ("EvalmonRefusingEvents", "event_requests_total", "1x9 2+1x30", {"code": "429"}),
        ("EvalmonDeliveryFailing", "notifications_failing", "0x9 1x30", {}),
        ("EvalmonSeriesLeftOut", "series_left_out", "0x8 900x30", {"detail": "classes"}),
        ("EvalmonNotificationsDropped", "notifications_dropped_total", "0x14 1x30", {}),
        ("EvalmonSqlDown", "sql_up", "1x9 0x30", {}),
        ("EvalmonSqlRowsSkipped", "sql_rows_without_cursor", "0x8 3x30", {}),
        ("EvalmonWorkerStateDamaged", "kafka_damaged_restores_total", "0x14 1x30", {}),
        ("EvalmonKafkaDown", "kafka_up", "1x9 0x30", {}),
        ("EvalmonKafkaOffsetsReset", "kafka_resets_total", "_x20 1x30", {}),
        ("EvalmonKafkaRecordsLost", "kafka_lost_records_total", "0x14 7x30", {}),
        ("EvalmonKafkaRecordsLost", "kafka_lost_records_total", "_x20 7x30", {}),
    ],
)
def test_each_fault_of_the_monitor_has_its_alert(promtool, alert, family, values, labels):
    inputs = [series("up", "1x40"), series(f"evalmon_{family}", values, **labels)]
    promtool(inputs, firing(9), firing(25, alert), config=CONFIG | SOURCES)


def test_a_delivery_that_works_on_a_retry_pages_nobody(promtool):
    failed = series("evalmon_notifications_failed_total", "0 1x30")
    sent = series("evalmon_notifications_sent_total", "0 0 1x30")
    failing = series("evalmon_notifications_failing", "0 1 0x30")
    promtool([series("up", "1x30"), failed, sent, failing], *map(firing, range(25)))


@pytest.mark.parametrize("text", TRICKY)
def test_names_stay_text(promtool, text):
    model = MODELS["fraud"] | {"windows": {"hour": {"last": 9}, text: {"last": 99}}}
    own = {"labels": {"team": text}, "annotations": {"summary": text}}
    rule = {"name": text, "metric": "pairs", "window": "hour", "shifts_by": 5}
    config = {"models": {text: model}, "alerts": [rule | own | {"compared_with": text}]}
    expected = {
        "exp_labels": {"job": "evalmon", "model": text, "version": text, "team": text},
        "exp_annotations": {
            "summary": text,
            "description": f"pairs is more than 5 from that of the window {text}: "
            f"model {text}, version {text}.",
            "dashboard_url": f"http://a/?{urlencode({'model': text, 'version': text})}",
            "runbook_url": "runbooks#a-figure-has-shifted",
        },
    }
    inputs = [series("evalmon_alert_firing", "1", alert=text, model=text, version=text)]
    alert = {"eval_time": "0m", "alertname": text, "exp_alerts": [expected]}
    promtool(inputs, firing(0, text), config=config, alerts=[alert])


def test_an_explanation_and_its_link_are_passed_on_and_leave_the_alert_the_same(promtool):
    words = {"explanation": "It is {{ US }}.", "page_query": "model=fraud&value=US"}
    inputs = scraped("1x9", "1x9", "1x9")
    inputs.append(series("evalmon_alert_info", "_ 1x8", alert="RecallLow", **SLICE, **words))
    own = "recall is below 0.7: model fraud, version v1, window hour, class fraud."

    def expected(minute, description, query):
        notes = {"description": description, "dashboard_url": f"http://a/?{query}"}
        notes |= {
            "summary": "recall is below 0.7",
            "runbook_url": "runbooks#a-figure-is-past-its-limit",
        }
        labels = {"job": "evalmon", "severity": "page", **SLICE}
        alerts = [{"exp_labels": labels, "exp_annotations": notes}]
        return {"eval_time": f"{minute}m", "alertname": "RecallLow", "exp_alerts": alerts}

    explained = expected(1, f"{words['explanation']} {own}", words["page_query"])
    promtool(inputs, alerts=[expected(0, own, urlencode(SLICE)), explained])


def test_a_name_that_prometheus_could_not_evaluate_is_refused():
    config = validate(CONFIG | {"alerts": [RULE | {"name": "caf\ufffd"}]})
    with pytest.raises(ConfigError, match="FFFD"):
        rules.document(config, "evalmon", "runbooks")


def test_every_shipped_alert_links_to_a_runbook_that_names_it():
    sections = {}
    for section in (ROOT / "docs/reference/runbooks.md").read_text().split("\n### ")[1:]:
        sections[re.sub(r"\W+", "-", section.partition("\n")[0].lower())] = section
    config = load(EXAMPLE).model_copy(update={"sources": validate(CONFIG | SOURCES).sources})
    groups = yaml.safe_load(rules.document(config, "evalmon", "runbooks"))["groups"]
    alerts = [rule for group in groups for rule in group["rules"] if "alert" in rule]
    assert {rule.name for rule in config.alerts} < {alert["alert"] for alert in alerts}
    for alert in alerts:
        anchor = alert["annotations"]["runbook_url"].removeprefix("runbooks#")
        assert alert["alert"] in sections[anchor]


def test_the_command_warns_of_paging_twice(tmp_path):
    config = tmp_path / "monitor.yaml"
    config.write_text(yaml.safe_dump(CONFIG | {"notify": [{"webhook": "http://127.0.0.1:1"}]}))
    both = run("generate", "rules", "--config", config)
    assert "twice" in both.stderr
    assert "RecallLow" in both.stdout
    health = run("generate", "rules", "--config", config, "--no-forward", "--job", "ml")
    assert (health.returncode, health.stderr) == (0, "")
    assert "RecallLow" not in health.stdout
    assert 'up{job="ml"}' in health.stdout


def test_the_command_objects_to_links_that_could_not_open():
    command = ("generate", "rules", "--config", EXAMPLE)
    relative = run(*command, "--runbook-url", "docs/reference/runbooks.md")
    assert (relative.returncode, "cannot open" in relative.stderr) == (0, True)
    refused = run(*command, "--external-url", "example.com")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "--external-url: expected a URL" in refused.stderr


def test_recall_falls_and_the_page_stands_until_recall_recovers(tmp_path):
    def statuses():
        alerts = [alert for body in hook.bodies for alert in body["alerts"]]
        return [a["status"] for a in alerts if a["labels"]["alertname"] == "RecallLow"]

    def evaluated_since_the_outage():
        return prometheus.query(f"count_over_time((up == 0 and on () {rules.HELD})[1m:1s]) > 2")

    config = CONFIG | {"evaluation_interval": "200ms"}
    with (
        Webhook() as hook,
        Alertmanager(tmp_path / "alertmanager", hook.url) as manager,
        Service(tmp_path / "evalmon", config) as service,
    ):
        file = service.write(
            "rules.yml", run("generate", "rules", "--config", service.config).stdout
        )
        alerting = {"alertmanagers": [{"static_configs": [{"targets": [manager.address]}]}]}
        more = {"rule_files": [str(file)], "alerting": alerting}
        flags = ["--rules.alert.resend-delay=1s"]
        with Prometheus(tmp_path / "prometheus", [service.address], flags, **more) as prometheus:
            service.post(pairs(hits=90, misses=10, version="v1"))
            recall = eventually(lambda: prometheus.query('job:evalmon_recall:ratio{version="v1"}'))
            assert (recall[0]["value"][1], statuses()) == ("0.9", [])

            service.post(pairs(hits=40, misses=60, version="v1"))
            assert eventually(statuses) == ["firing"]
            labels = hook.bodies[0]["alerts"][0]["labels"]
            assert (
                labels == {"alertname": "RecallLow", "job": "evalmon", "severity": "page"} | SLICE
            )

            service.kill()
            eventually(evaluated_since_the_outage)
            service.start()
            eventually(lambda: prometheus.query("up == 1"))
            assert statuses() == ["firing"]

            service.post(pairs(hits=100, version="v1"))
            eventually(lambda: statuses() == ["firing", "resolved"])
