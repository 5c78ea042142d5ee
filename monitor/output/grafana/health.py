"""The dashboard for the monitor itself."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitor.config.schema import Config
from monitor.output.grafana import panels
from monitor.output.grafana.board import MODEL, WINDOW, board, chosen
from monitor.output.grafana.panels import COUNT, ChartQuery, Panel, family
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import select, total

JOB = chosen("job")


def build(config: Config) -> Dashboard:
    """The health dashboard: evalmon's status, intake, process, receivers and sources."""
    rows = {"Status": _status(), "Intake": _intake(), "Process": _process()}
    rows["Clock and scrape size"] = [
        _gauge_chart("Clock jumps", names.CLOCK_JUMPS, JOB, "instance"),
        _gauge_chart("Clock jump not yet believed", names.CLOCK_DOUBTED, JOB, "instance", unit="s"),
        _gauge_chart("Series left out", names.SERIES_LEFT_OUT, MODEL, "model", "detail"),
    ]
    if config.notify:
        rows["Delivery"] = [
            _counter_chart("Sent", names.NOTIFICATIONS_SENT, JOB),
            _counter_chart("Failed", names.NOTIFICATIONS_FAILED, JOB),
            _counter_chart("Dropped", names.NOTIFICATIONS_DROPPED, JOB),
            _gauge_chart("Pending", names.NOTIFICATIONS_PENDING, JOB, "receiver"),
            _gauge_chart("Failing", names.NOTIFICATIONS_FAILING, JOB, "receiver"),
        ]
    if any(source.sql for source in config.sources):
        rows["SQL"] = [
            _gauge_chart("Query works", names.SQL_UP, JOB, "instance", "source"),
            _gauge_chart("Rows left", names.SQL_LAG, JOB, "source"),
            _counter_chart("Rows", names.SQL_ROWS, JOB),
            _counter_chart("Query errors", names.SQL_ERRORS, JOB),
            _counter_chart("Rows not counted", names.SQL_REJECTED, JOB),
            _gauge_chart("Rows with no cursor", names.SQL_WITHOUT_CURSOR, JOB, "source"),
        ]
    if any(source.kafka for source in config.sources):
        rows["Kafka"] = [
            _gauge_chart("Brokers reachable", names.KAFKA_UP, JOB, "instance", "source"),
            _gauge_chart("Lag", names.KAFKA_LAG, JOB, "source", "topic"),
            _counter_chart("Records", names.KAFKA_RECORDS, JOB),
            _counter_chart("Client errors", names.KAFKA_ERRORS, JOB),
            _counter_chart("Poison records", names.KAFKA_POISON, JOB),
            _counter_chart("Records lost", names.KAFKA_LOST, JOB),
            _counter_chart("Offsets reset", names.KAFKA_RESETS, JOB),
        ]
    return board(config, "health", "monitor health", dict.fromkeys(names.WINDOW_LABELS), rows)


def _line(expression: str, *by: str) -> ChartQuery:
    """A line for each value of the labels `by`, which is summed over all other labels."""
    return ChartQuery(total(by, expression), " ".join(f"{{{{{label}}}}}" for label in by))


def _per_second(counter: names.Family | str, matchers: str) -> str:
    return f"rate({select(counter, matchers)}[$__rate_interval])"


def _counter_chart(title: str, counter: names.Family, matchers: str) -> Panel:
    line = _line(_per_second(counter, matchers), *counter.labels)
    return panels.chart(f"{title}, a second", counter.help, [line], "short")


def _gauge_chart(
    title: str, gauge: names.Family, matchers: str, *by: str, unit: str = COUNT
) -> Panel:
    return panels.chart(title, gauge.help, [_line(select(gauge, matchers), *by)], unit)


def _status() -> list[Panel]:
    figures = [
        ("Up", "Whether the last scrape worked.", "up"),
        ("Storage writable", names.STORAGE_OK.help, names.STORAGE_OK.name),
        ("Last reload worked", names.RELOAD_OK.help, names.RELOAD_OK.name),
    ]
    age = _line(f"time() - {select(names.RELOAD_TIME, JOB)}", "instance")
    return [
        *(
            panels.figure(title, about, _line(select(name, JOB), "instance"), "bool_yes_no", 6)
            for title, about, name in figures
        ),
        panels.figure("Age of the config", "Time since it was loaded.", age, "s", 6),
    ]


def _intake() -> list[Panel]:
    buckets = total(("model", "le"), _per_second(f"{names.OUTCOME_DELAY.name}_bucket", MODEL))
    # With no outcomes in a step the quantile is NaN, which the comparison turns into a gap.
    delays = [
        ChartQuery(f"histogram_quantile({share}, {buckets}) >= 0", f"{{{{model}}}} {name}")
        for share, name in ((0.5, "median"), (0.95, "95th percentile"))
    ]
    return [
        _counter_chart("Events", names.EVENTS, MODEL),
        # A row with no known model has no model label, so this one ignores the variable.
        _counter_chart("Rejected rows", names.REJECTED, JOB),
        _counter_chart("Duplicates", names.DUPLICATES, MODEL),
        _gauge_chart(
            "Awaiting an outcome", family("awaiting_outcome"), WINDOW, *names.WINDOW_LABELS
        ),
        _gauge_chart("Outcomes held", names.JOIN["held_outcomes"], MODEL, "model"),
        _counter_chart("Assumed outcomes", names.JOIN["assumed_outcomes"], MODEL),
        _counter_chart("Unknown true classes", names.JOIN["unknown_actuals"], MODEL),
        panels.chart("Outcome delay", names.OUTCOME_DELAY.help, delays, "s"),
    ]


def _process() -> list[Panel]:
    def by_instance(title: str, about: str, expression: str, unit: str) -> Panel:
        return panels.chart(title, about, [_line(expression, "instance")], unit)

    return [
        _counter_chart("Requests", names.REQUESTS, JOB),
        _gauge_chart("Queue", names.QUEUE_BYTES, JOB, "instance", unit="bytes"),
        _gauge_chart("Data directory", names.STORAGE_BYTES, JOB, "instance", unit="bytes"),
        by_instance("CPU", "Cores in use.", _per_second("process_cpu_seconds_total", JOB), "short"),
        by_instance(
            "Memory", "Resident size.", select("process_resident_memory_bytes", JOB), "bytes"
        ),
        by_instance(
            "Scrape time", "Keep it below the timeout.", select("scrape_duration_seconds", JOB), "s"
        ),
    ]
