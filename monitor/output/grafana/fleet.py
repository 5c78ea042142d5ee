"""The dashboard for all models."""

from grafana_foundation_sdk.builders.common import TableSortByFieldState
from grafana_foundation_sdk.models.dashboard import Dashboard

from monitor.config.schema import Config
from monitor.output.grafana import panels, withheld
from monitor.output.grafana.board import MODEL, VERSION, WINDOW, board, first_choices, page_url
from monitor.output.grafana.panels import COUNT, ChartQuery, TableQuery, family
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import POOLED, literal, pooled, select, total, unknown
from monitor.output.prometheus.shared_rules import models_by, shared_rules

_ROW_LABELS = ("model", "version")
_ABOUT_FIGURES = "Of the model's positive class or, where it has none, the macro average."
_QUALITY_LINK = {
    "title": "Model quality",
    "url": "/d/evalmon-quality?var-model=${__value.raw:percentencode}"
    "&${datasource:queryparam}&${job:queryparam}&${window:queryparam}&${__url_time_range}",
}


def build(config: Config) -> Dashboard:
    """The fleet dashboard, with the models that need attention above a table of all versions."""
    # A model that lacks the chosen window still has its row, with its alerts.
    rows = total(_ROW_LABELS, select(family("pairs"), VERSION), "group")

    def on_each_version(expression: str) -> str:
        return f"({expression}) * on (model) group_right () {rows}"

    def seconds_since(timestamp: names.Family) -> str:
        return on_each_version(f"time() - {total(['model'], select(timestamp, MODEL), 'max')}")

    firing = total(names.ALERT_LABELS, select(names.ALERT_FIRING, MODEL), "max")
    events = total(["model"], f"rate({select(names.EVENTS, MODEL)}[$__rate_interval])")
    figures = {name.capitalize(): _summary_figure(config, name) for name in POOLED}
    columns = [
        TableQuery("", rows),
        *(TableQuery(*figure) for figure in figures.items()),
        TableQuery("Accuracy", pooled("accuracy", _ROW_LABELS, WINDOW)),
        TableQuery("Pairs", total(_ROW_LABELS, select(family("pairs"), WINDOW)), COUNT),
        TableQuery("Events a second", on_each_version(events), "short"),
        TableQuery("Last prediction", seconds_since(names.LAST_PREDICTION), "s"),
        TableQuery("Last outcome", seconds_since(names.LAST_OUTCOME), "s"),
    ]
    warnings = total(["model"], total(["model", "code"], select(names.WARNING, MODEL), "group"))
    columns.insert(1, TableQuery("Warnings", on_each_version(warnings), COUNT))
    if shared_rules(config):
        columns.insert(
            1, TableQuery("Alerts firing", on_each_version(total(["model"], firing)), COUNT)
        )
    about = f"Precision, recall and F1: {_ABOUT_FIGURES}"
    about += " Alerts, warnings, events and ages are the model's."
    about += " A figure that is withheld is a dash here, and its range is in the table below."
    table = panels.listing("Models", about, _ROW_LABELS, columns, 24).height(12)
    table.override_by_name("model", panels.properties({"links": [_QUALITY_LINK]}))
    charts = [
        panels.chart(title, _ABOUT_FIGURES, [ChartQuery(expression, "{{model}} {{version}}")])
        for title, expression in figures.items()
    ]
    variables = {"model": None, "version": None, "window": first_choices(config)["window"]}
    now = [_attention(config), table, *withheld.tables(config, _ROW_LABELS)]
    return board(config, "fleet", "fleet", variables, {"Now": now, "Over time": charts})


def _attention(config: Config) -> panels.Panel:
    """The table of the models that need attention, in the order of evalmon's overview."""
    labels = ("model", "causes")
    ranks = total(labels, select(names.ATTENTION, MODEL), "min")

    def of_fall(end: names.Family) -> str:
        figure = total(["model"], select(end, MODEL), "min")
        return f"{figure} * on (model) group_right () {total(labels, ranks, 'group')}"

    columns = [
        TableQuery("Rank", ranks, COUNT),
        TableQuery("Fell from", of_fall(names.FALLEN_FROM)),
        TableQuery("Fell to", of_fall(names.FALLEN_TO)),
    ]
    about = "Models with a firing alert, a fall against their past, a withheld figure, a rule that "
    about += "cannot judge, or no events. Choose a cause to read about it on the live page."
    table = panels.listing("Needs attention", about, labels, columns, 24)
    address = page_url(config, "find=${__data.fields.model:percentencode}")
    table.override_by_name("model", panels.properties({"links": [_QUALITY_LINK]}))
    table.override_by_name("causes", panels.properties(panels.link("Say why", address)))
    return table.sort_by([TableSortByFieldState().display_name("Rank")])


def _summary_figure(config: Config, name: str) -> str:
    """PromQL for a figure of each model's positive class or, if it has none, its macro average."""
    negatives = [
        select(family("support"), WINDOW, of_models, f"class!={literal(positive)}")
        for positive, of_models in models_by(config, lambda model: model.positive_class)
        if positive
    ]
    without_negatives = f" unless on (model, class) ({' or '.join(negatives)})" if negatives else ""
    mean = total(
        _ROW_LABELS, pooled(name, (*_ROW_LABELS, "class"), WINDOW) + without_negatives, "avg"
    )
    # While one class is withheld, the mean of the others is not the macro average, so none shows.
    return f"{mean} unless {total(_ROW_LABELS, unknown(name, WINDOW) + without_negatives)}"
