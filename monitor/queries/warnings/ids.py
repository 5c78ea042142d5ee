"""The check for a column `id` that does not name one case, such as a fold's or a user's number."""

from monitor.metrics.window_stats import Doubt
from monitor.metrics.withholding import TOLERANCE
from monitor.queries.warnings.scope import Scope

# Fewer rows than this share cannot move a figure's third digit, unless its class is rare.
_NOTABLE = 0.001
# Sending everything twice makes half of the rows repeats, which retries can explain. They cannot
# explain repeats in nine rows of ten.
_RETRIED, _NEARLY_ALL = 0.6, 0.9


def repeated_ids(scope: Scope) -> Doubt | str | None:
    """Whether ids recur with different predictions, or more often than retries explain.

    Exact repeats change no figure, and nor do a few conflicts. A team that names its id column
    under `fields` has confirmed that it is an id. In those cases the result is only a message, and
    withholds nothing.
    """
    if not scope.model:
        return None
    activity = scope.model.activity
    predictions = activity.events["pair"] + activity.events["prediction"]
    repeats, conflicts = (
        activity.join[f"{kind}_predictions"] for kind in ("duplicate", "conflicting")
    )
    if conflicts <= _NOTABLE * predictions and repeats <= _RETRIED * predictions:
        return None
    message = (
        f"{repeats:,} of the model's {predictions:,} predictions repeat an id and were not "
        f"counted, {conflicts:,} of them with another class or score. If `id` does not name one "
        "case, set `fields: {id: null}` (--field id=). For several models, give each a `version`."
    )
    # An id that is the predicted class's number never conflicts, but its outcome keeps changing.
    changes = conflicts + activity.join["corrections"] * (repeats > _NEARLY_ALL * predictions)
    if "id" in scope.model.config.fields or changes <= TOLERANCE * predictions:
        return message
    confirm = " If only each id's first prediction is to count, set `fields: {id: id}`"
    return Doubt("repeated_ids", f"{message}{confirm} (--field id=id).")
