"""What the service's benchmarks share: their options, the broker, the detector's command, and the results."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from confluent_kafka.admin import AdminClient, NewTopic

from detector.simulation import simulate

SCRIPTS = Path(__file__).parent
PARTITIONS = 6
# Clicks a second of event time. It sets how often the forests are retrained.
EVENT_RATE = 200


def parser(description):
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = options.add_argument
    add("--seed", type=int, default=9, help="of the simulated clicks (default: %(default)s)")
    add("--bootstrap-servers", metavar="HOST:PORT", help="use this broker; by default, one is started")
    add(
        "--dir",
        type=Path,
        default=SCRIPTS.parent / ".kafka/bench",
        help="that broker's folder (default: .kafka/bench)",
    )
    add("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="a setting of the detector")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    return options


def clicks(count, seed, fraud_share):
    for frame in simulate(seed=seed, clicks=count, rate=EVENT_RATE, fraud_share=fraud_share):
        yield frame.drop("label")


class Broker:
    def __init__(self, address):
        self.address = address
        self.client = {"bootstrap.servers": address, "log_level": 3}
        self._admin = AdminClient(self.client)

    def topics(self):
        return list(self._admin.list_topics(timeout=30).topics)

    def create(self, topic):
        # The records bear their event times, which retention would take for old.
        new = NewTopic(topic, PARTITIONS, config={"retention.ms": "-1"})
        self._admin.create_topics([new])[topic].result()
        while topic not in self.topics():
            time.sleep(0.05)

    def delete(self, topics):
        for deletion in self._admin.delete_topics(topics).values() if topics else ():
            deletion.result()

    @contextmanager
    def scratch_name(self):
        """A fresh name for a group and its topics. Topics that contain it are deleted afterwards."""
        name = f"bench-{uuid.uuid4().hex[:12]}"
        try:
            yield name
        finally:
            self.delete([topic for topic in self.topics() if name in topic])


@contextmanager
def broker_for(options):
    if options.bootstrap_servers:
        yield Broker(options.bootstrap_servers)
        return
    script = [sys.executable, SCRIPTS / "kafka", "--dir", options.dir]
    start = ["restart", "--port", "0", "--optimised", "--set", "log.segment.delete.delay.ms=1000"]
    started = subprocess.run([*script, *start], stdout=subprocess.PIPE, text=True)
    if started.returncode:
        sys.exit(started.returncode)
    try:
        yield Broker(started.stdout.strip())
    finally:
        subprocess.run([*script, "stop"], check=True)


def detector_command(broker, topic, name, state_dir, settings, port=0):
    """`detector run` as group `name`, writing to the topic `name`."""
    command = [sys.executable, "-m", "detector", "run", "--bootstrap-servers", broker.address]
    command += ["--input-topic", topic, "--output-topic", name, "--group-id", name]
    command += ["--state-dir", state_dir, "--metrics-port", str(port)]
    return command + [f"--set={setting}" for setting in settings]


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return {
        "cpu": models[0] if models else platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("click-fraud-detector", "kafka-python", "confluent-kafka")},
    }


def publish(options, results):
    print("\n" + ", ".join(f"{name} {value}" for name, value in machine().items()))
    if options.json:
        document = {"schema": 1, "command": sys.argv, "machine": machine(), **results}
        options.json.write_text(json.dumps(document, indent=2) + "\n")


def say(progress):
    print(progress, file=sys.stderr, flush=True)
