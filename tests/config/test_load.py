import codecs

import pytest

from monitor import ConfigError
from monitor.config.load import load, parse
from monitor.config.overrides import amend
from tests.support.basics import ROOT, run

GOOD = """\
models:
  fraud:
    classes: [no, yes]
    positive: yes
    segments: [country]
    windows:
      hour: {duration: 1h}
alerts:
  - name: Low
    metric: recall
    window: hour
    below: 0.7
"""
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefghi", "bcdefghij")  # noqa: B905
)


def test_class_names_are_read_as_typed():
    model = parse(GOOD.replace("[no, yes]", "[no, yes, null, 007, 1.0, TRUE, 1:30]")).models[
        "fraud"
    ]
    assert model.classes == ["no", "yes", "null", "007", "1", "true", "1:30"]


@pytest.mark.parametrize(
    "old, new, line, message",
    [
        ("windows:", "windoes:", 6, "did you mean 'windows'"),
        ("positive:", "Positive:", 4, "did you mean 'positive'"),
        ("    positive: yes\n", "    positive: yes\n    positive: no\n", 5, "already on line 4"),
        ("positive: yes", "positive: maybe", 4, "not one of the classes 'no', 'yes'"),
        ("    positive: yes\n", "", 9, "Add `class` or `average`"),
        ("[no, yes]", "[no, yes, no]", 3, "listed twice"),
        ("[no, yes]", "no, yes", 3, "expected a list"),
        ("1h", "1 fortnight", 7, "such as 90s"),
        ("1h", "60", 7, "a number and a unit"),
        ("1h", "1M", 7, "a number and a unit"),
        ("1h", "0s", 7, "at least 1ms"),
        ("duration: 1h", "last: 10,000", 7, "without separators"),
        ("duration: 1h", "last: 5, lifetime: true", 7, "exactly one of"),
        ("duration: 1h", "last: 5, offset: 1h", 7, "only to a window with a duration"),
        ("duration: 1h", "duration: 1h, resolution: 1ms", 7, "coarser resolution"),
        ("    segments", "\tsegments", 5, "spaces, not tabs"),
        ("segments: [country]", "fields: {is_fraud: actual}", 5, "go on the left"),
        (
            "segments: [country]",
            "outcomes: {horizon: 9d, assume: {class: no, after: 99d}}",
            5,
            "lengthen",
        ),
        ("metric: recall", "metric: recal", 10, "did you mean 'recall'"),
        ("window: hour", "window: huor", 11, "did you mean 'hour'"),
        ("below: 0.7", "below: 70", 12, "write 70% as 0.7"),
        ("below: 0.7", "below: 0,7", 12, "expected a number, such as 0.7"),
        ("below: 0.7", "below: nan", 12, "finite"),
        ("name: Low", 'name: "\\ud800"', 9, "not valid Unicode"),
        (GOOD, "", 1, "models: this key is required"),
        (GOOD, "just words", 1, "expected keys and values"),
        (GOOD, BOMB, 1, "aliases expanded"),
        (GOOD, "a: &a [*a]", 1, "aliases expanded"),
        (GOOD, "a: " + "[" * 100_000, 1, "nested deeper"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_gets_its_line_and_a_fix(old, new, line, message):
    with pytest.raises(ConfigError) as error:
        parse(GOOD.replace(old, new), "my.yaml")
    assert str(error.value).startswith(f"my.yaml:{line}: ")
    assert message in str(error.value)


@pytest.mark.parametrize("new, message", [("scores: false", "needs scores"), ("", "which class")])
def test_a_rule_that_could_never_have_data_is_refused(new, message):
    with pytest.raises(ConfigError, match=message):
        parse(GOOD.replace("recall", "roc_auc").replace("positive: yes", new))


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + GOOD.encode(),
        GOOD.replace("\n", "\r\n").encode(),
        ("---\n" + GOOD.replace("\n", "  \n\n")).encode(),
        GOOD.replace("1h", "'1 H'").replace("0.7", '"0.70"').encode(),
        GOOD.replace("{duration: 1h}", "{<<: {duration: 30m30m}}").encode(),
    ],
)
def test_a_config_as_editors_save_it_is_the_same_config(tmp_path, saved):
    (tmp_path / "c.yaml").write_bytes(saved)
    assert load(tmp_path / "c.yaml") == parse(GOOD)


@pytest.mark.parametrize(
    "content, message",
    [(GOOD.encode("utf-16"), "save it as UTF-8"), (b"#" * 11_000_000, "1 MiB"), (None, "No such")],
    ids=["utf-16", "huge", "missing"],
)
def test_check_refuses_an_unreadable_file_with_status_2(tmp_path, content, message):
    if content:
        (tmp_path / "c.yaml").write_bytes(content)
    result = run("check", "--config", tmp_path / "c.yaml")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("example", sorted(ROOT.glob("config/*.yaml")), ids=lambda p: p.name)
def test_the_examples_pass_check(example):
    result = run("check", "--config", example)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"{example} is valid") and "Estimated series" in result.stdout


@pytest.mark.parametrize(
    ("text", "days"), [("false", None), ("Off", None), ("true", 400), ("", 400), ("{keep: 9d}", 9)]
)
def test_history_is_off_only_when_the_file_says_so(text, days):
    model = parse(GOOD.replace("    windows:", f"    history: {text}\n    windows:")).models[
        "fraud"
    ]
    for own in (model, amend(model, beta=2)):
        assert (own.history and own.history.keep / 86400) == days


def test_the_default_horizon_is_long_enough_for_the_assumption():
    outcomes = "    outcomes: {assume: {class: no, after: 75d}}\n    windows:"
    assert (
        parse(GOOD.replace("    windows:", outcomes)).models["fraud"].outcomes.horizon
        == 150 * 86400
    )
