"""Charts, single figures and tables. In each, an undefined figure is a gap or a dash, never 0."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from grafana_foundation_sdk.builders import common, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue
from grafana_foundation_sdk.models.prometheus import PromQueryFormat, QueryEditorMode

from monitor.metrics import catalog
from monitor.output.prometheus import names

Panel = timeseries.Panel | stat.Panel | table.Panel
P = TypeVar("P", timeseries.Panel, stat.Panel, table.Panel)
SOURCE = style.DataSourceRef("prometheus", "${datasource}")
RATIO, COUNT = "percentunit", "locale"
FieldStyle = Mapping[str, Any]
FAINT: FieldStyle = {
    "custom.lineWidth": 1,
    "custom.lineStyle": {"fill": "dot", "dash": [0, 6]},
    "color": {"mode": "fixed", "fixedColor": "gray"},
}
DASHED: FieldStyle = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}
LIMIT: FieldStyle = {**DASHED, "color": {"mode": "fixed", "fixedColor": "red"}}


class ChartQuery(NamedTuple):
    """The PromQL for some lines of a chart, with their legend and style."""

    expression: str
    legend: str
    field_style: FieldStyle = {}


class TableQuery(NamedTuple):
    """The PromQL for one column of a table. All of a table's queries give the same labels."""

    title: str
    expression: str
    unit: str = RATIO


def family(key: str, *, segment: bool = False) -> names.Family:
    """The Prometheus family of the catalog metric that has this key."""
    return names.family(catalog.find(key), segment=segment)


def properties(field_style: FieldStyle) -> list[DynamicConfigValue]:
    """Field settings in the form that a panel's override takes."""
    return [DynamicConfigValue(key, value) for key, value in field_style.items()]


def link(title: str, url: str) -> FieldStyle:
    """The field settings that make each cell of a column a link, which opens in a new tab."""
    return {"links": [{"title": title, "url": url, "targetBlank": True}]}


def _query(index: int, expression: str) -> prometheus.Dataquery:
    query = prometheus.Dataquery().ref_id(f"Q{index}").datasource(SOURCE)
    return query.editor_mode(QueryEditorMode.CODE).expr(expression)


def _with_layout(panel: P, title: str, about: str, width: int, height: int = 8) -> P:
    return panel.title(title).description(about).datasource(SOURCE).span(width).height(height)


def chart(
    title: str, about: str, lines: Sequence[ChartQuery], unit: str = RATIO, width: int = 8
) -> timeseries.Panel:
    """A chart of figures over time. `about` is the panel's description."""
    legend = common.VizLegendOptions().show_legend(True).placement(style.LegendPlacement.BOTTOM)
    panel = (
        _with_layout(timeseries.Panel(), title, about, width)
        .unit(unit)
        .span_nulls(False)
        .line_width(2)
        .legend(legend.display_mode(style.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI))
    )
    for index, line in enumerate(lines):
        panel.with_target(_query(index, line.expression).legend_format(line.legend).range())
        if line.field_style:
            panel.override_by_query(f"Q{index}", properties(line.field_style))
    return panel


def figure(
    title: str, about: str, line: ChartQuery, unit: str = RATIO, width: int = 4
) -> stat.Panel:
    """A panel with one current figure.

    Its query is an instant one. With a range query, an old value would show while there is none.
    """
    return (
        _with_layout(stat.Panel(), title, about, width, 4)
        .unit(unit)
        .no_value("-")
        .color_mode(style.BigValueColorMode.NONE)
        .graph_mode(style.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .with_target(_query(0, line.expression).legend_format(line.legend).instant())
    )


def _table(title: str, about: str, expressions: Sequence[str], width: int) -> table.Panel:
    panel = _with_layout(table.Panel(), title, about, width).no_value("-")
    for index, expression in enumerate(expressions):
        panel.with_target(_query(index, expression).format(PromQueryFormat.TABLE).instant())
    return panel


def _transformation(name: str, **options: Any) -> DataTransformerConfig:
    return DataTransformerConfig(id_val=name, options=options)


def listing(
    title: str, about: str, labels: Sequence[str], columns: Sequence[TableQuery], width: int = 12
) -> table.Panel:
    """A table with a row for each set of labels. A query with no title adds rows but no column."""
    panel = _table(title, about, [column.expression for column in columns], width)
    # Grafana numbers the value fields only when a panel has several queries.
    value_fields = [f"Value #Q{i}" for i in range(len(columns))] if len(columns) > 1 else ["Value"]
    titles = {value: column.title for value, column in zip(value_fields, columns, strict=True)}
    organize = _transformation(
        "organize",
        excludeByName={"Time": True} | {value: True for value in value_fields if not titles[value]},
        indexByName={name: index for index, name in enumerate([*labels, *value_fields])},
        renameByName={value: name for value, name in titles.items() if name},
    )
    for column in columns:
        if column.title:
            panel.override_by_name(column.title, properties({"unit": column.unit}))
    return panel.transformations([_transformation("merge"), organize])


def grid(title: str, about: str, expression: str, row: str, column: str) -> table.Panel:
    """A table of one query, with one label's values down the side and another's along the top."""
    pivot = _transformation(
        "groupingToMatrix", rowField=row, columnField=column, valueField="Value", emptyValue="null"
    )
    shaded = {
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
        "color": {"mode": "continuous-blues"},
    }
    return (
        _table(title, about, [expression], 12)
        .unit(COUNT)
        .override_by_field_type("number", properties(shaded))
        .with_transformation(pivot)
    )
