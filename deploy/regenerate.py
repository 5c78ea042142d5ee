"""Rewrites every generated file: `python -m deploy.regenerate`, from the repository's root."""

import json
from pathlib import Path

from monitor.config.load import load
from monitor.config.schema import Config
from monitor.export import dashboards, reference, rules
from monitor.service import openapi

ROOT = Path(__file__).parents[1]
_WORKERS = """\
# Made by `python -m deploy.regenerate`: the demo's config, with a source for workers.
sources:
  - kafka: {brokers: "kafka:19092", topics: [events], changes_topic: evalmon-changes}

"""


def files() -> dict[str, str]:
    """What each generated file should hold."""
    example = load(ROOT / "config/monitor.yaml")
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    demo = (ROOT / "monitor/demo/monitor.yaml").read_text()
    return {
        "deploy/prometheus/rules.yml": rules.document(example, "evalmon"),
        **{
            f"deploy/grafana/{k}.json": dashboards.document(example, k) for k in dashboards.BUILDERS
        },
        "deploy/compose/monitor.workers.yaml": _WORKERS + demo,
        "config/schema.json": json.dumps(schema | Config.model_json_schema(), indent=1) + "\n",
        "docs/metrics.md": reference.markdown(),
        "docs/openapi.json": json.dumps(openapi.document(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for name, text in files().items():
        (ROOT / name).write_text(text, encoding="utf-8")
