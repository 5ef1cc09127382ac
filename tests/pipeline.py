"""Fresh topics and a group on a real broker, workers to run on them, and an audit of what they publish.

The output is read with librdkafka, so that no fault of our own reader can hide one of the writer.
"""

import json
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import Counter, defaultdict
from contextlib import closing, contextmanager
from datetime import datetime

import confluent_kafka
import polars as pl
from kafka import KafkaAdminClient

from detector.api import new_engine
from detector.kafka.topics import Topics
from detector.kafka.writer import Writer
from detector.messages.flags import FlagWriter
from detector.service.committer import Committer
from detector.service.worker import Worker
from detector.settings import load_settings
from detector.simulation import as_batch, json_values, simulate
from tests.broker import free_port

HOUR_US = 3600 * 10**6
CRAWLER = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
QUICK = {"state.memory_mb": 8, "service.session_seconds": 2, "service.totals_seconds": 1}
# Only a worker that is killed needs a short session. On a busy machine, one that is not would lose it.
IN_PROCESS = {"service.session_seconds": 15}


def traffic(clicks, seed=1, rate=5, **options):
    """Simulated clicks, no two at the same time. Every 97th is a crawler's, which any run must flag."""
    options = {"attacks": "blatant", "fraud_share": 0.05, **options}
    frame = pl.concat(simulate(seed=seed, clicks=clicks, rate=rate, **options))
    row = pl.int_range(pl.len())
    return frame.with_columns(
        timestamp=((pl.col("timestamp") // 1000 - row).cum_max() + row) * 1000,
        user_agent=pl.when(row % 97 == 0).then(pl.lit(CRAWLER)).otherwise("user_agent"),
    )


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.05)
    return result


def read_committed(address, topic):
    """Everything committed to a topic, once the transactions that are open now have ended."""
    options = {"bootstrap.servers": address, "group.id": "audit", "enable.auto.commit": False}
    options |= {
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 10,
        "fetch.queue.backoff.ms": 5,
        "log_level": 0,
    }
    with closing(confluent_kafka.Consumer({**options, "isolation.level": "read_committed"})) as consumer:
        numbers = consumer.list_topics(topic, timeout=30).topics[topic].partitions
        consumer.assign([confluent_kafka.TopicPartition(topic, number, -2) for number in numbers])
        records, unread, deadline = [], set(numbers), time.monotonic() + 300
        while unread:
            assert time.monotonic() < deadline, f"{topic} cannot be read to its end"
            for record in consumer.consume(10_000, 0.02):
                if not record.error():
                    records.append(record)
                elif record.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                    unread.discard(record.partition())
        return records


class Output:
    """What an output topic holds, by type."""

    def __init__(self, records):
        self.records = records
        self.of_type = defaultdict(list)
        for record in records:
            message = json.loads(record.value())
            assert dict(record.headers())["type"].decode() == message["type"]
            self.of_type[message["type"]].append((record.key(), message))
        self.flags = [flag for _, flag in self.of_type["flag"]]

    def places(self):
        """How often each input record was flagged."""
        return Counter((flag["source"]["partition"], flag["source"]["offset"]) for flag in self.flags)

    def verdicts(self):
        """The flags, by what does not depend on the topic that they were read from."""
        return Counter(
            (flag["click_id"], flag["timestamp"], flag["verdict"], flag["score"]) for flag in self.flags
        )

    def latest(self, kind):
        return dict(self.of_type[kind])

    def totals(self):
        sums = Counter()
        for totals in self.latest("totals").values():
            for kind in ("gross", "invalid", "suspicious", "unbillable"):
                sums[totals["publisher_id"], _hour(totals["hour"]), kind] += totals["clicks"][kind]
                sums[totals["publisher_id"], _hour(totals["hour"]), f"{kind} cost"] += totals["cost_micros"][
                    kind
                ]
        return +sums

    def totals_due(self, clicks):
        """What the totals must be, worked out from the clicks sent and the flags published."""
        sums = Counter()
        for publisher, time_us, cost in clicks.select("publisher_id", "timestamp", "cost").iter_rows():
            sums[publisher, time_us // HOUR_US, "gross"] += 1
            sums[publisher, time_us // HOUR_US, "gross cost"] += round((cost or 0) * 1e6)
        for flag in self.flags:
            kind = "unbillable" if flag["unbillable"] else flag["verdict"]
            sums[flag["publisher_id"], _hour(flag["timestamp"]), kind] += 1
            sums[flag["publisher_id"], _hour(flag["timestamp"]), f"{kind} cost"] += round(
                (flag["cost"] or 0) * 1e6
            )
        return +sums

    def audit(self, clicks):
        """No flag is doubled, no crawler is missed, and the totals count each click and flag once."""
        assert max(self.places().values()) == 1
        crawlers = Counter(clicks.filter(user_agent=CRAWLER)["click_id"])
        assert (
            Counter(f["click_id"] for f in self.flags if f["click"].get("user_agent") == CRAWLER) == crawlers
        )
        assert self.totals() == self.totals_due(clicks)


def _hour(text):
    return int(datetime.fromisoformat(text).timestamp()) // 3600


class Process:
    """`detector run`, as a user starts it."""

    def __init__(self, arguments, log):
        self.port, self._log = free_port(), log
        command = [sys.executable, "-m", "detector", "run", f"--metrics-port={self.port}", *arguments]
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stderr=file)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except OSError:
            assert self.process.poll() is None, self.log
            return None, ""

    def is_in(self, phase):
        return any(
            f'phase="{phase}"' in line and line.endswith(" 1.0")
            for line in self.get("/metrics")[1].splitlines()
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log


class Pipeline:
    def __init__(self, broker, folder, partitions=1, configs=None, settings=QUICK):
        self.broker, self.folder = broker, folder
        self.input, self.output_topic = broker.topic(partitions, configs), broker.name("flags")
        self.values = {
            "kafka.bootstrap_servers": broker.address,
            "kafka.input_topic": self.input,
            "kafka.output_topic": self.output_topic,
            "kafka.group_id": broker.name("group"),
            **settings,
        }
        self.processes = []

    def close(self):
        for process in self.processes:
            process.kill()

    def settings(self, changes=None):
        return load_settings(overrides={"monitoring.port": 0, **self.values, **(changes or {})})

    def send(self, clicks, key="ip", times="epoch"):
        keys = key and [text and text.encode() for text in clicks[key]]
        self.send_values(json_values(clicks.drop("label", strict=False), times), keys)

    def send_values(self, values, keys=None):
        with Writer(self.settings().kafka, self.input) as writer:
            writer.write(values, keys)

    def run(self, changes=None):
        """Work off the backlog in this process."""
        worker = Worker(self.settings(IN_PROCESS | (changes or {})), exit_at_end=True)
        overdue = threading.Timer(60, worker.stop)
        overdue.start()
        try:
            worker.run()
            assert overdue.is_alive(), "the worker did not reach the end"
        finally:
            overdue.cancel()
        return worker

    @contextmanager
    def running(self, changes=None):
        """A worker on a thread, stopped cleanly at the end of the block."""
        worker, failures = Worker(self.settings(IN_PROCESS | (changes or {}))), []

        def work():
            try:
                worker.run()
            except Exception as error:
                failures.append(error)

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        try:
            yield worker
        finally:
            worker.stop()
            thread.join(60)
            if failures:
                raise failures[0]
        assert not thread.is_alive()

    def spawn(self, *arguments, changes=None):
        options = [f"--set={key}={value}" for key, value in {**self.values, **(changes or {})}.items()]
        self.processes.append(
            Process([*options, *arguments], self.folder / f"worker-{len(self.processes)}.log")
        )
        return self.processes[-1]

    def lag(self):
        with Topics(self.settings().kafka) as topics:
            topic = topics.require(self.input)
            return sum(topics.ends(topic).values()) - sum(
                at.offset for at in topics.committed(topic).values()
            )

    def settle(self, seconds=90):
        def settled():
            assert not [each.log for each in self.processes if (each.process.poll() or 0) > 0]
            return self.lag() == 0

        until(settled, seconds)

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.broker.address))

    def output(self):
        return Output(read_committed(self.broker.address, self.output_topic))

    def dead_letters(self):
        return read_committed(self.broker.address, f"{self.output_topic}.dead")

    def undisturbed(self, clicks):
        """The verdicts that one engine gives these clicks in one go, as `Output.verdicts` has them."""
        batch = as_batch(clicks)
        verdicts = new_engine(self.settings()).process(batch.frame)
        flags = FlagWriter(self.settings()).describe(batch.frame, verdicts)
        return Counter((flag.click_id, flag.timestamp, flag.verdict, flag.score) for flag in flags)


def crash_after(run, clicks, monkeypatch, changes):
    """Commit these clicks, and end without the last commit, so that their totals are never published."""
    commit = Committer.commit
    with monkeypatch.context() as patch:
        patch.setattr(Committer, "commit", lambda self, member, last: not last and commit(self, member, last))
        with run.running({"service.totals_seconds": 3600, **changes}):
            for part in (clicks[:100], clicks[100:]):
                run.send(part)
                run.settle()


def metric(worker, name, **labels):
    """The sum of an in-process worker's samples of this name and labels."""
    samples = (sample for family in worker.metrics.collect() for sample in family.samples)
    return sum(
        each.value for each in samples if each.name.endswith(name) and labels.items() <= each.labels.items()
    )
