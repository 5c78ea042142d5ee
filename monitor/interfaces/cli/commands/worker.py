"""`evalmon worker`."""

import warnings
from typing import Annotated

import typer

from monitor.core.errors import ConfigError, listed
from monitor.interfaces.cli.options import DEFAULT_DATA, ConfigFile, DataDirectory


def worker(
    config: ConfigFile,
    data: DataDirectory = DEFAULT_DATA,
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="The source, if several have workers.")
    ] = None,
) -> None:
    """Join a share of the events on Kafka, and publish the changes for `serve`."""
    from monitor.config.load import load
    from monitor.core.errors import require
    from monitor.core.storage.owner import keep_new_files_private

    loaded = load(config)
    kafka_sources = (source.kafka for source in loaded.sources if source.kafka)
    sources = {kafka.group: kafka for kafka in kafka_sources if kafka.changes_topic}
    if not sources:
        raise ConfigError("the config has no Kafka source with a `changes_topic`: add one")
    if group is None and len(sources) == 1:
        group = next(iter(sources))
    if group not in sources:
        raise ConfigError(f"--group must be one of {listed(sources)}")
    require("quixstreams", "quix", "a worker")
    with warnings.catch_warnings(record=True):  # Quix's dependencies warn about each other
        from monitor.runners.workers.app import work

    keep_new_files_private()
    work(loaded, sources[group], data)
