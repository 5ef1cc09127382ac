"""The files under deploy/, through the validators that need no Docker engine and no cluster."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import typer
import yaml

from detector.cli.main import app
from detector.monitoring.server import DEFAULT_PORTS
from detector.settings import load_settings
from detector.signals.rules.lists import load_lists
from tests.broker import require

DEPLOY = Path(__file__).parents[2] / "deploy"
RESOURCES = {
    resource["kind"]: resource
    for path in DEPLOY.glob("kubernetes/*.yaml")
    for resource in yaml.safe_load_all(path.read_text())
}


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def parsed(arguments):
    """The options that `detector` would take from these arguments; raises on any that it does not know."""
    name, *rest = arguments
    return typer.main.get_command(app).commands[name].make_context(name, rest).params


@pytest.fixture(scope="module")
def services():
    plugin = (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    compose = ["docker", "compose"] if plugin else [require("docker-compose")]
    return json.loads(output_of(*compose, "-f", DEPLOY / "compose.yaml", "config", "--format", "json"))[
        "services"
    ]


def test_compose_pins_its_images_and_keeps_to_loopback(services):
    assert {"kafka", "simulator", "detector", "review", "prometheus", "grafana"} <= set(services)
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(
            Path(each["source"]).exists() for each in service.get("volumes", []) if each["type"] == "bind"
        )


@pytest.mark.parametrize("name", ["simulator", "detector", "review"])
def test_compose_gives_options_that_exist(services, name):
    assert parsed(services[name]["command"])["bootstrap_servers"] == "kafka:19092"


def test_compose_reviews_the_archive_that_it_keeps(services):
    paths = set()
    for name in ("detector", "review"):
        [volume] = [each for each in services[name]["volumes"] if each.get("source") == "archive"]
        paths.add(Path(parsed(services[name]["command"])["archive"]).relative_to(volume["target"]))
        assert volume["target"] in (DEPLOY / "Dockerfile").read_text()
    assert len(paths) == 1


def test_the_loop_in_compose_hands_its_arguments_on_and_outlives_a_failure(services, tmp_path):
    # The third sleep ends the loop.
    stubs = {
        "detector": 'echo "$@"; exit 1',
        "sleep": "echo >> naps; [ $(wc -l < naps) -lt 3 ] || kill $PPID",
    }
    for name, script in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
    review = services["review"]
    command = [word.replace("$$", "$") for word in (*review["entrypoint"], *review["command"])]
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=30)
    assert done.stdout.splitlines() == [" ".join(review["command"])] * 2


@pytest.mark.parametrize("version", ["1.31", kubernetes_validate.utils.latest_version()])
@pytest.mark.parametrize("kind", sorted(RESOURCES))
def test_kubernetes_resources_fit_their_schemas(kind, version):
    kubernetes_validate.validate(RESOURCES[kind], version, strict=True)


def test_the_pod_starts_with_settings_that_load(tmp_path, monkeypatch):
    for name, text in RESOURCES["ConfigMap"]["data"].items():
        (tmp_path / name).write_text(text)
    image = (DEPLOY / "Dockerfile").read_text()
    for name, value in re.findall(r"(DETECTOR_\w+)=(\S+)", image):
        monkeypatch.setenv(name, value)
    (container,) = RESOURCES["StatefulSet"]["spec"]["template"]["spec"]["containers"]

    settings = load_settings(tmp_path / Path(parsed(container["args"])["config"]).name)

    load_lists(load_settings(overrides={"rules.lists": tmp_path / settings.rules.lists[0].name}))
    assert settings.monitoring.host == "0.0.0.0"
    assert container["ports"][0]["containerPort"] == DEFAULT_PORTS[0]
    assert str(settings.service.state_dir) in [mount["mountPath"] for mount in container["volumeMounts"]]


def test_the_scheduled_review_reads_the_workers_archive_as_their_user():
    workers = RESOURCES["StatefulSet"]["spec"]["template"]["spec"]
    review = RESOURCES["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    archive = Path(tomllib.loads(RESOURCES["ConfigMap"]["data"]["detector.toml"])["archive"]["path"])
    options = parsed(review["containers"][0]["args"])

    assert Path(options["archive"]) == archive and options["publish"]
    assert review["securityContext"] == workers["securityContext"]
    assert review["containers"][0]["image"] == workers["containers"][0]["image"]
    claim = {"claimName": RESOURCES["PersistentVolumeClaim"]["metadata"]["name"]}
    for pod in (workers, review):
        [volume] = [each["name"] for each in pod["volumes"] if each.get("persistentVolumeClaim") == claim]
        assert {"name": volume, "mountPath": str(archive.parent)} in pod["containers"][0]["volumeMounts"]


def test_prometheus_accepts_its_configuration():
    assert "SUCCESS" in output_of(
        require("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml"
    )


def test_alerts_pass_their_unit_tests():
    assert "SUCCESS" in output_of(require("promtool"), "test", "rules", DEPLOY / "prometheus/alerts.test.yml")


def test_every_alert_has_a_unit_test_that_fires_and_a_runbook():
    (group,) = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    tests = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case["exp_alerts"]}
    alerts = {rule["alert"]: rule["annotations"]["runbook"] for rule in group["rules"] if "alert" in rule}
    assert set(alerts) == fired
    for name, runbook in alerts.items():
        page, anchor = runbook.split("#")
        assert anchor == name.lower()
        assert f"\n### {name}\n" in (DEPLOY.parent / page).read_text()
