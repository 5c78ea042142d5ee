"""JSON Schemas of what the HTTP API takes and gives. A report's figures come from the catalog."""

from collections.abc import Iterable
from typing import Any, get_args

from monitor.metrics.catalog import AVERAGES, CATALOG
from monitor.metrics.metric import Metric
from monitor.snapshot import JOIN_TOTALS, State

Json = dict[str, Any]
TEXT: Json = {"type": "string"}
_COUNT: Json = {"type": "integer", "minimum": 0}
_TIME: Json = {"type": "string", "format": "date-time"}


def ref(name: str) -> Json:
    """A named schema."""
    return {"$ref": f"#/components/schemas/{name}"}


def list_of(item: Json) -> Json:
    """An array."""
    return {"type": "array", "items": item}


def record(optional: Json | None = None, /, **required: Json) -> Json:
    """An object. Later releases may add keys, so it is open."""
    return {"type": "object", "properties": required | (optional or {}), "required": [*required]}


def _by_name(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def _value(types: str, about: str = "") -> Json:
    return {"type": types.split()} | ({"description": about} if about else {})


def _figures(metrics: Iterable[Metric]) -> Json:
    found = {}
    for metric in metrics:
        kind = "integer" if metric.unit == "count" else "number"
        found[metric.name] = _value(f"{kind} null", metric.help)
        if metric.interval:
            found[f"{metric.name}_interval"] = ref("Interval")
    return found


_CLASS = "string number boolean null"
_CURVE = _value("object null", "Points of the ROC and precision-recall curves, by column.")
SCHEMAS: Json = {
    "Event": {
        **record(
            {
                "model": _value("string null", "Optional with one model, or with `?model=`."),
                "version": _value("string number null", "Versions are never pooled."),
                "id": _value("string integer null", "Joins an outcome to its prediction."),
                "timestamp": _value("string number null", "ISO 8601 or Unix seconds."),
                "prediction": _value(_CLASS, "The predicted class."),
                "score": _value("number null", "The positive class's probability."),
                "actual": _value(_CLASS, "The true class."),
            }
        ),
        "description": "Other keys are segments, `score_<class>`, or names that `fields` maps.",
    },
    "Receipt": record(
        accepted=_COUNT, rejected=_COUNT, errors=list_of(record(row=_COUNT, reason=TEXT))
    ),
    "Error": record(error=TEXT),
    "Interval": _value("array null", "The lower and upper ends of a 95% interval.")
    | {"items": {"type": "number"}, "minItems": 2, "maxItems": 2},
    "Activity": record(
        events=_by_name(_COUNT),
        rejected=_by_name(_COUNT),
        **dict.fromkeys(JOIN_TOTALS, _COUNT),
        outcome_delay=list_of(record(up_to_seconds=_value("integer null"), pairs=_COUNT)),
    ),
    "Model": record(
        name=TEXT,
        classes=list_of(TEXT),
        positive=_value("string null"),
        versions=list_of(TEXT),
        retired_versions=list_of(TEXT),
        windows=list_of(TEXT),
        segments=_by_name(list_of(TEXT)),
        activity=ref("Activity"),
    ),
    "Alert": record(
        name=TEXT,
        state={"enum": list(get_args(State))},
        labels=_by_name(TEXT),
        annotations=_by_name(TEXT),
        value=_value("number null"),
        since=_TIME,
    ),
    "Report": record(
        {"segment": TEXT, "value": TEXT, "start": _TIME, "end": _TIME},
        model=TEXT,
        version=TEXT,
        window=TEXT,
        warming={"type": "boolean"},
        classes=list_of(TEXT),
        positive=_value("string null"),
        matrix=list_of(list_of(_COUNT)) | {"description": "Rows are actual, columns predicted."},
        per_class=_by_name(
            record({"curve": _CURVE}, **_figures(m for m in CATALOG if m.per_class))
        ),
        **{a: record(**_figures(m for m in CATALOG if m.average == a)) for a in AVERAGES},
        **_figures(m for m in CATALOG if not (m.per_class or m.average)),
        estimated=_value("object null", "What the estimates rest on."),
        threshold_class=_value("string null", "The class that the next four are about."),
        thresholds=list_of(_value("object", "The figures at one threshold.")),
        threshold_advice=_value("object null", "The best threshold for each goal."),
        curve=_CURVE,
        calibration=list_of(_value("object", "Mean score and outcome rate in a band of scores.")),
        activity=ref("Activity"),
    ),
}
