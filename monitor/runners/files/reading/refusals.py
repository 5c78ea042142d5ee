"""Files whose meaning is in doubt are refused, where a live model's figures would be withheld."""

from collections.abc import Iterable

from monitor.core.errors import InputError, quoted
from monitor.metrics.window_stats import Doubt
from monitor.queries.snapshot import ModelSnapshot
from monitor.queries.warnings import class_names, classes, ids, missing_values, quantities, scores
from monitor.queries.warnings.scope import Scope

# A fault that one check finds can mislead those after it, so only the first is reported.
_CHECKS = (
    ids.repeated_ids,
    class_names.decorated_classes,
    class_names.lists_as_classes,
    classes.disjoint_classes,
    missing_values.missing_value_as_class,
    classes.score_of_no_class,
    scores.score_looks_like_confidence,
    quantities.weight_never_sent,
)


def refuse_ambiguous(models: Iterable[ModelSnapshot], files: str) -> None:
    """Raise `InputError`, with the flag that settles it, if counted files may mean two things."""
    models = list(models)
    for model in models:
        for name in model.versions:
            if message := _ambiguity(Scope(model.lifetime(name), model, name)):
                where = [files, *[f"model {quoted(model.name)}"] * (len(models) > 1)]
                where += [f"version {quoted(name)}"] * bool(name)
                raise InputError(f"{', '.join(where)}: {message}")


def _ambiguity(scope: Scope) -> str | None:
    for check in _CHECKS:
        if isinstance(finding := check(scope), Doubt):
            return finding.message
    return quantities.amount_never_sent(scope)
