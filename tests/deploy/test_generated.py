import json
import re
from functools import cache

import pytest
import yaml
from jsonschema import Draft202012Validator

from deploy import regenerate
from monitor.config.load import load
from monitor.metrics.catalog import CATALOG
from monitor.output.prometheus import names
from tests.support.basics import ROOT

CONFIGS = [*sorted(ROOT.glob("config/*.yaml")), ROOT / "deploy/compose/monitor.workers.yaml"]


@cache
def editor():
    schema = json.loads((ROOT / "config/schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_every_generated_file_is_current():
    wanted = regenerate.files()
    stale = [name for name, text in wanted.items() if (ROOT / name).read_text("utf-8") != text]
    assert not stale, "run: python -m deploy.regenerate"


@pytest.mark.parametrize("file", CONFIGS, ids=lambda file: file.name)
def test_an_editor_accepts_what_evalmon_does(file):
    load(file)
    editor().validate(yaml.safe_load(file.read_text()))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("below: 0.7", "belw: 0.7"), ("for: 5m", "for: soon"), ("- defaults", "- default")],
)
def test_an_editor_marks_a_mistake(right, wrong):
    text = (ROOT / "config/monitor.yaml").read_text()
    assert not editor().is_valid(yaml.safe_load(text.replace(right, wrong)))


def test_the_reference_has_every_metric():
    listed = set(re.findall(r"`(evalmon_\w+)`", (ROOT / "docs/reference/metrics.md").read_text()))
    assert {names.family(metric).name for metric in CATALOG} < listed
    assert {names.JOIN["corrections"].name, names.KAFKA_LAG.name} < listed
