"""The kinds of panel. Each needs a description and a unit, and takes the datasource of its queries."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import bargauge, common, dashboard, stat, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import (
    DataTransformerConfig,
    DynamicConfigValue,
    FieldColorModeId,
    Threshold,
    ThresholdsMode,
)


def number(title: str, description: str, unit: str, query, bad_from: float | None = None, empty="None"):
    steps = [Threshold(color="text")]  # also for no data, which must not pass for good news
    if bad_from is not None:
        steps += [Threshold(value=0, color="green"), Threshold(value=bad_from, color="red")]
    return (
        _described(stat.Panel(), title, description, unit, [query])
        .height(4)
        .no_value(empty)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(_last_value())
        .thresholds(dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
    )


def graph(title: str, description: str, unit: str, *queries, stacked=False):
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    panel = (
        _described(timeseries.Panel(), title, description, unit, queries)
        .height(8)
        .min(0)
        .legend(legend.placement(options.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(options.SortOrder.DESCENDING))
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL)).fill_opacity(40)
    return panel


def bars(title: str, description: str, unit: str, query, label: str, empty="None"):
    return (
        _described(bargauge.Panel(), title, description, unit, [query])
        .display_name(f"${{__field.labels.{label}}}")  # Grafana shows no legend beside a lone bar
        .height(8)
        .min(0)
        .no_value(empty)
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("blue"))
        .reduce_options(_last_value())
    )


def listing(
    title: str, description: str, unit: str, query, columns: dict[str, str], linked: str | None = None
):
    """`columns` gives the fields' headings in order. The last has the unit and sorts the rows.

    The field `linked` opens the address in the field `url`.
    """
    *texts, amount = columns.values()
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {field: index for index, field in enumerate(columns)},
        "renameByName": columns,
    }
    panel = (
        _described(table.Panel(), title, description, unit, [query])
        .height(8)
        .with_transformation(DataTransformerConfig(id_val="organize", options=arrangement))
        .sort_by([common.TableSortByFieldState().display_name(amount).desc(True)])
    )
    for heading in texts:  # or job 12.10 would be shown as a number with the unit
        panel.override_by_name(heading, [DynamicConfigValue("unit", "string")])
    if linked:
        link = {"title": "Open in the ledger", "url": "${__data.fields.url:raw}", "targetBlank": True}
        panel.override_by_name(columns[linked], [DynamicConfigValue("links", [link])])
        panel.override_by_name("url", [DynamicConfigValue("custom.hidden", True)])
    return panel


def _described(panel, title, description, unit, queries):
    panel.title(title).description(description).unit(unit).datasource(queries[0].build().datasource)
    return panel.targets([query.ref_id(name) for query, name in zip(queries, ascii_uppercase, strict=False)])


def _last_value():
    return common.ReduceDataOptions().calcs(["lastNotNull"])
