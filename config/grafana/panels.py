"""The kinds of panel that both dashboards are made of. Core panels and plain options only."""

import re
from string import ascii_uppercase

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from queries import rate

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")

# A state's position here is its number in a timeline.
STATES = {
    "warming_up": "blue",
    "ok": "green",
    "silent": "purple",
    "suspect": "yellow",
    "drifting": "red",
    "stopped": "dark-red",
    "unknown": "light-blue",
    "excluded": "text",
}


def _panel(kind, title, description, unit, width, height, queries, instant=False):
    """`queries` maps each legend to its expression."""
    panel = kind.Panel().title(title).description(description).unit(unit).datasource(SOURCE)
    for ref, (legend, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().datasource(SOURCE).ref_id(ref).expr(expression)
        query = query.format("table") if kind is table else query.legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel.span(width).height(height)


def _latest():
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _colour(mode, fixed=None):
    colour = dashboard.FieldColor().mode(mode)
    return colour.fixed_color(fixed) if fixed else colour


def _fields(mode, names):
    return model.MatcherConfig("byNames", {"mode": mode, "names": list(names)})


def _sorted_by(field):
    return model.DataTransformerConfig("sortBy", options={"sort": [{"field": field}]})


def steps(base, *above):
    """Thresholds: a colour, then (value, colour) for each step."""
    found = [model.Threshold(value, colour) for value, colour in ((None, base), *above)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(found)


def words(*meanings):
    """Value mappings: (text, colour) for 0, 1 and so on."""
    results = {
        str(number): model.ValueMappingResult(text=text, color=colour, index=number)
        for number, (text, colour) in enumerate(meanings)
    }
    return [model.ValueMap(options=results)]


def state_words():
    return words(*((state.replace("_", " "), colour) for state, colour in STATES.items()))


def state_number(selector):
    terms = (
        f'{number} * cpsmon_subsystem_state{{{selector}, state="{state}"}}'
        for number, state in enumerate(STATES)
    )
    return f"max by (subsystem) ({' or '.join(terms)})"


def figure(title, description, expression, unit="none", width=4, legend="__auto"):
    return (
        _panel(stat, title, description, unit, width, 4, {legend: expression}, instant=True)
        .reduce_options(_latest())
        .graph_mode(options.BigValueGraphMode.NONE)
        .color_mode(options.BigValueColorMode.VALUE)
        .color_scheme(_colour("thresholds"))
        .thresholds(steps("text"))
    )


def names(title, description, expression, legend, nothing, width=4):
    """The labels of the series, in place of their values.

    In this mode Grafana does not show its text for no data, so the query supplies one.
    """
    label = re.findall(r"{{(\w+)}}", legend)[0]
    otherwise = f'label_replace(vector(0), "{label}", "{nothing}", "", "")'
    panel = figure(
        title, description, f"({expression}) or on () {otherwise}", "none", width, legend
    )
    return panel.text_mode(options.BigValueTextMode.NAME)


def listing(title, description, columns, sort_by, width):
    """A row for each set of labels. `columns` maps each heading to its expression."""
    headings = {f"Value #{ref}": h for ref, h in zip(ascii_uppercase, columns, strict=False)}
    tidy = {"excludeByName": {"Time": True}, "renameByName": headings}
    return (
        _panel(table, title, description, "locale", width, 8, columns, instant=True)
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=tidy))
        .with_transformation(_sorted_by(sort_by))
    )


def against_expected(title, description, legend, chosen):
    """`chosen` narrows a metric's name down to the series to draw."""
    queries = {
        f"{legend} {name}": chosen(f"signal_{name}") for name in ("observed", "expected", "peers")
    }
    return lines(title, description, "none", queries, width=24)


def lines(title, description, unit, queries, width=12, limits=()):
    """The series named in `limits` are dashed and grey."""
    panel = (
        _panel(timeseries, title, description, unit, width, 8, queries)
        .color_scheme(_colour("palette-classic"))
        .show_points(options.VisibilityMode.NEVER)
        .legend(
            common.VizLegendOptions().show_legend(True).display_mode("list").placement("bottom")
        )
        .tooltip(common.VizTooltipOptions().mode("multi").sort("desc"))
    )
    if limits:
        panel.with_override(
            _fields("include", limits),
            [
                model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [8, 6]}),
                model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": "gray"}),
            ],
        )
    return panel


def bars(title, description, unit, label, expression, width=12, height=8):
    """A bar for each value of `label`."""
    return (
        _panel(bargauge, title, description, unit, width, height, {"__auto": expression}, True)
        .reduce_options(_latest())
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .display_name("${__field.labels." + label + "}")
        .color_scheme(_colour("fixed", "blue"))
        .min(0)
    )


def timeline(description, selector, width, height):
    queries = {"{{subsystem}}": state_number(selector)}
    return (
        _panel(statetimeline, "States", description, "none", width, height, queries)
        .mappings(state_words())
        .color_scheme(_colour("fixed", "gray"))  # thresholds would take the place of the mappings
        .merge_values(True)
        .show_value(options.VisibilityMode.AUTO)
        .per_page(20)
    )


def matrix(title, description, unit, expression, column, width):
    """A row for each subsystem, and a column for each value of the label `column`."""
    layout = {"rowField": "subsystem", "columnField": column, "valueField": "Value"}
    corner = f"subsystem\\{column}"  # Grafana's name for the column of row names
    return (
        _panel(table, title, description, unit, width, 11, {"": expression}, instant=True)
        .with_transformation(_sorted_by(column))
        .with_transformation(
            model.DataTransformerConfig("groupingToMatrix", options=layout | {"emptyValue": "null"})
        )
        .with_transformation(_sorted_by(corner))
        .min_width(55)
        .color_scheme(_colour("thresholds"))
        .with_override(
            _fields("exclude", [corner]),
            [model.DynamicConfigValue("custom.cellOptions", {"type": "color-background"})],
        )
    )


def rejections(width):
    return lines(
        "Rejections in the fleet",
        "Messages and rows a second that could not be used, by reason. The log has examples.",
        "cps",
        {"{{reason}}": rate("reason", "rejected_total")},
        width,
    )
