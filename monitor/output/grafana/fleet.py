"""The dashboard for all models."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from monitor.config.schema import Config
from monitor.output.grafana import panels, withheld
from monitor.output.grafana.board import MODEL, VERSION, WINDOW, board, first_choices
from monitor.output.grafana.panels import COUNT, ChartQuery, TableQuery, family
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import POOLED, equal, literal, pooled, select, total, unknown

_ROW = ("model", "version")
_ABOUT = "Of the model's positive class or, where it has none, the macro average."
_OPEN = {
    "title": "Model quality",
    "url": "/d/evalmon-quality?var-model=${__value.raw:percentencode}"
    "&${datasource:queryparam}&${job:queryparam}&${window:queryparam}&${__url_time_range}",
}


def build(config: Config) -> Dashboard:
    """A row for each model, and for each further live version."""
    # A model that lacks the chosen window still has its row, with its alerts.
    rows = total(_ROW, select(family("pairs"), VERSION), "group")

    def of_model(expression: str) -> str:
        return f"({expression}) * on (model) group_right () {rows}"

    def since(stamp: names.Family) -> str:
        return of_model(f"time() - {total(['model'], select(stamp, MODEL), 'max')}")

    firing = total(names.ALERT_LABELS, select(names.ALERT_FIRING, MODEL), "max")
    events = total(["model"], f"rate({select(names.EVENTS, MODEL)}[$__rate_interval])")
    figures = {name.capitalize(): _summary_figure(config, name) for name in POOLED}
    columns = [
        TableQuery("", rows),
        *(TableQuery(*figure) for figure in figures.items()),
        TableQuery("Accuracy", pooled("accuracy", _ROW, WINDOW)),
        TableQuery("Pairs", total(_ROW, select(family("pairs"), WINDOW)), COUNT),
        TableQuery("Events a second", of_model(events), "short"),
        TableQuery("Last prediction", since(names.LAST_PREDICTION), "s"),
        TableQuery("Last outcome", since(names.LAST_OUTCOME), "s"),
    ]
    warnings = total(["model"], total(["model", "code"], select(names.WARNING, MODEL), "group"))
    columns.insert(1, TableQuery("Warnings", of_model(warnings), COUNT))
    if config.alerts:
        columns.insert(1, TableQuery("Alerts firing", of_model(total(["model"], firing)), COUNT))
    about = f"Precision, recall and F1: {_ABOUT} Alerts, warnings, events and ages are the model's."
    about += " A figure that is withheld is a dash here, and its range is in the table below."
    table = panels.listing("Models", about, _ROW, columns, 24).height(12)
    table.override_by_name("model", panels.properties({"links": [_OPEN]}))
    charts = [
        panels.chart(title, _ABOUT, [ChartQuery(expression, "{{model}} {{version}}")])
        for title, expression in figures.items()
    ]
    variables = {"model": None, "version": None, "window": first_choices(config)["window"]}
    now = [table, *withheld.tables(config, _ROW)]
    return board(config, "fleet", "fleet", variables, {"Now": now, "Over time": charts})


def _summary_figure(config: Config, name: str) -> str:
    negatives = [
        select(family("support"), WINDOW, equal(model=key), f"class!={literal(positive)}")
        for key, model in config.models.items()
        if (positive := model.positive_class)
    ]
    wanted = f" unless on (model, class) ({' or '.join(negatives)})" if negatives else ""
    mean = total(_ROW, pooled(name, (*_ROW, "class"), WINDOW) + wanted, "avg")
    # The mean of the classes that are left, with one withheld, would be no macro average.
    return f"{mean} unless {total(_ROW, unknown(name, WINDOW) + wanted)}"
