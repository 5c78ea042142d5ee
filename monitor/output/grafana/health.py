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
    """The monitor's own health."""
    rows = {"Status": _status(), "Intake": _intake(), "Process": _process()}
    rows["Clock and scrape size"] = [
        _level("Clock jumps", names.CLOCK_JUMPS, JOB, "instance"),
        _level("Clock jump not yet believed", names.CLOCK_DOUBTED, JOB, "instance", unit="s"),
        _level("Series left out", names.SERIES_LEFT_OUT, MODEL, "model", "detail"),
    ]
    if config.notify:
        rows["Delivery"] = [
            _rate("Sent", names.NOTIFICATIONS_SENT, JOB),
            _rate("Failed", names.NOTIFICATIONS_FAILED, JOB),
            _rate("Dropped", names.NOTIFICATIONS_DROPPED, JOB),
            _level("Pending", names.NOTIFICATIONS_PENDING, JOB, "receiver"),
            _level("Failing", names.NOTIFICATIONS_FAILING, JOB, "receiver"),
        ]
    if any(source.sql for source in config.sources):
        rows["SQL"] = [
            _level("Query works", names.SQL_UP, JOB, "instance", "source"),
            _level("Rows left", names.SQL_LAG, JOB, "source"),
            _rate("Rows", names.SQL_ROWS, JOB),
            _rate("Query errors", names.SQL_ERRORS, JOB),
            _rate("Rows not counted", names.SQL_REJECTED, JOB),
            _level("Rows with no cursor", names.SQL_WITHOUT_CURSOR, JOB, "source"),
        ]
    if any(source.kafka for source in config.sources):
        rows["Kafka"] = [
            _level("Brokers reachable", names.KAFKA_UP, JOB, "instance", "source"),
            _level("Lag", names.KAFKA_LAG, JOB, "source", "topic"),
            _rate("Records", names.KAFKA_RECORDS, JOB),
            _rate("Client errors", names.KAFKA_ERRORS, JOB),
            _rate("Poison records", names.KAFKA_POISON, JOB),
            _rate("Records lost", names.KAFKA_LOST, JOB),
            _rate("Offsets reset", names.KAFKA_RESETS, JOB),
        ]
    return board(config, "health", "monitor health", dict.fromkeys(names.WINDOW_LABELS), rows)


def _line(expression: str, *by: str) -> ChartQuery:
    return ChartQuery(total(by, expression), " ".join(f"{{{{{label}}}}}" for label in by))


def _per_second(counter: names.Family | str, matchers: str) -> str:
    return f"rate({select(counter, matchers)}[$__rate_interval])"


def _rate(title: str, counter: names.Family, matchers: str) -> Panel:
    line = _line(_per_second(counter, matchers), *counter.labels)
    return panels.chart(f"{title}, a second", counter.help, [line], "short")


def _level(title: str, gauge: names.Family, matchers: str, *by: str, unit: str = COUNT) -> Panel:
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
        _rate("Events", names.EVENTS, MODEL),
        # A row with no known model has no model label, so this one ignores the variable.
        _rate("Rejected rows", names.REJECTED, JOB),
        _rate("Duplicates", names.DUPLICATES, MODEL),
        _level("Awaiting an outcome", family("awaiting_outcome"), WINDOW, *names.WINDOW_LABELS),
        _level("Outcomes held", names.JOIN["held_outcomes"], MODEL, "model"),
        _rate("Assumed outcomes", names.JOIN["assumed_outcomes"], MODEL),
        _rate("Unknown true classes", names.JOIN["unknown_actuals"], MODEL),
        panels.chart("Outcome delay", names.OUTCOME_DELAY.help, delays, "s"),
    ]


def _process() -> list[Panel]:
    def each(title: str, about: str, expression: str, unit: str) -> Panel:
        return panels.chart(title, about, [_line(expression, "instance")], unit)

    return [
        _rate("Requests", names.REQUESTS, JOB),
        _level("Queue", names.QUEUE_BYTES, JOB, "instance", unit="bytes"),
        _level("Data directory", names.STORAGE_BYTES, JOB, "instance", unit="bytes"),
        each("CPU", "Cores in use.", _per_second("process_cpu_seconds_total", JOB), "short"),
        each("Memory", "Resident size.", select("process_resident_memory_bytes", JOB), "bytes"),
        each(
            "Scrape time", "Keep it below the timeout.", select("scrape_duration_seconds", JOB), "s"
        ),
    ]
