"""What the dashboards have in common: variables, alert annotations and layout."""

from collections.abc import Mapping, Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard as builders
from grafana_foundation_sdk.models import dashboard as models

from monitor.config.schema import Config
from monitor.output.grafana.panels import SOURCE, Panel, family
from monitor.output.prometheus import names
from monitor.output.prometheus.promql import select, total


def chosen(*variables: str) -> str:
    """Matchers for the values that the reader has chosen.

    Grafana leaves a double quote in a value unescaped, so these are PromQL's raw strings, in which
    only a backtick is special. The variables do not offer a value that has one.
    """
    return ", ".join(f"{name}=~`${{{name}:regex}}`" for name in variables)


MODEL = chosen("job", "model")
VERSION = chosen("job", "model", "version")
WINDOW = chosen("job", "model", "version", "window")
# The Helm chart replaces this text with its Service's name.
_SCRAPED_ADDRESS = "http://${instance:raw}"
_CHOICES = {
    "job": names.BUILD.name,
    "instance": select(names.BUILD, chosen("job")),
    "model": select(family("pairs"), chosen("job")),
    "version": select(family("pairs"), MODEL),
    "window": select(family("pairs"), MODEL),
    "class": select(family("support"), MODEL),
}


def first_choices(config: Config) -> dict[str, str]:
    """The slice to open on: that of the first rule on a window."""
    rule = next((rule for rule in config.alerts if rule.window), None)
    name = config.model_of(rule) if rule else next(iter(config.models))
    model = config.models[name]
    return {
        "model": name,
        "window": (rule and rule.window) or next(iter(model.windows)),
        "class": (rule and rule.named_class(model)) or model.positive_class or "",
    }


def page_url(config: Config, query: str = "") -> str:
    """The live page: at `external_url`, or else where Prometheus scrapes it."""
    if config.external_url is None:
        return f"{_SCRAPED_ADDRESS}/?{query}"
    return f"{config.external_url.replace('$', '%24')}/?{query}"  # `$x` would be a variable


def _variable(name: str, first: str | None) -> builders.QueryVariable:
    variable = (
        builders.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({_CHOICES[name]}, {name})")
        .regex("/^[^`]*$/")
        .allow_custom_value(False)
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    if first is None:
        # This also matches a stream that names no version, and a name with a line break.
        everything = models.VariableOption(text="All", value="$__all")
        return variable.multi(True).include_all(True).all_value("(?s).*").current(everything)
    return variable.current(models.VariableOption(text=first, value=first)) if first else variable


def _alerts() -> builders.AnnotationQuery:
    # A rule on a model's intake has no version, and shows whichever is chosen.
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
    """A dashboard. Each variable has its first value: None for all, "" for whichever is first."""
    others = builders.DashboardLink("evalmon").type(models.DashboardLinkType.DASHBOARDS)
    # The page shows one of each, so it is told only of the variables that have a single value.
    view = [f"{name}=${{{name}:percentencode}}" for name, v in variables.items() if v is not None]
    page = builders.DashboardLink("Live page").type(models.DashboardLinkType.LINK)
    result = (
        builders.Dashboard(f"evalmon: {title}")
        .uid(f"evalmon-{kind}")
        .tags(["evalmon"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(page.url(page_url(config, "&".join(view))).icon("external link").target_blank(True))
        .link(others.tags(["evalmon"]).keep_time(True))
        .annotation(_alerts())
        .with_variable(
            builders.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
    )
    for name, first in {"job": "", **variables}.items():
        result.with_variable(_variable(name, first))
    if config.external_url is None:
        result.with_variable(_variable("instance", "").hide(models.VariableHide.HIDE_VARIABLE))
    for heading, panels in rows.items():
        result.with_row(builders.Row(heading))
        for panel in panels:
            result.with_panel(panel)
    built = result.build()
    for number, placed in enumerate(built.panels or (), 1):
        placed.id_val = number
    # The SDK gives every variable an interval variable's keys, which Grafana's schema refuses.
    for variable in built.templating.list_val or ():
        variable.auto = variable.auto_min = variable.auto_count = None
    # It also moves links and annotations into a menu, where some Grafana 12 releases draw no link
    # to other dashboards. With no placement they are at the top of the dashboard.
    controls: list[Any] = [*(built.links or ()), *(built.annotations.list_val or ())]
    for control in controls:
        control.placement = None
    return built
