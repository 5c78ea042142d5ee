"""The settings of the topics that workers create. The mock cannot create any, so none is used."""

import pytest
from quixstreams.models import TopicConfig

from monitor.config.sections.sources import KafkaConfig
from monitor.core.errors import ConfigError
from monitor.runners.workers.topics import changelog_topic, prepare_topics

SOURCE = KafkaConfig(brokers="127.0.0.1:9092", topics=["events"], changes_topic="changes")
HOUR, WEEK = 3_600_000, 604_800_000


class Admin(dict):
    def inspect_topics(self, names, timeout):
        return {name: self.get(name) for name in names}

    def create_topics(self, topics, timeout):
        self.update({topic.name: topic.create_config for topic in topics})


def brokers(retention=HOUR):
    settings = {"retention.ms": str(retention), "retention.bytes": "1", "cleanup.policy": "compact"}
    return Admin(events=TopicConfig(6, 3, settings))


@pytest.mark.parametrize(("given", "changes"), [(HOUR, WEEK), (2 * WEEK, 2 * WEEK), (-1, -1)])
def test_new_topics_do_not_inherit_limits_that_would_lose_records(given, changes):
    prepare_topics(admin := brokers(given), SOURCE)
    assert [(t.num_partitions, t.replication_factor) for t in admin.values()] == [(6, 3)] * 4
    for name, retention in (("evalmon-by-id", WEEK), ("changes", changes)):
        wanted = {"retention.ms": str(retention), "retention.bytes": "-1"}
        assert admin[name].extra_config == wanted | {"cleanup.policy": "delete"}
    changelog = admin["changelog__evalmon-workers--evalmon-by-id--default"].extra_config
    assert (changelog["cleanup.policy"], int(changelog["min.compaction.lag.ms"])) == (
        "compact",
        HOUR,
    )


def test_a_keyed_topic_that_the_user_made_sets_the_number_of_partitions():
    admin = brokers()
    admin["evalmon-by-id"] = TopicConfig(20, 3, {"cleanup.policy": "delete"})
    prepare_topics(admin, SOURCE)
    assert admin[changelog_topic(SOURCE)].num_partitions == 20


@pytest.mark.parametrize("name", ["evalmon-by-id", "changes", changelog_topic(SOURCE)])
def test_a_topic_that_would_drop_needed_records_is_refused(name):
    admin = brokers()
    admin[name] = TopicConfig(6, 3, {"cleanup.policy": "compact,delete"})
    with pytest.raises(ConfigError, match="would drop records"):
        prepare_topics(admin, SOURCE)
