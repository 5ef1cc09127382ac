"""Time `detector run` draining a backlog, exactly once and with default settings, beside other consumers.

    python scripts/bench_run.py [ROW ...] [--clicks 4000000] [--json results.json]

A run is timed as a whole process, start-up included, with kernels already compiled. Peers too slow to read
everything read a part, and their start-up is left out, which favours them; so they are also set against our
time less that of a run on 20,000 clicks. Backlogs stay in the broker's
folder (about 6 GB for all rows), so that a second run need not send them.

Quix Streams needs older libraries than ours: install it in an environment of its own, and name that.

    python -m venv .venv-quix && .venv-quix/bin/pip install quixstreams
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import bench_run_rig as rig
from bench_run_topics import NESTED_MAP, Backlog, avro, fill, nested_json, schema_registry
from confluent_kafka import Consumer, TopicPartition

from detector.kafka.reader import read_to_end, sample
from detector.settings.service import KafkaSettings

OURS = "detector"


@dataclass(frozen=True)
class Row:
    backlog: Backlog
    against: tuple[str, str] = ("plain", OURS)
    """The row and the consumer that the target is relative to."""
    target: float = 1 / 3
    peers: tuple[str, ...] = ()


ROWS = {
    row.backlog.name: row
    for row in (
        Row(Backlog("plain"), ("plain", "bare"), 1, ("bare", "bare_orjson", "quix", "recipe")),
        Row(Backlog("flagged", fraud_share=0.305)),
        Row(Backlog("archive", settings=("archive.path={folder}/archive",)), target=0.8),
        Row(Backlog("lz4", producer={"compression.type": "lz4"})),
        Row(Backlog("zstd", producer={"compression.type": "zstd"})),
        Row(Backlog("nested", nested_json, settings=NESTED_MAP)),
        Row(Backlog("avro", avro, size=0.5), ("avro", "bare_fastavro"), 0.5, ("bare_fastavro",)),
        Row(
            Backlog("single", size=0.1, producer={"batch.num.messages": 1}),
            ("single", "kafka_python"),
            0.5,
            ("kafka_python",),
        ),
    )
}
PART_READ = {"quix": 0.1, "recipe": 0.025}
WARM_UP_CLICKS = 20_000


def timed(command):
    """Run to the end. Gives the figures, and what the command printed."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()[-3000:]}")
        output.seek(0)
        return {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime}, output.read()


def run_ours(broker, topic, count, settings):
    with broker.scratch_name() as name, tempfile.TemporaryDirectory() as state:
        settings = [setting.replace("{folder}", state) for setting in settings]
        figures, _ = timed([*rig.detector_command(broker, topic, name, state, settings), "--exit-at-end"])
        # Speed counts for nothing unless every click was read and judged.
        kafka = KafkaSettings(bootstrap_servers=broker.address)
        if committed(broker, topic, name) != count or any(map(len, read_to_end(kafka, f"{name}.dead"))):
            sys.exit(f"{topic}: the detector did not judge every click")
        outputs = (value for records in read_to_end(kafka, name) for value in records.values())
        flags = sum(value.startswith(b'{"type":"flag"') for value in outputs)
        values = sample(kafka, topic, 1000).values()
    sizes = {"flagged": flags / count, "bytes_per_click": sum(map(len, values)) / len(values)}
    return {"clicks": count, **figures, "start_up_included": True, **sizes}


def committed(broker, topic, group):
    consumer = Consumer({**broker.client, "group.id": group})
    places = consumer.committed([TopicPartition(topic, number) for number in range(rig.PARTITIONS)], 30)
    consumer.close()
    return sum(max(place.offset, 0) for place in places)


def run_peer(broker, topic, count, peer, python):
    part = min(count, max(round(count * PART_READ.get(peer, 1)), WARM_UP_CLICKS))
    with broker.scratch_name() as group:
        script = rig.SCRIPTS / "bench_run_peers.py"
        figures, printed = timed([python, script, peer, broker.address, topic, str(part), group])
    if peer not in PART_READ:
        return {"clicks": count, **figures, "start_up_included": True}
    clicks, seconds = json.loads(printed)
    return {"clicks": clicks, "seconds": seconds, "start_up_included": False}


