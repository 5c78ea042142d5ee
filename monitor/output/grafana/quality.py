"""The dashboard for one model."""

import math
from collections.abc import Iterator, Sequence

from grafana_foundation_sdk.builders.common import TableSortByFieldState
from grafana_foundation_sdk.models.dashboard import Dashboard

from monitor.config.schema import Config
from monitor.metrics import catalog
from monitor.output.grafana import alerts, panels, withheld
from monitor.output.grafana.board import (
    VERSION,
    WINDOW,
    board,
    chosen,
    first_choices,
    page_query,
    page_url,
)
from monitor.output.grafana.panels import COUNT, ChartQuery, Panel, TableQuery, family
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import POOLED, pooled, select, total
from monitor.output.prometheus.shared_rules import shared_rules

CLASS = f"{WINDOW}, {chosen('class')}"
_BY_VERSION = ("version",)
_WORST_SEGMENTS = 10


def build(config: Config) -> Dashboard:
    """The quality dashboard: one model's alerts, figures, errors, segments and versions."""
    models, rules = config.all_settings, shared_rules(config)
    rows = {
        "Is something wrong?": [
            *([alerts.firing(config)] if rules else []),
            alerts.warnings(),
            *withheld.tables(config, _BY_VERSION),
        ],
        "Now, for the class ${class}": _current_figures(),
        "Over time": [*(_trend_chart(config, name) for name in POOLED), *_context_charts(config)],
        "Where the errors are": _error_tables(config),
    }
    rows["What the ratios stand for"] = _adjustment_tables()
    if any(model.amount for model in models):
        rows["By amount"] = _amount_charts(config)
    if any(model.segments for model in models):
        rows["Worst segments"] = [_worst_segments(name) for name in ("recall", "precision")]
    if any(model.scores for model in models):
        rows["Measured beside estimated"] = [_estimate_chart(name) for name in POOLED]
    if compared := [each for each in rules if each.rule.worse_than]:
        rows["Against the baseline version"] = [
            alerts.difference(config, *each) for each in compared
        ]
    if rules:
        rows["Alerts"] = alerts.states(config)
    first = first_choices(config)
    variables = {"model": first["model"], "version": None} | first
    return board(config, "quality", "model quality", variables, rows)


def _help(name: str) -> str:
    return catalog.find(name).help


def _sum(name: str, by: Sequence[str], matchers: str) -> str:
    return total(by, select(family(name), matchers))


def _class_columns(by: Sequence[str], matchers: str) -> list[TableQuery]:
    ratios = [TableQuery(name.capitalize(), pooled(name, by, matchers)) for name in POOLED]
    return [*ratios, TableQuery("Support", _sum("support", by, matchers), COUNT)]


def _overall_columns() -> list[TableQuery]:
    return [
        TableQuery("Accuracy", pooled("accuracy", _BY_VERSION, WINDOW)),
        TableQuery("Pairs", _sum("pairs", _BY_VERSION, WINDOW), COUNT),
    ]


def _current_figures() -> list[Panel]:
    return [
        panels.figure(title, _help(title.lower()), ChartQuery(expression, "{{version}}"), unit)
        for title, expression, unit in [*_class_columns(_BY_VERSION, CLASS), *_overall_columns()]
    ]


def _limit_lines(config: Config, name: str) -> Iterator[ChartQuery]:
    """A line at the limit of each rule on a metric.

    The limit is multiplied by the alert's series, so it shows only on the slice that the rule
    judges.
    """
    metric = catalog.find(name)
    for rule, of_rule in shared_rules(config):
        if rule.metric is None or rule.catalog_metric != metric:
            continue
        # A detector without a window judges the stream, so its floor shows on every window.
        variables = ["window"] * bool(rule.window) + ["class"] * metric.per_class
        matchers = [VERSION, *map(chosen, variables), of_rule]
        legend = "{{alert}}" + " (each {{segment}})" * bool(rule.segment)
        alert = total(("alert", "segment"), select(names.ALERT_FIRING, *matchers), "group")
        limits = rule.limits if rule.kind == "threshold" else (rule.falls_below,)
        for limit in limits:
            if isinstance(limit, float) and math.isfinite(limit):
                yield ChartQuery(f"{alert} * {limit!r}", legend, panels.LIMIT)
        if rule.falls_below == "baseline" and not rule.segment:
            floor = select(names.ALERT_FLOOR, *matchers)
            yield ChartQuery(floor, "{{alert}} {{version}}", panels.LIMIT)


def _line(name: str, matchers: str = CLASS) -> ChartQuery:
    return ChartQuery(select(family(name), matchers), name.replace("_", " ") + " {{version}}")


def _trend_chart(config: Config, name: str) -> Panel:
    """A figure of the chosen class over time, with its interval and the rules' limits."""
    bounds = [
        ChartQuery(
            select(names.family(catalog.find(name), bound=end), CLASS),
            f"95% {end} {{{{version}}}}",
            panels.FAINT,
        )
        for end in ("lower", "upper")
    ]
    about = f"{_help(name)} Dotted: its 95% interval or, in a gap, its range while withheld."
    about += " Red: the limits of rules on this slice."
    lines = [_line(name), *bounds, *_limit_lines(config, name)]
    return panels.chart(f"{name.capitalize()} of ${{class}}", about, lines)


