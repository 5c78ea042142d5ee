"""Generated rules and dashboards for a config with patterns and labels."""

import json

import yaml

from monitor.config.load import parse
from monitor.output import grafana
from monitor.output.prometheus import rules
from tests.deploy.tools import tool

CONFIG = parse("""
    models:
      "a.b": {labels: {team: mail}}
      "c|d": {labels: {team: mail}}
      risk_own: {labels: {team: special}}
      risk_*: {classes: [0, 1], labels: {team: risk}}
      "*":
    alerts: [defaults, {name: Quiet, model: [risk_*, a.b, "x*"], no_outcomes_for: 1h}]
""")
NAMES = ["a.b", "aXb", "c|d", "c", "risk_own", "risk_eu", "xyz", "other"]


def test_prometheus_gives_each_alert_the_labels_that_evalmon_does(tmp_path):
    text = rules.document(CONFIG, "evalmon")
    (tmp_path / "rules.yml").write_text(text)
    running = CONFIG.with_discovered(NAMES)
    alerts = [(rule.name, rule.model, rule.labels) for rule in running.alerts]
    alerts += [("OutcomesUnmatched", name, running.models[name].labels) for name in NAMES]
    firing = [
        f'evalmon_alert_firing{{job="evalmon", instance="i", alert="{name}", model="{model}"}}'
        for name, model, _ in alerts
    ]
    expected = [
        f'{{alertname="{name}", model="{model}", team="{labels.get("team", "")}"}}'.replace(
            ', team=""', ""
        )
        for name, model, labels in alerts
    ]
    query = {
        "expr": 'count by (alertname, model, team) (ALERTS{model!=""})',
        "eval_time": "1m",
        "exp_samples": [{"labels": labels, "value": 1} for labels in expected],
    }
    inputs = [{"series": series, "values": "1 1"} for series in firing]
    test = {"input_series": inputs, "promql_expr_test": [query]}
    (tmp_path / "test.yml").write_text(
        yaml.safe_dump({"rule_files": ["rules.yml"], "tests": [test]})
    )
    assert "SUCCESS" in tool("promtool", "test", "rules", tmp_path / "test.yml")


def test_models_that_share_their_rules_add_no_rules_and_no_queries():
    def sizes(models):
        config = parse(json.dumps({"models": {name: {"classes": [0, 1]} for name in models}}))
        boards = (grafana.document(config, kind) for kind in grafana.BUILDERS)
        return rules.document(config, "evalmon").count("- alert:"), "".join(boards).count('"expr"')

    assert sizes(["*"]) == sizes([f"m{number}" for number in range(50)])
