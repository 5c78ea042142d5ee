"""The three topics that workers keep, and the settings that they need."""

from quixstreams.models import Topic, TopicAdmin, TopicConfig

from monitor.config.sections.sources import KafkaConfig
from monitor.core.errors import ConfigError, listed, quoted
from monitor.runners.workers.restart import RestartError

TIMEOUT = 10
_HOUR_MS, _WEEK_MS = 3_600_000, 7 * 24 * 3_600_000
_CHANGELOG = {
    "cleanup.policy": "compact",
    # A killed worker's uncommitted entries must not replace committed ones before the partition's
    # next owner has restored them.
    "min.compaction.lag.ms": str(_HOUR_MS),
    # Forgotten names leave the brokers even if little is written.
    "max.compaction.lag.ms": str(_WEEK_MS),
    # A worker that comes back with old data must still find the deletions.
    "delete.retention.ms": str(_WEEK_MS),
}


def changelog_topic(source: KafkaConfig) -> str:
    """Quix's name for the changelog of the join's state."""
    return f"changelog__{source.worker_group}--{source.keyed_topic}--default"


def _log_settings(retention_ms: int) -> dict[str, str]:
    return {"cleanup.policy": "delete", "retention.ms": str(retention_ms), "retention.bytes": "-1"}


def prepare_topics(admin: TopicAdmin, source: KafkaConfig) -> None:
    """Create the workers' topics that are missing, and refuse one that would lose records."""
    keyed, changes, changelog = source.keyed_topic, source.changes_topic, changelog_topic(source)
    assert changes
    existing = admin.inspect_topics([*source.topics, keyed, changes, changelog], TIMEOUT)
    if missing := [name for name in source.topics if existing[name] is None]:
        raise RestartError(f"the brokers have no topic {listed(missing)}")
    inputs = [config for name in source.topics if (config := existing[name])]
    partitions = max(config.num_partitions or 1 for config in inputs)
    if keyed_config := existing[keyed]:
        partitions = keyed_config.num_partitions or 1
    replicas = max(config.replication_factor or 1 for config in inputs)
    retentions = [int(config.extra_config["retention.ms"]) for config in inputs]
    wanted = {
        keyed: _log_settings(_WEEK_MS),
        # With workers, a restored backup catches up from here and not from the input.
        changes: _log_settings(-1 if -1 in retentions else max(_WEEK_MS, *retentions)),
        changelog: _CHANGELOG,
    }
    new = []
    for name, settings in wanted.items():
        needed = settings["cleanup.policy"]
        if (config := existing[name]) is None:
            new.append(Topic(name, create_config=TopicConfig(partitions, replicas, settings)))
        elif (policy := config.extra_config.get("cleanup.policy", needed)) != needed:
            raise ConfigError(
                f"the topic {quoted(name)} has cleanup.policy={policy}, so the brokers would drop "
                f"records that are still needed: set it to {needed}"
            )
    if new:
        admin.create_topics(new, TIMEOUT)