def measure(broker, row, options, registry):
    backlog, results, start_up = row.backlog, {}, 0.0
    topic, count = backlog.topic(options.clicks, options.seed), backlog.count(options.clicks)
    settings = [*backlog.settings, *options.set]
    if backlog.encode is avro:
        settings.append(f"input.registry_url={registry}")

    # Each encoding may need kernels of its own, which must not be compiled in a timed run.
    if backlog.name == options.rows[0] or backlog.encode in (avro, nested_json):
        small = replace(backlog, size=1)
        fill(broker, [small], WARM_UP_CLICKS, options.seed, options.resend)
        warm_up = (broker, small.topic(WARM_UP_CLICKS, options.seed), WARM_UP_CLICKS, settings)
        run_ours(*warm_up)
        if PART_READ.keys() & row.peers:
            start_up = run_ours(*warm_up)["seconds"]
    # Neither we nor a peer should be the one who waits for the disk.
    for _ in read_to_end(KafkaSettings(bootstrap_servers=broker.address), topic):
        pass

    for consumer in (OURS, *row.peers):
        if consumer == OURS:
            result = run_ours(broker, topic, count, settings)
            if start_up:
                result["steady_per_second"] = (count - WARM_UP_CLICKS) / (result["seconds"] - start_up)
        elif consumer in options.without:
            continue
        else:
            python = options.quix_python if consumer == "quix" else sys.executable
            result = run_peer(broker, topic, count, consumer, python)
        results[consumer] = {**result, "clicks_per_second": result["clicks"] / result["seconds"]}
        show(backlog.name, consumer, results[consumer], results[OURS])
    return results


def show(row, consumer, result, ours):
    speed = result["clicks_per_second"]
    if consumer == OURS:
        note = f"{result['flagged']:.1%} flagged, {result['bytes_per_click']:.0f} bytes a click"
    else:
        note = f"we are {ours['clicks_per_second'] / speed:.2f} times as fast"
        if not result["start_up_included"]:
            note += f", or {ours['steady_per_second'] / speed:.2f} with our start-up left out too"
    cpu = f"{result['cpu_seconds']:.1f}" if "cpu_seconds" in result else "-"
    figures = f"{result['clicks']:>11,}{result['seconds']:>9.1f}{cpu:>8}{speed:>11,.0f}{1e6 / speed:>8.2f}"
    print(f"{row:<9}{consumer:<14}{figures}  {note}", flush=True)


def judge(results):
    targets = []
    for name, consumers in results.items():
        row = ROWS[name]
        if other := results.get(row.against[0], {}).get(row.against[1]):
            ratio = consumers[OURS]["clicks_per_second"] / other["clicks_per_second"]
            met = ratio >= row.target
            word = "met" if met else "MISSED"
            against = "our plain figure" if row.against[1] == OURS else row.against[1]
            targets.append(
                {"row": name, "against": against, "ratio": ratio, "target": row.target, "met": met}
            )
            print(f"{name:<9}{ratio:5.2f} times {against}; target {row.target:.2f}: {word}")
    return targets


def main():
    parser = rig.parser(__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    add("--clicks", type=int, default=4_000_000, help="avro takes a half of them, and single a tenth")
    add("--without", action="append", default=[], metavar="PEER", help="leave a peer out, such as quix")
    add("--quix-python", type=Path, default=rig.SCRIPTS.parent / ".venv-quix/bin/python", metavar="FILE")
    add("--resend", action="store_true", help="send the backlogs again, as after a change to the simulator")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is called {unknown.pop()}")
    options.rows = [name for name in ROWS if name in (options.rows or ROWS)]
    if "plain" in options.rows and "quix" not in options.without and not options.quix_python.exists():
        rig.say(
            f"Leaving Quix Streams out: there is no {options.quix_python}. --help says how to install it."
        )
        options.without.append("quix")

    with rig.broker_for(options) as broker, schema_registry() as registry:
        rows = {name: ROWS[name] for name in options.rows}
        fill(broker, [row.backlog for row in rows.values()], options.clicks, options.seed, options.resend)
        print(f"{'row':<9}{'consumer':<14}{'clicks':>11}{'wall s':>9}{'CPU s':>8}{'clicks/s':>11}{'µs':>8}")
        results = {name: measure(broker, row, options, registry) for name, row in rows.items()}
    print()
    rig.publish(options, {"rows": results, "targets": judge(results)})


if __name__ == "__main__":
    main()
