"""Grafana panels, in the classic JSON model."""

from typing import Any

Json = dict[str, Any]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
FULL_WIDTH = 24


def stat(
    title: str,
    description: str,
    unit: str,
    query: str,
    *steps: tuple[float | None, str],
    absent: str = "none",
) -> Json:
    """One number, now. Each step is the value from which a colour applies; the first is None."""
    thresholds = [{"value": value, "color": color} for value, color in steps or [(None, "text")]]
    field = {
        "unit": unit,
        "noValue": absent,
        "color": {"mode": "thresholds"},
        "thresholds": {"mode": "absolute", "steps": thresholds},
    }
    options = {"colorMode": "value", "graphMode": "none", "reduceOptions": {"calcs": ["lastNotNull"]}}
    return _panel("stat", title, description, {title: query}, field, options, height=4, instant=True)


def lines(
    title: str,
    description: str,
    unit: str,
    queries: dict[str, str],
    stacked: bool = False,
    colors: dict[str, str] | None = None,
) -> Json:
    """Series over time. `queries` and `colors` are keyed by legend."""
    style = {
        "fillOpacity": 40 if stacked else 8,
        "showPoints": "never",
        "stacking": {"mode": "normal" if stacked else "none"},
    }
    field = {"unit": unit, "min": 0, "color": {"mode": "palette-classic"}, "custom": style}
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    panel = _panel("timeseries", title, description, queries, field, options)
    panel["fieldConfig"]["overrides"] = [
        {
            "matcher": {"id": "byName", "options": legend},
            "properties": [{"id": "color", "value": {"mode": "fixed", "fixedColor": color}}],
        }
        for legend, color in (colors or {}).items()
    ]
    return panel


def ranking(title: str, description: str, unit: str, legend: str, query: str) -> Json:
    """A bar for each series, now."""
    field = {
        "unit": unit,
        "min": 0,
        "noValue": "none",
        # Without this, Grafana leaves a lone bar unnamed.
        "displayName": f"${{__field.labels.{legend}}}",
        "color": {"mode": "fixed", "fixedColor": "red"},
    }
    options = {
        "orientation": "horizontal",
        "displayMode": "basic",
        "reduceOptions": {"calcs": ["lastNotNull"]},
    }
    return _panel("bargauge", title, description, {f"{{{{{legend}}}}}": query}, field, options, instant=True)


def heatmap(title: str, description: str, unit: str, query: str) -> Json:
    """A Prometheus histogram over time."""
    options = {
        "calculate": False,
        "cellGap": 1,
        "cellValues": {"unit": unit},
        # A steep scale, or the few strange clicks would vanish beside the honest many.
        "color": {"mode": "opacity", "fill": "orange", "scale": "exponential", "exponent": 0.25, "steps": 64},
        "yAxis": {"unit": "none"},
    }
    panel = _panel("heatmap", title, description, {"{{le}}": query}, {"unit": unit}, options)
    panel["targets"][0]["format"] = "heatmap"
    return panel


def laid_out(sections: dict[str, list[list[Json]]]) -> list[Json]:
    """Each section is a titled row, then lines of panels that share the width equally."""
    placed: list[Json] = []
    top = 0
    for title, section in sections.items():
        heading = {"type": "row", "title": title, "collapsed": False, "panels": [], "gridPos": {"h": 1}}
        for line in [[heading], *section]:
            width = FULL_WIDTH // len(line)
            for column, panel in enumerate(line):
                position = {**panel["gridPos"], "w": width, "x": column * width, "y": top}
                placed.append({"id": len(placed) + 1, **panel, "gridPos": position})
            top += max(panel["gridPos"]["h"] for panel in line)
    return placed


def _panel(
    kind: str,
    title: str,
    description: str,
    queries: dict[str, str],
    field: Json,
    options: Json,
    height: int = 8,
    instant: bool = False,
) -> Json:
    targets = [
        {
            "refId": chr(ord("A") + number),
            "datasource": SOURCE,
            "expr": query,
            "legendFormat": legend,
            "instant": instant,
            "range": not instant,
        }
        for number, (legend, query) in enumerate(queries.items())
    ]
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": SOURCE,
        "gridPos": {"h": height},
        "targets": targets,
        "fieldConfig": {"defaults": field, "overrides": []},
        "options": options,
    }
