"""As much of Grafana's dashboard JSON as tools/dashboards.py needs, from its built-in panels only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

Json = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_COLUMNS = 24
UNKNOWN = "-"


@dataclass(frozen=True)
class Style:
    """How a value is shown."""

    unit: str = "none"
    decimals: int | None = None
    colours: Mapping[float, str] = field(default_factory=dict)  # from each value upwards
    words: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # a value's text and colour
    bar: bool = False  # in a table
    link: str = ""
    width: int | None = None

    def config(self) -> Json:
        steps = [{"value": None, "color": "blue" if self.bar else "text"}]
        config: Json = {
            "unit": self.unit,
            "color": {"mode": "thresholds"},
            "thresholds": {
                "mode": "absolute",
                "steps": [*steps, *({"value": value, "color": colour} for value, colour in self.colours.items())],
            },
            "mappings": [{"type": "special", "options": {"match": "null+nan", "result": {"text": UNKNOWN}}}],
        }
        if self.words:
            words = {value: {"text": text, "color": colour} for value, (text, colour) in self.words.items()}
            config["mappings"].append({"type": "value", "options": words})
        if self.decimals is not None:
            config["decimals"] = self.decimals
        if self.unit == "percentunit":
            config |= {"min": 0, "max": 1}
        if self.link:
            config["links"] = [{"title": "Open", "url": self.link + "&${__url_time_range}"}]
        return config

    def cell(self) -> Json:
        """What differs from a table's defaults."""
        plain = Style().config()
        config = {key: value for key, value in self.config().items() if value != plain.get(key)}
        if self.bar:
            config["custom.cellOptions"] = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
        elif self.colours or self.words:
            config["custom.cellOptions"] = {"type": "color-text"}
        if self.width:
            config["custom.width"] = self.width
        return config


@dataclass(frozen=True)
class Column:
    """A label of the table's queries, or a query whose values fill the column."""

    title: str
    source: str
    style: Style = field(default_factory=Style)


def _panel(kind: str, title: str, about: str, targets: Sequence[Json], defaults: Json, options: Json) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": DATASOURCE,
        "targets": [{"refId": name, **target} for name, target in zip(ascii_uppercase, targets, strict=False)],
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": options,
    }


def _override(name: str, properties: Json) -> Json:
    return {
        "matcher": {"id": "byName", "options": name},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def stat(title: str, query: str, style: Style, about: str = "", text: str = "") -> Json:
    """The present value or, in its colour, a text made of labels."""
    target = {"expr": query, "instant": True, "range": False, "legendFormat": text or title}
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"], "fields": "", "values": False},
        "textMode": "name" if text else "value",
        "colorMode": "value",
        "graphMode": "none",
    }
    return _panel("stat", title, about, [target], style.config() | {"noValue": UNKNOWN}, options)


def chart(title: str, lines: Mapping[str, str], style: Style, about: str = "", stacked: bool = False) -> Json:
    """The lines are queries by their legends. An absent series leaves a gap."""
    targets = [{"expr": query, "legendFormat": legend, "range": True} for legend, query in lines.items()]
    custom = {
        "lineWidth": 1,
        "fillOpacity": 40 if stacked else 0,
        "showPoints": "never",
        "spanNulls": False,
        "stacking": {"mode": "normal" if stacked else "none", "group": "A"},
    }
    defaults = style.config() | {"color": {"mode": "palette-classic"}, "custom": custom}
    if style.unit != "celsius":
        defaults["min"] = 0
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    return _panel("timeseries", title, about, targets, defaults, options)


def table(
    title: str, labels: Sequence[Column], values: Sequence[Column], about: str = "", sort: str = "", empty: str = ""
) -> Json:
    """Rows are matched by the labels that all queries have. `sort` names a column, after "-" to descend."""
    targets = [{"expr": column.source, "instant": True, "range": False, "format": "table"} for column in values]
    sort = sort or labels[0].title
    options = {"cellHeight": "sm", "sortBy": [{"displayName": sort.lstrip("-"), "desc": sort.startswith("-")}]}
    defaults = Style().config() | {"noValue": empty or UNKNOWN, "custom": {"minWidth": 80}}
    panel = _panel("table", title, about, targets, defaults, options)

    # Grafana names the first query's column "Value" when no other has answered.
    names = {column.source: column.title for column in labels} | {"Value": values[0].title}
    names |= {f"Value #{name}": column.title for name, column in zip(ascii_uppercase, values, strict=False)}
    order = {name: index for index, name in enumerate(names)}
    panel["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": {"excludeByName": {"Time": True}, "indexByName": order, "renameByName": names}},
    ]
    blank = {"noValue": UNKNOWN} if empty else {}  # Or an empty cell would have the text of an empty table.
    panel["fieldConfig"]["overrides"] = [
        *(_override(column.title, column.style.cell() | blank | {"unit": "string"}) for column in labels),
        *(_override(column.title, column.style.cell() | blank) for column in values),
    ]
    return panel


def line(height: int, *panels: Json, widths: Sequence[int] = ()) -> list[Json]:
    """Panels side by side, by default of one width."""
    widths = widths or [GRID_COLUMNS // len(panels)] * len(panels)
    assert sum(widths) == GRID_COLUMNS
    return [
        panel | {"gridPos": {"x": sum(widths[:index]), "w": width, "h": height}}
        for index, (panel, width) in enumerate(zip(panels, widths, strict=True))
    ]


def heading(title: str) -> list[Json]:
    return line(1, {"type": "row", "title": title, "collapsed": False, "panels": []})


def variable(name: str, selector: str, label: str, title: str = "", many: bool = True) -> Json:
    """A label's values. Without a title it is hidden, and stands for all that the selector finds."""
    query = f"label_values({selector}, {label})"
    result: Json = {
        "type": "query",
        "name": name,
        "label": title,
        "datasource": DATASOURCE,
        "query": query,
        "definition": query,
        "refresh": 2,  # with the time range
        "sort": 1,
        "hide": 0 if title else 2,
        "multi": many,
        "includeAll": many,
    }
    if many:
        result["current"] = {"text": "All", "value": "$__all"}
    if many and title:
        result["allValue"] = ".*"  # short for any number of values, and matches series without the label
    return result


def url(uid: str, **variables: str) -> str:
    return f"/d/{uid}?${{datasource:queryparam}}" + "".join(f"&var-{key}={value}" for key, value in variables.items())


def dashboard(
    uid: str, title: str, about: str, links: Mapping[str, str], variables: Sequence[Json], lines: Sequence[list[Json]]
) -> Json:
    panels: list[Json] = []
    top = 0
    for side_by_side in lines:
        for panel in side_by_side:
            panels.append({"id": len(panels) + 1, **panel, "gridPos": panel["gridPos"] | {"y": top}})
        top += side_by_side[0]["gridPos"]["h"]
    source = {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"}
    return {
        "uid": uid,
        "title": title,
        "description": about,
        "tags": ["gputend"],
        "schemaVersion": 39,
        "editable": True,
        "graphTooltip": 1,  # one crosshair over all charts
        "time": {"from": "now-3h", "to": "now"},
        "refresh": "1m",
        "links": [{"type": "link", "title": text, "url": to, "keepTime": True} for text, to in links.items()],
        "templating": {"list": [source, *variables]},
        "panels": panels,
    }