def _top_k_lines(config: Config) -> Iterator[ChartQuery]:
    """Top-k accuracy for each k that a model has, with its range while withheld, and its limits."""
    wanted = {k for model in config.all_settings for k in model.top_k}
    for metric in catalog.top_k_metrics(wanted):
        matchers = f'{WINDOW}, k="{metric.k}"'
        yield _line(metric.name, matchers)
        yield from withheld.lines(metric.name, matchers)
        yield from _limit_lines(config, metric.name)


def _context_charts(config: Config) -> list[Panel]:
    """Charts of what helps to read the main figures: support, coverage, share and accuracy."""
    accuracy = [_line(name, WINDOW) for name in ("accuracy", "majority_baseline")]
    accuracy += withheld.lines("accuracy", WINDOW)
    coverage = [_line("coverage", WINDOW), *_limit_lines(config, "coverage")]
    if any(model.outcomes.assume for model in config.all_settings):
        coverage += [_line("assumed_share", WINDOW), *_limit_lines(config, "assumed_share")]
    if any(model.multilabel for model in config.all_settings):
        accuracy += [_line("hamming_loss", WINDOW), *_limit_lines(config, "hamming_loss")]
    accuracy += _top_k_lines(config)
    share = [_line("predicted_share"), *_limit_lines(config, "predicted_share")]
    return [
        panels.chart("Support of ${class}", _help("support"), [_line("support")], COUNT, 6),
        panels.chart("Coverage", _help("coverage"), coverage, width=6),
        panels.chart("Predicted as ${class}", _help("predicted_share"), share, width=6),
        panels.chart(
            "Accuracy", _help("accuracy"), [*accuracy, *_limit_lines(config, "accuracy")], width=6
        ),
    ]


def _error_tables(config: Config) -> list[Panel]:
    # Versions are never pooled, so a row of the matrix is named `version: actual`.
    cells = total(("version", "actual", "predicted"), select(names.CONFUSION, WINDOW))
    cells = f'label_replace({cells}, "prefix", "$1: ", "version", "(?s)(.+)")'
    cells = f'label_join({cells}, "actual", "", "prefix", "actual")'
    by_class = ("version", "class")
    versions = [*_class_columns(_BY_VERSION, CLASS), *_overall_columns()]
    view = page_query(("model", "window", "class"))
    address = page_url(config, view + "&version=${__value.raw:percentencode}")
    link = panels.link("Show on the live page", address)
    return [
        panels.grid(
            "Confusion matrix: rows are actual, columns predicted",
            "Empty for a model with more classes than limits.confusion_classes.",
            total(("actual", "predicted"), cells),
            "actual",
            "predicted",
        ),
        panels.listing(
            "Per class", "Each class against the rest.", by_class, _class_columns(by_class, WINDOW)
        ),
        panels.listing(
            "Versions compared on ${class}", "Each by itself.", _BY_VERSION, versions, 24
        ).override_by_name("version", panels.properties(link)),
    ]


def _adjustment_tables() -> list[Panel]:
    labels, by_class = ("version", "adjustment"), ("version", "class")
    applied = TableQuery("", total(labels, select(names.ADJUSTED, WINDOW), "group"))
    counts = [
        TableQuery(title + key.replace("_", " "), _sum(prefix + key, by_class, WINDOW), COUNT)
        for key in ("true_positives", "false_positives", "false_negatives")
        for title, prefix in (("Counted ", ""), ("Adjusted ", "adjusted_"))
    ]
    about = "The ratios come from the adjusted counts. The matrix and support stay as counted."
    return [
        panels.listing("Adjustments", names.ADJUSTED.help, labels, [applied], 6),
        panels.listing("Counted and adjusted", about, by_class, counts, 18),
    ]


def _amount_charts(config: Config) -> list[Panel]:
    def chart(name: str, unit: str = panels.RATIO) -> Panel:
        title = f"{name.replace('_', ' ').capitalize()} of ${{class}}"
        lines = [_line(name), *withheld.lines(name, CLASS), *_limit_lines(config, name)]
        return panels.chart(title, _help(name), lines, unit)

    return [chart("amount_recall"), chart("amount_precision"), chart("amount_missed", "short")]


def _worst_segments(name: str) -> Panel:
    by = ("version", "segment", "value")
    worst = f"bottomk({_WORST_SEGMENTS}, {pooled(name, by, CLASS, segment=True)})"
    columns = [TableQuery(name.capitalize(), worst)]
    for key in ("true_positives", "false_negatives" if name == "recall" else "false_positives"):
        count = total(by, select(family(key, segment=True), CLASS))
        columns.append(
            TableQuery(key.replace("_", " ").capitalize(), f"{count} and {worst}", COUNT)
        )
    about = f"The {_WORST_SEGMENTS} lowest."
    about += " Read the counts too: a small segment is often low by chance."
    about += " A value whose figure is withheld is not listed."
    panel = panels.listing(f"Lowest {name} of ${{class}}", about, by, columns)
    return panel.sort_by([TableSortByFieldState().display_name(name.capitalize()).desc(False)])


def _estimate_chart(name: str) -> Panel:
    key = f"estimated_{name}"
    lines = [
        ChartQuery(select(family(name), CLASS), "measured, {{class}} {{version}}"),
        ChartQuery(
            select(family(key), WINDOW), "estimated, positive class {{version}}", panels.DASHED
        ),
    ]
    return panels.chart(f"{name.capitalize()}, measured and estimated", _help(key), lines)
