"""Inputs and expectations for `promtool test rules`."""

import json

import yaml

from monitor.config.load import validate
from monitor.output.prometheus import rules
from tests.deploy.tools import tool

MODELS = {"fraud": {"classes": ["legit", "fraud"], "positive": "fraud"}}
MODELS["fraud"]["windows"] = {"hour": {"last": 100}}
RULE = {"name": "RecallLow", "metric": "recall", "window": "hour", "below": 0.7}
CONFIG = {"models": MODELS, "alerts": [RULE | {"labels": {"severity": "page"}}]}
SOURCES = {
    "sources": [
        {"kafka": {"brokers": "127.0.0.1:1", "topics": ["events"]}},
        {"sql": {"url": "sqlite:///events.db", "query": "select * from events", "cursor": "at"}},
    ]
}
SLICE = {"model": "fraud", "version": "v1", "window": "hour", "class": "fraud"}


def series(name, values, instance="a", **labels):
    labels = {"job": "evalmon", "instance": instance, **labels}
    return {"series": name + braces(labels), "values": values}


def braces(labels):
    spelt = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in labels.items())
    return "{" + ",".join(spelt) + "}"


def scraped(alive, up, firing, instance="a", alert="RecallLow"):
    """An instance's series, one sample a minute."""
    return [
        series("up", up, instance),
        series("evalmon_build_info", alive, instance),
        series("evalmon_events_total", alive, instance, model="fraud"),
        series("evalmon_alert_firing", firing, instance, alert=alert, **SLICE),
    ]


def gives(expression, minute, *samples):
    expected = [{"labels": braces(labels), "value": value} for labels, value in samples]
    return {"expr": expression, "eval_time": f"{minute}m", "exp_samples": expected}


def firing(minute, *alerts):
    """Exactly these alerts fire."""
    expression = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return gives(expression, minute, *(({"alertname": alert}, 1) for alert in alerts))


def rule_tester(tmp_path):
    def check(inputs, *expectations, config=CONFIG, alerts=()):
        text = rules.document(validate(config), "evalmon", "runbooks")
        (tmp_path / "rules.yml").write_text(text)
        case = {"interval": "1m", "input_series": inputs, "promql_expr_test": list(expectations)}
        case["alert_rule_test"] = list(alerts)
        order = [group["name"] for group in yaml.safe_load(text)["groups"]]
        plan = {"rule_files": ["rules.yml"], "group_eval_order": order, "tests": [case]}
        (tmp_path / "test.yml").write_text(yaml.safe_dump(plan))
        tool("promtool", "test", "rules", tmp_path / "test.yml")

    return check
