"""Every Prometheus family that evalmon exports: its name, type, labels and help text."""

from dataclasses import dataclass
from typing import Literal

from monitor.config.sections.labels import SLICE_LABELS
from monitor.metrics.catalog import CATALOG
from monitor.metrics.formulas import top_k
from monitor.metrics.metric import Metric

WINDOW_LABELS = ("model", "version", "window")
# A per-class metric that has the same key as one of these gets `class` in its family's name.
_OVERALL_KEYS = {metric.key for metric in CATALOG if not metric.per_class}


@dataclass(frozen=True)
class Family:
    """A metric family. A counter's name ends in `_total`."""

    name: str
    help: str
    labels: tuple[str, ...] = ()
    type: Literal["gauge", "counter", "histogram"] = "gauge"


def family(
    metric: Metric, *, segment: bool = False, bound: Literal["lower", "upper"] | None = None
) -> Family:
    """The family of a catalog metric, overall or by segment, or of one end of its interval."""
    key = top_k.NAME if metric.k else metric.key  # all values of k share a family
    words = [
        "evalmon",
        "segment" if segment else "",
        "class" if metric.per_class and metric.key in _OVERALL_KEYS else "",
        key,
        bound or "",
        "ratio" if metric.unit == "ratio" else "",
    ]
    labels = WINDOW_LABELS + ("class",) * metric.per_class + ("segment", "value") * segment
    labels += ("k",) * bool(metric.k)
    text = metric.help
    if bound:
        text = f"The {bound} end of the 95% interval of {key}, or of its range if withheld."
    return Family("_".join(filter(None, words)), text, labels)


def has_bounds(metric: Metric) -> bool:
    """Whether the scrape has a metric's interval even while the figure is not withheld."""
    headline = metric.by_segment or metric.name in ("precision", "recall", "f1", "amount_recall")
    # The micro averages of these are the accuracy, whose bounds are there already.
    return headline and metric.average != "micro" and metric.interval is not None


def _named(name: str, text: str, *labels: str) -> Family:
    """A family whose type follows from its name: a counter if it ends in `_total`, else a gauge."""
    return Family(
        f"evalmon_{name}", text, labels, "counter" if name.endswith("_total") else "gauge"
    )


def _of_model(name: str, text: str, *labels: str) -> Family:
    """A family whose first label is `model`."""
    return _named(name, text, "model", *labels)


CONFUSION = Family(
    "evalmon_confusion_pairs",
    "Pairs in one cell of the confusion matrix.",
    (*WINDOW_LABELS, "actual", "predicted"),
)
WARMING = Family(
    "evalmon_window_warming",
    "1 while a window that was changed or added does not yet cover its span.",
    WINDOW_LABELS,
)
ADJUSTED = Family(
    "evalmon_window_adjusted",
    "1 for each adjustment behind a window's ratios: `weight`, `sampling`, `review` or `delay`.",
    (*WINDOW_LABELS, "adjustment"),
)
WITHHELD = Family(
    "evalmon_window_withheld",
    "1 for each cause for which some of a window's figures are withheld.",
    (*WINDOW_LABELS, "code"),
)
WARNING = _of_model("warning", "1 while the report of some window has this warning.", "code")
EVENTS = _of_model("events_total", "Rows accepted: pair, prediction, outcome or ignored.", "kind")
REJECTED = _of_model("rejected_events_total", "Rows rejected.", "reason")
DUPLICATES = _of_model("duplicates_total", "Repeated or outdated rows that moved no count.", "kind")
# The families of the join's totals, by each total's key in a model's activity.
JOIN = {
    "unknown_actuals": _of_model(
        "unknown_actuals_total", "Rows rejected for a true class outside the declared ones."
    ),
    "corrections": _of_model("corrections_total", "Outcomes that replaced another class."),
    "assumed_outcomes": _of_model("assumed_outcomes_total", "Outcomes assumed from silence."),
    "held_outcomes": _of_model("held_outcomes", "Outcomes waiting for their prediction."),
    "unmatched_outcomes": _of_model(
        "unmatched_outcomes_total", "Outcomes whose prediction did not come within the horizon."
    ),
}
OUTCOME_DELAY = Family(
    "evalmon_outcome_delay_seconds",
    "Time from a prediction to its first outcome, where they came as separate rows.",
    ("model",),
    "histogram",
)
LAST_PREDICTION = _of_model("last_prediction_timestamp_seconds", "When a prediction last came.")
LAST_OUTCOME = _of_model("last_outcome_timestamp_seconds", "When an outcome last came.")
ALERT_LABELS = ("alert", *SLICE_LABELS)
ALERT_FIRING = Family("evalmon_alert_firing", "1 while an alert fires, else 0.", ALERT_LABELS)
ALERT_STATE = Family(
    "evalmon_alert_state",
    "1 for an alert's present state: ok, pending, firing or no_data.",
    (*ALERT_LABELS, "state"),
)
# The labels of `ALERT_INFO` that carry text for an alert's annotations.
ALERT_WORDS = ("explanation", "page_query")
ALERT_INFO = Family(
    "evalmon_alert_info",
    "1 for a firing alert that has an explanation, with that and its link's query as labels.",
    (*ALERT_LABELS, *ALERT_WORDS),
)
ALERT_VALUE = Family("evalmon_alert_value", "The figure that a rule last judged.", ALERT_LABELS)
ALERT_EVIDENCE = Family(
    "evalmon_alert_evidence_ratio",
    "A falls_below rule's evidence so far, on a log scale from 0 (none) to 1 (it fires).",
    ALERT_LABELS,
)
ALERT_DESIGN_EFFECT = Family(
    "evalmon_alert_design_effect",
    "How many trials a falls_below rule counts as one, because errors come in clusters.",
    ALERT_LABELS,
)
ALERT_FLOOR = Family(
    "evalmon_alert_floor_ratio", "A falls_below rule's floor, given or learned.", ALERT_LABELS
)
_DIFFERENCE = "end of the 95% interval of a worse_than rule's value, which is a difference."
ALERT_LOWER = Family("evalmon_alert_difference_lower", f"The lower {_DIFFERENCE}", ALERT_LABELS)
ALERT_UPPER = Family("evalmon_alert_difference_upper", f"The upper {_DIFFERENCE}", ALERT_LABELS)
SERIES_LEFT_OUT = _of_model(
    "series_left_out", "The most series of a detail that limits.series keeps out.", "detail"
)
CLOCK_JUMPS = _named("clock_jumps_total", "Times that the system's clock jumped by over a minute.")
CLOCK_DOUBTED = _named(
    "clock_unconfirmed_seconds",
    "The size of the jump or downtime that expiry is waiting out; negative if back.",
)
BUILD = Family("evalmon_build_info", "Always 1. The label is evalmon's own version.", ("version",))

