"""Warnings about rows that are not in the figures. They concern all that a model was ever sent."""

from monitor.queries.warnings.scope import Scope

# Fewer rows than this share cannot move a figure's third digit, unless its class is rare.
_NOTABLE = 0.001
_REMEDIES = {
    "unknown_class": "Add the value to `classes`, `aliases` or `ignore` (--alias, --ignore)",
    "bad_score": "If the scores are not probabilities, set `score_is` (--score-is)",
    "score_as_class": "Map that column to `score` under `fields` (--field score=COLUMN)",
    "no_prediction": "Name the predictions' column under `fields` (--field prediction=COLUMN)",
    "bad_timestamp": "Set `timestamp_format` (--timestamp-format)",
    "ambiguous_timestamp": "Set `timestamp_format` (--timestamp-format)",
    "future_timestamp": "Give timestamps their zone, and check the sender's clock",
    "too_many_classes": "Raise `limits.classes`",
    "too_many_versions": "Raise `limits.versions`",
    "too_long": "Raise `limits.text_bytes` or `limits.record_bytes`",
}
_OTHERWISE = "Mend the rows: receipts, dead letters and a command's warnings give each one's reason"


def rows_left_out(scope: Scope) -> str | None:
    """Whether enough rows were rejected to matter."""
    if not scope.model:
        return None
    activity = scope.model.activity
    if not (rejected := sum(activity.rejected.values())):
        return None
    rows = rejected + sum(activity.events.values())
    if rejected < _NOTABLE * rows:
        return None
    reason = max(sorted(activity.rejected), key=activity.rejected.__getitem__)
    message = (
        f"{rejected:,} of the model's {rows:,} rows were rejected and are in no figure, "
        f"{activity.rejected[reason]:,} of them as {reason}. {_REMEDIES.get(reason, _OTHERWISE)}."
    )
    if unknown := activity.join["unknown_actuals"]:
        message += (
            f" In {unknown:,}, the true class is outside the declared ones: if it is real, each is "
            "an error of the model that the figures hide."
        )
    return message
