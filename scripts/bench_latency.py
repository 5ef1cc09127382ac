"""Measure a live `detector run`: the time from a click sent to its flag readable, and its cost when idle.

    python scripts/bench_latency.py [latency] [idle] [--rate 20000] [--seconds 40] [--json results.json]

One process sends clicks on schedule and reads flags with read_committed, so one clock times both. The same
loop, reading the clicks themselves with no detector running, shows what the broker alone takes. Event time
runs fast and snapshots are frequent, so that retrains and snapshots fall inside the run; all else is default.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from contextlib import closing, contextmanager

import bench_run_rig as rig
import numpy as np
import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from detector.simulation import json_values

WARM_UP_CLICKS = 20_000
SETTLING_SECONDS = 2
SNAPSHOT_SECONDS = 10
TARGET_P99_MS = 100
TARGET_IDLE_SHARE = 0.03


class Worker:
    """A running detector, seen through its metrics."""

    def __init__(self, process, port, log):
        self._process, self._port, self._log = process, port, log

    def metrics(self):
        """Each metric, summed over its labels."""
        with urllib.request.urlopen(f"http://127.0.0.1:{self._port}/metrics", timeout=30) as answer:
            families = text_string_to_metric_families(answer.read().decode())
        sums = Counter()
        for sample in (sample for family in families for sample in family.samples):
            sums[sample.name] += sample.value
        return sums

    def wait_for(self, clicks):
        """Its metrics, once it has committed that many clicks."""
        deadline = time.monotonic() + 300
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if (metrics := self.metrics())["detector_clicks_total"] >= clicks:
                    return metrics
            except OSError:
                pass  # It is not listening yet.
            time.sleep(0.2)
        self._log.seek(0)
        sys.exit(f"The detector did not judge {clicks:,} clicks:\n{self._log.read()[-3000:]}")


@contextmanager
def warm_worker(broker, name, clicks, settings):
    """A detector that has judged `clicks` from the topic `name`.in, and writes to the topic `name`."""
    broker.create(f"{name}.in")
    broker.create(name)
    producer = Producer(broker.client)
    for key, value in zip(clicks["ip"], json_values(clicks), strict=True):
        producer.produce(f"{name}.in", value, key)
    producer.flush()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryFile("a+") as log:
        command = rig.detector_command(broker, f"{name}.in", name, state, settings, port)
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                worker = Worker(process, port, log)
                worker.wait_for(clicks.height)
                yield worker
            finally:
                process.terminate()


def exchange(broker, clicks, rate, send_to, read_from, finished):
    """Send clicks at `rate` while reading a topic. Gives when each was sent, and what arrived when."""
    common = {**broker.client, "socket.nagle.disable": True}
    producer = Producer(
        {**common, "linger.ms": 5, "enable.idempotence": True, "delivery.report.only.error": True}
    )
    reading = {"group.id": read_from, "isolation.level": "read_committed", "enable.auto.commit": False}
    keys, values = clicks["ip"].to_list(), json_values(clicks)
    sent_at, arrivals = np.empty(len(values)), []

    with closing(Consumer({**common, **reading, "fetch.queue.backoff.ms": 5})) as consumer:

        def read(timeout):
            if messages := consumer.consume(10_000, timeout):
                arrivals.append((time.perf_counter(), [message.value() for message in messages]))
            return messages

        consumer.assign(
            [TopicPartition(read_from, number, OFFSET_BEGINNING) for number in range(rig.PARTITIONS)]
        )
        producer.list_topics(send_to, 30)
        read(1)
        start, sent, next_check = time.perf_counter(), 0, 0.0
        while sent < len(values):
            now = time.perf_counter()
            due = min(len(values), int((now - start) * rate) + 1)
            sent_at[sent:due] = now
            for row in range(sent, due):
                producer.produce(send_to, values[row], keys[row])
            sent = due
            producer.poll(0)
            read(0.001)
        # The slowest flags come last, so read until the detector has none left to write.
        while True:
            if not read(0.001) and time.perf_counter() > next_check:
                if next_check and finished():
                    break
                next_check = time.perf_counter() + 1
        while read(0.2):
            pass
    producer.flush()
    return sent_at, arrivals


def waits(clicks, sent_at, arrivals):
    """Percentiles of the time from sending a click to reading the first message that bears its id."""
    ids, times = [], []
    for arrived, values in arrivals:
        found = [message["click_id"] for message in map(json.loads, values) if "click_id" in message]
        ids += found
        times += [arrived] * len(found)
    # A repeated id does not say which of its clicks is meant.
    sent = clicks.select("click_id", sent=sent_at).filter(pl.col("click_id").is_unique())
    both = sent.join(pl.DataFrame({"click_id": ids, "read": times}), on="click_id")
    settled = both.filter(pl.col("sent") >= sent_at[0] + SETTLING_SECONDS)
    ms = 1000 * (settled["read"] - settled["sent"]).to_numpy()
    percentiles = {f"p{share}_ms": np.percentile(ms, share) for share in (50, 90, 99, 99.9)}
    achieved = len(sent_at) / (sent_at[-1] - sent_at[0])
    return {"samples": len(ms), "clicks_per_second": achieved, **percentiles, "max_ms": ms.max()}


def latency(broker, options):
    count = round(options.rate * (SETTLING_SECONDS + options.seconds))
    clicks = pl.concat(rig.clicks(WARM_UP_CLICKS + count, options.seed, 0.03))
    warm_up, live = clicks[:WARM_UP_CLICKS], clicks[WARM_UP_CLICKS:]
    with broker.scratch_name() as name:
        broker.create(name)
        few = live[: options.rate * (SETTLING_SECONDS + 3)]
        floor = waits(few, *exchange(broker, few, options.rate, name, name, lambda: True))

    settings = [f"service.snapshot_seconds={SNAPSHOT_SECONDS}", *options.set]
    with broker.scratch_name() as name, warm_worker(broker, name, warm_up, settings) as worker:
        before = worker.metrics()

        def finished():
            return worker.wait_for(0)["detector_clicks_total"] >= clicks.height

        ours = waits(live, *exchange(broker, live, options.rate, f"{name}.in", name, finished))
        during = worker.metrics() - before
    ours |= {
        event: int(during[f"detector_{event}_total"]) for event in ("retrains", "snapshots", "recoveries")
    }
    ours["cpu_share"] = during["process_cpu_seconds_total"] / (SETTLING_SECONDS + options.seconds)

    print(f"{'ms':<22}{'p50':>8}{'p90':>8}{'p99':>8}{'p99.9':>8}{'max':>8}{'samples':>10}{'clicks/s':>10}")
    for label, result in {"click to flag": ours, "the broker alone": floor}.items():
        figures = "".join(f"{value:8.1f}" for key, value in result.items() if key.endswith("_ms"))
        print(f"{label:<22}{figures}{result['samples']:>10,}{result['clicks_per_second']:>10,.0f}")
    met = bool(ours["p99_ms"] < TARGET_P99_MS)
    print(
        f"Across {ours['retrains']} retrains and {ours['snapshots']} snapshots; CPU {ours['cpu_share']:.0%}."
    )
    print(f"Target p99 under {TARGET_P99_MS} ms: {'met' if met else 'MISSED'}")
    return {"detector": ours, "broker_alone": floor, "target_p99_ms": TARGET_P99_MS, "met": met}


def idle(broker, options):
    warm_up = pl.concat(rig.clicks(WARM_UP_CLICKS, options.seed, 0.03))
    with broker.scratch_name() as name, warm_worker(broker, name, warm_up, options.set) as worker:
        time.sleep(SETTLING_SECONDS)
        start, before = time.perf_counter(), worker.metrics()
        time.sleep(options.seconds / 2)
        after, seconds = worker.metrics(), time.perf_counter() - start
    if "process_cpu_seconds_total" not in after:
        sys.exit("Measuring the idle service needs Linux.")
    share = (after - before)["process_cpu_seconds_total"] / seconds
    resident = after["process_resident_memory_bytes"]
    met = share < TARGET_IDLE_SHARE
    print(f"Idle for {seconds:.0f} s: {share:.1%} of a core, {resident / 2**20:.0f} MiB resident.")
    print(f"Target under {TARGET_IDLE_SHARE:.0%}: {'met' if met else 'MISSED'}")
    return {"cpu_share": share, "resident_bytes": resident, "target_share": TARGET_IDLE_SHARE, "met": met}


def main():
    parser = rig.parser(__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="latency or idle (default: both)")
    parser.add_argument("--rate", type=int, default=20_000, help="clicks a second (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=40, help="of sending; idle takes half (default: 40)")
    options = parser.parse_args()
    rows = {"latency": latency, "idle": idle}
    if unknown := set(options.rows) - set(rows):
        parser.error(f"no row is called {unknown.pop()}")
    with rig.broker_for(options) as broker:
        results = {name: rows[name](broker, options) for name in options.rows or rows}
    rig.publish(options, results)


if __name__ == "__main__":
    main()
