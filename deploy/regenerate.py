"""Rewrites every generated file: `python -m deploy.regenerate`, from the repository's root."""

import json
from pathlib import Path

from deploy import reference
from monitor.config.load import load
from monitor.config.schema import Config
from monitor.config.types import Section
from monitor.output import grafana as dashboards
from monitor.output.prometheus import reference as metrics_reference
from monitor.output.prometheus import rules
from monitor.runners.service.http import openapi

ROOT = Path(__file__).parents[1]
_WORKERS = """\
# Made by `python -m deploy.regenerate`: the demo's config, with a source for workers.
sources:
  - kafka: {brokers: "kafka:19092", topics: [events], changes_topic: evalmon-changes}

"""


def config_schema() -> dict:
    """The config's JSON Schema, with each key's docstring as its description."""
    schema = Config.model_json_schema()
    sections = schema["$defs"] | {"Config": schema}
    for section in Section.__subclasses__():
        for key, description in reference.key_descriptions(section).items():
            sections[section.__name__]["properties"][key]["description"] = description
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def files() -> dict[str, str]:
    """What each generated file should hold."""
    example = load(ROOT / "config/monitor.yaml")
    demo = (ROOT / "monitor/interfaces/demo/monitor.yaml").read_text()
    return {
        "deploy/prometheus/rules.yml": rules.document(example, "evalmon"),
        **{
            f"deploy/grafana/{k}.json": dashboards.document(example, k) for k in dashboards.BUILDERS
        },
        "deploy/compose/monitor.workers.yaml": _WORKERS + demo,
        "config/schema.json": json.dumps(config_schema(), indent=1) + "\n",
        "docs/reference/metrics.md": metrics_reference.markdown(),
        "docs/reference/config.md": reference.config_page(),
        "docs/reference/commands.md": reference.commands_page(),
        "docs/reference/routes.md": reference.routes_page(),
        "docs/reference/openapi.json": json.dumps(openapi.document(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for name, text in files().items():
        (ROOT / name).write_text(text, encoding="utf-8")
