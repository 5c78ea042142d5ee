"""Grafana dashboards for a config. These need the `grafana` extra."""

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from monitor.config.schema import Config
from monitor.output.grafana import fleet, health, quality

BUILDERS = {"quality": quality.build, "fleet": fleet.build, "health": health.build}


def document(config: Config, kind: str) -> str:
    """One dashboard, as JSON to import or provision."""
    return JSONEncoder(indent=1).encode(BUILDERS[kind](config)) + "\n"
