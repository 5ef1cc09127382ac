"""The dashboard against Grafana's schema, as the foundation SDK's generated models state it."""

import copy
import enum
import json
import re
import subprocess
import sys
import typing
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/click-fraud.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]


def fits(value, hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Union:
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    if isinstance(hint, enum.EnumType):
        return value in list(hint)
    return isinstance(value, (int, float) if hint is float else origin or hint)


def faults(written, model, path=""):
    """The SDK drops unknown keys and takes any value, so compare what it read with what was written."""
    if isinstance(model, list):
        for number, pair in enumerate(zip(written, model, strict=True)):
            yield from faults(*pair, f"{path}[{number}]")
    elif hasattr(model, "to_json"):
        for name, hint in typing.get_type_hints(type(model)).items():
            if not fits(getattr(model, name), hint):
                yield f"{path}.{name} is no {hint}"
        known = model.to_json()
        for key, value in written.items():
            yield from (
                faults(value, known[key], f"{path}.{key}") if key in known else [f"{path}.{key} is unknown"]
            )


def schema_faults(dashboard):
    register_default_plugins()
    return list(faults(dashboard, Dashboard.from_json(copy.deepcopy(dashboard))))


def test_the_schema_is_that_of_the_pinned_grafana():
    image = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["grafana"]["image"]
    pinned = image.partition(":")[2]
    assert version("grafana-foundation-sdk").partition("!")[2].split(".")[:2] == pinned.split(".")[:2]
    assert DASHBOARD["schemaVersion"] == Dashboard().schema_version


def test_the_dashboard_fits_the_schema():
    assert schema_faults(DASHBOARD) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"colorMode"', '"colourMode"'),
        ('"legendFormat"', '"legend"'),
        ('"showPoints": "never"', '"showPoints": "rarely"'),
        ('"h": 4', '"h": "4"'),
    ],
)
def test_the_schema_check_can_fail(right, wrong):
    assert schema_faults(json.loads(json.dumps(DASHBOARD).replace(right, wrong, 1)))


def test_the_json_is_what_its_source_prints():
    assert json.loads(subprocess.check_output([sys.executable, DEPLOY / "grafana/dashboard.py"])) == DASHBOARD


def test_panels_explain_themselves_and_suit_any_installation():
    for panel in PANELS:
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            selectors = re.findall(r"detector_\w+(\{[^}]*\})?", target["expr"])
            assert all(selector.startswith('{consumer_group=~"$consumer_group"') for selector in selectors)
            assert not re.search(r"job\s*=|\$(?!__)", target["expr"].replace('"$consumer_group"', ""))
