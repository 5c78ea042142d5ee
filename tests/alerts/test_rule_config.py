import re

import pytest

from monitor.config.load import load, parse
from monitor.config.sections.alerts import AlertConfig
from monitor.config.sections.notify import NotifyConfig
from monitor.core.errors import ConfigError
from tests.support.basics import ROOT

MODEL = "models:\n  m: {classes: [0, 1], windows: {w: {last: 5}}}\n"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("metric: recall, window: w", "needs a condition"),
        ("metric: recall, below: 0.5", "`below` needs `window`"),
        ("falls_below: 0.5", "`falls_below` needs `metric`"),
        ("metric: recall, falls_below: 80", "expected `baseline` or a number between"),
        ("metric: recall, falls_below: nan", "expected `baseline` or a number between"),
        ("metric: recall, falls_below: 0.8, design_effect: 0.5", "at least 1"),
        ("metric: amount_recall, falls_below: 0.8", "use `below`, with `confidence: true`"),
        ("metric: specificity, class: each, falls_below: 0.8", "name one class, or use `below`"),
        ("metric: recall, window: w, below: 0.5, versions: []", "at least 1"),
        ("no_predictions_for: 5m, versions: [a]", "`versions` does not go with"),
        ("new_class_after: 1d", "use `rejected_above`, or remove `classes`"),
        ("metric: mcc, falls_below: 0.8", "a detector watches one of recall"),
        ("metric: estimated_recall, detector: adwin", "a detector watches one of recall"),
        ("metric: recall, falls_below: 0.8, average: macro", "`average` does not go with"),
        ("metric: recall, window: w, below: 0.5, falls_below: 0.8", "make two alerts"),
        ("metric: recall, detector: adwin, threshold: 5", "adwin has no `threshold`"),
        ("no_predictions_for: 5m, window: w", "`window` does not go with `no_predictions_for`"),
        ("rejected_above: 0.1, resolve_at: 0.2", "at most `rejected_above`"),
        ("metric: recall, window: w, shifts_by: 0.1", "needs `compared_with`"),
        ("metric: recall, window: w, shifts_by: 0.1, compared_with: w", "a window other than"),
        ("metric: recall, window: w, shifts_by: 0.1, compared_with: x", "has no window 'x'"),
    ],
)
def test_a_mistake_in_a_rule_gives_its_line_and_fix(rule, message):
    with pytest.raises(ConfigError, match=f"config:4.*{re.escape(message)}"):
        parse(f"{MODEL}alerts:\n  - {{name: A, {rule}}}")


@pytest.mark.parametrize(
    ("receiver", "message"),
    [
        ("webhook: hooks.example/s3cret", "begins with http"),
        ("webhook: 'http://127.0.0.1:s3cret/'", "begins with http"),
        ("webhook: [http://127.0.0.1/s3cret]", "begins with http"),
        ("webhook: {env: A, file: b}", "either `file` or `env`"),
        ("webhook: http://127.0.0.1/, token: s3cret", "{env: NAME}"),
        ("name: x", "exactly one of"),
        ("alertmanager: http://127.0.0.1/s3cret, format: slack", "only to a webhook"),
    ],
)
def test_a_mistake_in_a_receiver_does_not_repeat_its_secret(receiver, message):
    with pytest.raises(ConfigError, match=f"config:4.*{re.escape(message)}") as caught:
        parse(f"{MODEL}notify:\n  - {{{receiver}}}")
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("name", ["monitor", "minimal", "multiclass"])
def test_the_examples_load_and_watch_for_silence(name):
    kinds = {rule.kind for rule in load(ROOT / f"config/{name}.yaml").alerts}
    assert {"falls_below", "no_predictions"} <= kinds


@pytest.mark.parametrize("section", [AlertConfig, NotifyConfig])
def test_the_docs_have_every_key(section):
    text = (ROOT / "docs/reference/config.md").read_text()
    keys = [field.alias or name for name, field in section.model_fields.items()]
    assert [key for key in keys if f"`{key}`" not in text] == []
