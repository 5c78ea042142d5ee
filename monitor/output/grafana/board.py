"""What the dashboards have in common: variables, alert annotations and layout."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.models import dashboard as models

from monitor.config.patterns import is_pattern
from monitor.config.schema import Config
from monitor.output.grafana.panels import SOURCE, Panel, family
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import select, total


def chosen(*variables: str) -> str:
    """Label matchers for the values that the reader has chosen in these dashboard variables.

    Grafana leaves a double quote in a value unescaped, so the matchers use PromQL's raw strings, in
    which only a backtick is special. The variables do not offer a value that has a backtick.
    """
    return ", ".join(f"{name}=~`${{{name}:regex}}`" for name in variables)


MODEL = chosen("job", "model")
VERSION = chosen("job", "model", "version")
WINDOW = chosen("job", "model", "version", "window")
# The Helm chart replaces this text with its Service's name.
_SCRAPED_ADDRESS = "http://${instance:raw}"
# For each variable, the series whose label of the same name supplies its values.
_VARIABLE_SERIES = {
    "job": names.BUILD.name,
    "instance": select(names.BUILD, chosen("job")),
    "model": select(family("pairs"), chosen("job")),
    "version": select(family("pairs"), MODEL),
    "window": select(family("pairs"), MODEL),
    "class": select(family("support"), MODEL),
}


def first_choices(config: Config) -> dict[str, str]:
    """The model, window and class that a dashboard opens on: those of the first rule that has a
    window.
    """
    config = config.with_discovered(config.stand_ins)
    rule = next((rule for rule in config.alerts if rule.window), None)
    name = config.model_of(rule) if rule else next(iter(config.models))
    model = config.models[name]
    return {
        "model": "" if is_pattern(name) else name,
        "window": (rule and rule.window) or next(iter(model.windows)),
        "class": (rule and rule.named_class(model)) or model.positive_class or "",
    }


def page_url(config: Config, query: str = "") -> str:
    """The live page's address: under `external_url`, or else where Prometheus scrapes evalmon."""
    if config.external_url is None:
        return f"{_SCRAPED_ADDRESS}/?{query}"
    # Grafana would take `$x` in the address for a variable.
    return f"{config.external_url.replace('$', '%24')}/?{query}"


def page_query(variables: Iterable[str]) -> str:
    """A query that opens the live page on the values chosen in these dashboard variables."""
    return "&".join(f"{name}=${{{name}:percentencode}}" for name in variables)


def _variable(name: str, initial: str | None) -> builders.QueryVariable:
    variable = (
        builders.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({_VARIABLE_SERIES[name]}, {name})")
        .regex("/^[^`]*$/")
        .allow_custom_value(False)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    if initial is None:
        # This also matches a stream that names no version, and a name with a line break.
        everything = models.VariableOption(text="All", value="$__all")
        return variable.multi(True).include_all(True).all_value("(?s).*").current(everything)
    return (
        variable.current(models.VariableOption(text=initial, value=initial))
        if initial
        else variable
    )


def _alert_annotations() -> builders.AnnotationQuery:
    # A rule on a model's incoming events has no version, so it shows for any chosen version.
    firing = " or ".join(
        select(names.ALERT_FIRING, matchers) for matchers in (VERSION, f'{MODEL}, version=""')
    )
    return (
        builders.AnnotationQuery()
        .name("Firing alerts")
        .datasource(SOURCE)
        .icon_color("red")
        .expr(total(names.ALERT_LABELS, firing, "max") + " == 1")
        .step("15s")
        .title_format("{{alert}}")
        .tag_keys(",".join(names.ALERT_LABELS[1:]))
    )


def board(
    config: Config,
    kind: str,
    title: str,
    variables: Mapping[str, str | None],
    rows: Mapping[str, Sequence[Panel]],
) -> models.Dashboard:
    """Build a dashboard from rows of panels, which are given by heading.

    `variables` gives each variable's initial value. None selects all values, and "" leaves Grafana
    to select the first.
    """
    other_dashboards = builders.DashboardLink("evalmon").type(models.DashboardLinkType.DASHBOARDS)
    # The live page shows one value of each variable, so it is not told of those that have several.
    view = page_query(name for name, initial in variables.items() if initial is not None)
    page = builders.DashboardLink("Live page").type(models.DashboardLinkType.LINK)
    builder = (
        builders.Dashboard(f"evalmon: {title}")
        .uid(f"evalmon-{kind}")
        .tags(["evalmon"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(page.url(page_url(config, view)).icon("external link").target_blank(True))
        .link(other_dashboards.tags(["evalmon"]).keep_time(True))
        .annotation(_alert_annotations())
        .with_variable(
            builders.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
    )
    for name, initial in {"job": "", **variables}.items():
        builder.with_variable(_variable(name, initial))
    if config.external_url is None:
        builder.with_variable(_variable("instance", "").hide(models.VariableHide.HIDE_VARIABLE))
    for heading, panels in rows.items():
        builder.with_row(builders.Row(heading))
        for panel in panels:
            builder.with_panel(panel)
    dashboard = builder.build()
    _correct_sdk_defaults(dashboard)
    return dashboard


def _correct_sdk_defaults(dashboard: models.Dashboard) -> None:
    """Number the panels, and remove what the SDK adds that Grafana refuses or draws wrongly."""
    for number, panel in enumerate(dashboard.panels or (), 1):
        panel.id_val = number
    # The SDK gives every variable an interval variable's keys, which Grafana's schema refuses.
    for variable in dashboard.templating.list_val or ():
        variable.auto = variable.auto_min = variable.auto_count = None
    # It also moves links and annotations into a menu, where some Grafana 12 releases draw no link
    # to other dashboards. With no placement they are at the top of the dashboard.
    controls: list[Any] = [*(dashboard.links or ()), *(dashboard.annotations.list_val or ())]
    for control in controls:
        control.placement = None
