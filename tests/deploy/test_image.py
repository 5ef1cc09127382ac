"""The image's scripts, laid out as the Dockerfile lays them out."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from detector.kafka.reader import read_to_end
from detector.kafka.writer import Writer
from detector.settings.service import KafkaSettings
from detector.simulation import json_values, simulate

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.mark.skipif(sys.platform != "linux", reason="the image is Linux")
def test_the_service_compiles_nothing_that_was_not_compiled_ahead(broker, tmp_path):
    shutil.copytree(DEPLOY / "image", tmp_path / "bin")
    (tmp_path / "venv").symlink_to(sys.prefix)
    # As if built on an older CPU than it runs on.
    subprocess.run([tmp_path / "bin/compile-kernels", "generic"], check=True, timeout=900)
    kafka = KafkaSettings(bootstrap_servers=broker.address)
    topic, name = broker.topic(partitions=2), broker.name()
    clicks = pl.concat(simulate(seed=5, clicks=12_000, attacks="blatant"))
    with Writer(kafka, topic) as writer:
        writer.write([*json_values(clicks, "iso"), b"{", None, b'{"ip": 7, "timestamp": "2026-03-02"}'])

    command = [tmp_path / "bin/detector", "run", "--bootstrap-servers", broker.address, "--exit-at-end"]
    command += ["--input-topic", topic, "--output-topic", name, "--group-id", name, "--metrics-port", "0"]
    environment = os.environ | {"TMPDIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    cache_log = subprocess.check_output(command, env=environment, text=True, timeout=900)

    assert "data loaded" in cache_log
    compiled_late = [line for line in cache_log.splitlines() if "data saved" in line]
    assert not compiled_late, "have deploy/image/exercise.py call these"
    assert any(b'"suspicious"' in value for records in read_to_end(kafka, name) for value in records.values())
