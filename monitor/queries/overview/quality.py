"""One model's main figures, and what is wrong with them. This is the overview's costly part."""

from dataclasses import dataclass, field

from monitor.core.errors import EvalmonError
from monitor.core.figure_text import figure_text
from monitor.metrics import catalog
from monitor.metrics.json_numbers import defined, json_interval
from monitor.metrics.window_stats import Classes, WindowStats
from monitor.metrics.withholding import estimate, reasons
from monitor.queries.analysis import wording
from monitor.queries.analysis.measure import Measure
from monitor.queries.overview.falls import Fall, falls_of
from monitor.queries.snapshot import ModelSnapshot

# A version counts as running if it predicted within this many seconds of the latest prediction.
_RUNNING = 3600


@dataclass(frozen=True)
class Figure:
    """A figure and its 95% interval. A withheld one has no value, and its range as the interval."""

    value: float | None
    interval: list[float] | None
    withheld: bool


@dataclass(frozen=True)
class Quality:
    """The figures of a model's busiest running version, and what is wrong in any running one."""

    version: str = ""
    window: str | None = None
    """The first window that has pairs, which the figures are of."""
    pairs: int = 0
    figures: dict[str, Figure] = field(default_factory=dict)
    """Accuracy and, if the model has a positive class, that class's precision and recall."""
    fall: Fall | None = None
    """The largest fall."""
    withheld: tuple[str, dict[str, str]] | None = None
    """Sentences on a withheld figure, and the query that opens the live page on it."""
    problem: str | None = None
    """Why the figures could not be read."""


def has_outcomes(model: ModelSnapshot) -> bool:
    """Whether a model has ever had an outcome, real or assumed."""
    events, join = model.activity.events, model.activity.join
    return any((events["pair"], events["outcome"], join["assumed_outcomes"]))


def quality_of(model: ModelSnapshot) -> Quality:
    """Judge a model. One whose stored data cannot be read must not hide the other models."""
    try:
        return _quality(model) if has_outcomes(model) else Quality()
    except EvalmonError as error:
        return Quality(problem=f"Its figures cannot be read: {error}")


def _quality(model: ModelSnapshot) -> Quality:
    latest = {name: model.versions[name].last_predicted or 0 for name in model.current_versions}
    running = [name for name, time in latest.items() if time >= max(latest.values()) - _RUNNING]
    measures = _measures(model.classes)
    shown, falls, withheld = Quality(running[-1]), list[Fall](), None
    for version in running:
        windows = (name for name in model.config.windows if model.stats(version, name).pairs[0])
        window = next(windows, None)
        stats = model.stats(version, window or model.config.first_window)
        figures = {measure.metric.key: _figure(measure, stats) for measure in measures}
        hidden = [measure for measure in measures if figures[measure.metric.key].withheld]
        # Accuracy moves with the mix of classes, so it is watched only where nothing else is.
        watched = [each for each in measures if each.metric.per_class] or measures
        falls += falls_of(model, version, [each for each in watched if each not in hidden])
        if window and hidden and not withheld:
            withheld = _why_withheld(hidden[0], stats), {"version": version, "window": window}
        if window and stats.pairs[0] >= shown.pairs:
            shown = Quality(version, window, int(stats.pairs[0]), figures)
    fall = max(falls, key=lambda fall: fall.before - fall.after, default=None)
    return Quality(shown.version, shown.window, shown.pairs, shown.figures, fall, withheld)


def _measures(classes: Classes) -> list[Measure]:
    accuracy = Measure(catalog.find("accuracy"), None)
    if classes.positive not in classes.names:
        return [accuracy]
    return [*(Measure.find(name, classes) for name in ("recall", "precision")), accuracy]


def _figure(measure: Measure, stats: WindowStats) -> Figure:
    value, low, high, withheld = (
        measure.pick(stats, array.astype(float))[0] for array in estimate(measure.metric, stats)
    )
    return Figure(defined(value), json_interval(low, high), bool(withheld))


def _why_withheld(measure: Measure, stats: WindowStats) -> str:
    low, high = (figure_text(end, 2) for end in _figure(measure, stats).interval or (0, 1))
    where = (0, stats.classes.index(measure.class_name)) if measure.metric.per_class else 0
    causes = ", ".join(d.code.replace("_", " ") for d in reasons(measure.metric, stats, where))
    subject = wording.subject(measure.metric.key, measure.class_name)
    return f"{subject} is withheld, and may be anywhere from {low} to {high}. The cause: {causes}."