# These are about the running service, so `Monitor.collector()` does not have them.
ATTENTION = _of_model(
    "attention_rank",
    "For a model that needs attention, its place in the overview. 1 is the most urgent.",
    "causes",
)
FALLEN_FROM = _of_model("fallen_from_ratio", "For a model that has fallen, its figure before.")
FALLEN_TO = _of_model("fallen_to_ratio", "For a model that has fallen, its figure since.")
RELOAD_OK = Family(
    "evalmon_config_last_reload_successful", "0 if the last reload was refused, else 1."
)
RELOAD_TIME = Family(
    "evalmon_config_last_reload_success_timestamp_seconds", "When the running config was loaded."
)
STORAGE_OK = Family("evalmon_storage_healthy", "0 while the data directory cannot be written.")
STORAGE_BYTES = Family("evalmon_storage_bytes", "Size of the data directory.")
QUEUE_BYTES = Family("evalmon_queue_bytes", "Size of the request bodies waiting to be counted.")
REQUESTS = Family(
    "evalmon_event_requests_total", "Requests to the events route, by status.", ("code",), "counter"
)
NOTIFICATIONS_SENT = _named("notifications_sent_total", "Deliveries that succeeded.", "receiver")
NOTIFICATIONS_FAILED = _named(
    "notifications_failed_total", "Attempts to deliver that failed.", "receiver"
)
NOTIFICATIONS_DROPPED = _named(
    "notifications_dropped_total", "Notifications given up on.", "receiver"
)
NOTIFICATIONS_PENDING = _named("notifications_pending", "Notifications to be sent.", "receiver")
NOTIFICATIONS_FAILING = _named(
    "notifications_failing", "1 if the last request failed, in the last 15 minutes.", "receiver"
)
KAFKA_UP = _named("kafka_up", "1 while a source can read every one of its topics.", "source")
KAFKA_ERRORS = _named("kafka_errors_total", "Errors from the Kafka client.", "source")
KAFKA_LAG = _named("kafka_lag_records", "Records not yet counted.", "source", "topic", "partition")
KAFKA_RECORDS = _named("kafka_records_total", "Records read.", "source", "topic")
KAFKA_POISON = _named(
    "kafka_poison_records_total", "Records that could not be counted.", "source", "topic"
)
KAFKA_LOST = _named(
    "kafka_lost_records_total",
    "Records that retention removed before they were read.",
    "source",
    "topic",
)
KAFKA_RESETS = _named(
    "kafka_resets_total",
    "Times that a partition was found replaced or truncated, so that its offset was reset.",
    "source",
    "topic",
)
KAFKA_REPEATS = _named(
    "kafka_repeated_changes_total", "Workers' changes that came again and were dropped.", "source"
)
KAFKA_DAMAGED = _named(
    "kafka_damaged_restores_total", "Times that a worker's restored state was wrong.", "source"
)
SQL_UP = _named("sql_up", "1 while a source's query works and its rows can be read.", "source")
SQL_ERRORS = _named("sql_errors_total", "Failed queries, and doubtful cursors.", "source")
SQL_LAG = _named("sql_lag_rows", "Rows left in the present scan, the overlap's too.", "source")
SQL_ROWS = _named("sql_rows_total", "New or changed rows read.", "source")
SQL_REJECTED = _named("sql_rejected_rows_total", "Rows that could not be counted.", "source")
SQL_WITHOUT_CURSOR = _named(
    "sql_rows_without_cursor",
    "Rows that are never read: their cursor is null, or a zero date added later.",
    "source",
)
