"""Defaults, patterns and labels: how a written config becomes rules on models."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.defaults import default_rules
from monitor.config.load import load, parse
from monitor.config.patterns import matches
from monitor.core.errors import ConfigError

QUIET = "{name: Quiet, no_outcomes_for: 1h"
HOOK = "{webhook: 'http://127.0.0.1:1'"


def rules(config):
    found = {name: [] for name in config.models}
    for rule in config.alerts:
        found[config.model_of(rule)].append(rule.name)
    return found


def defaults(config, name):
    names = [rule.name for rule in default_rules(name, config.models[name])]
    assert names
    return names


@given(st.text("ab*", max_size=6), st.text("ab", max_size=7))
def test_a_star_stands_for_any_text(pattern, name):
    assert matches(pattern, name) == bool(re.fullmatch(pattern.replace("*", ".*"), name))


def test_a_model_of_one_line_has_the_default_windows_and_rules():
    config = parse("models:\n  fraud:\n")
    spans = {name: (w.last, w.duration) for name, w in config.models["fraud"].windows.items()}
    assert spans == {
        "recent": (10_000, None),
        "day": (None, 86400),
        "week": (None, 7 * 86400),
        "total": (None, None),
    }
    assert rules(config) == {"fraud": defaults(config, "fraud")}


def test_a_list_of_alerts_has_the_defaults_only_if_it_says_so():
    def names(alerts):
        return rules(parse(f"models: {{m: }}\nalerts: {alerts}"))["m"]

    usual = defaults(parse("models: {m: }"), "m")
    assert (names(""), names("[]"), names(f"[{QUIET}}}]")) == (usual, [], ["Quiet"])
    assert names(f"[defaults, {QUIET}}}]") == ["Quiet", *usual]
    with pytest.raises(ConfigError, match=r"config:2: alerts\[0\]: .*`defaults`, not 'default'"):
        names("[default]")


def test_a_rule_replaces_the_default_of_its_name():
    config = parse("models: {m: }\nalerts: [defaults, {name: RowsRejected, rejected_above: 0.5}]")
    assert [r.rejected_above for r in config.alerts if r.name == "RowsRejected"] == [0.5]


def test_each_file_decides_whether_its_models_have_the_defaults(tmp_path):
    files = {
        "a": "models: {a: , a2: }",
        "b": f"models: {{b: }}\nalerts: [{QUIET}}}]",
        "c": "models: {c: }\nalerts: []",
        "d": f"models: {{'d_*': }}\nalerts: [defaults, {QUIET}}}]",
        "e": "models: {'*': }\nalerts: []",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    config = load(tmp_path).with_discovered(["d_1", "other"])
    usual = defaults(config, "a")
    expected = {"a": usual, "a2": usual, "b": ["Quiet"], "c": [], "d_1": ["Quiet", *usual]}
    assert rules(config) == expected | {"other": []}
    (tmp_path / "f.yaml").write_text("alerts: [defaults]")
    assert rules(load(tmp_path))["c"] == usual


def test_a_rule_covers_a_list_or_a_pattern_and_carries_each_models_labels():
    config = parse(f"""
        models:
          risk_eu: {{labels: {{team: risk, severity: ticket}}}}
          spam: {{labels: {{team: mail}}}}
          other:
          "risk_*": {{labels: {{team: new}}}}
          "*":
        alerts: [{QUIET}, model: [spam, "risk_*"], labels: {{severity: page}}}}]
    """).with_discovered(["risk_us", "stray", "spam"])
    assert config.discovered == ("risk_us", "stray")
    assert {rule.model: rule.labels for rule in config.alerts} == {
        name: {"team": team, "severity": "page"}
        for name, team in {"risk_eu": "risk", "spam": "mail", "risk_us": "new"}.items()
    }
    assert list(rules(config.with_discovered(["stray"]))) == ["risk_eu", "spam", "other", "stray"]


def test_a_model_that_a_rule_names_exists_before_its_first_event():
    config = parse(f"models: {{'*': }}\nalerts: [{QUIET}, model: fraud}}]")
    assert rules(config) == {"fraud": ["Quiet"]}


def test_a_pattern_skips_undeclared_models_whose_settings_do_not_suit_the_rule():
    config = parse("""
        models: {risk_eu: {segments: [country]}, "*": }
        alerts: [{name: A, model: risk_*, metric: accuracy, segment: country, falls_below: 0.9}]
    """)
    assert rules(config.with_discovered(["risk_us"])) == {"risk_eu": ["A"], "risk_us": []}


LOW = "{name: Low, metric: accuracy, below: 0.5"


@pytest.mark.parametrize(
    "text, message",
    [
        (f"models: {{a: , b: }}\nalerts: [{QUIET}}}]", "`model` is required"),
        (f"models: {{a: }}\nalerts: [{QUIET}, model: [a, 'x*']}}]", r"no model 'x\*'"),
        (f"models: {{a: }}\nalerts: [{QUIET}, model: []}}]", "this list is empty"),
        (f"models: {{'*': }}\nalerts: [{LOW}, window: hour}}]", "has no window 'hour'"),
        (f"models: {{'*': }}\nalerts: [{QUIET}}}, {QUIET}}}]", "another alert of this name"),
        (
            f"models: {{a: , b: {{windows: {{w: {{last: 1}}}}}}}}\n"
            f"alerts: [{LOW}, window: day, model: '*'}}]",
            "for model 'b': the model has no window 'day'",
        ),
        ("\nmodels: {a: {labels: {model: x}}}", "evalmon sets this label"),
        (f"models: {{a: }}\nnotify: [{HOOK}, match: {{model: 'x*'}}}}]", "no alert can meet"),
        (
            f"models: {{'*': }}\nalerts: [{QUIET}}}]\nnotify: [{HOOK}, match: {{model: 'r*'}}}}]",
            r"no receiver takes 'Quiet' of model '\*'",
        ),
    ],
)
def test_a_mistake_is_refused_at_its_line(text, message):
    with pytest.raises(ConfigError, match=f"^config:2: [^\n]*{message}[^\n]*$"):
        parse(text)


def test_a_receiver_matches_lists_and_patterns_and_may_leave_defaults_unmatched():
    match = "{model: [spam, 'risk_*'], team: ''}"
    (receiver,) = parse(f"models: {{'*': }}\nnotify: [{HOOK}, match: {match}}}]").notify
    wanted = [receiver.wants({"model": name}) for name in ("spam", "risk_eu", "spam2")]
    assert wanted == [True, True, False]
    assert not receiver.wants({"model": "spam", "team": "mail"})
