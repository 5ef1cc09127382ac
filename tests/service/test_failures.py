"""Workers that are killed or frozen, brokers that go away, and standbys."""

import contextlib
import itertools
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.net.transport import KafkaTCPTransport

from detector.kafka.sending import BatchProducer
from detector.monitoring.health import Phase
from tests.pipeline import metric, until


def test_kills_lose_and_double_nothing(pipeline, clicks, tmp_path):
    run = pipeline()
    options = (f"--state-dir={tmp_path / 'state'}", "--set=service.snapshot_seconds=0.2")
    for first, pause in ((0, 0.02), (6000, 0.06), (12_000, 0.15)):
        worker = run.spawn(*options)
        for start in (first, first + 2000):
            run.send(clicks[start : start + 2000])
            run.send_values([b"garbage %d" % start])
            run.settle()
        run.send(clicks[first + 4000 : first + 6000])
        time.sleep(pause)
        worker.kill()
    run.send(clicks[18_000:])
    assert run.spawn(*options, "--exit-at-end").process.wait(90) == 0
    output = run.output()
    assert output.verdicts() == run.undisturbed(clicks)
    output.audit(clicks)
    assert len({letter.value() for letter in run.dead_letters()}) == len(run.dead_letters()) == 6


def test_a_standby_leaves_the_active_worker_alone_and_takes_over_when_it_stops(pipeline, clicks):
    run = pipeline(3)
    with run.running() as first:
        run.send(clicks[:5000])
        run.settle()
        with run.running() as second:
            until(lambda: second.metrics.health.phase is Phase.STANDBY)
            assert second.metrics.health.ready
            run.send(clicks[5000:10_000])
            run.settle()
            first.stop()
            until(lambda: second.metrics.health.phase is Phase.ACTIVE)
            run.send(clicks[10_000:])
            run.settle()
    assert metric(first, "recoveries_total") == 1
    assert metric(first, "detector_clicks_total") == metric(second, "detector_clicks_total") == 10_000
    run.output().audit(clicks)


def test_a_frozen_worker_is_replaced_and_fenced_when_it_wakes(pipeline, clicks):
    run = pipeline()
    frozen = run.spawn()
    run.send(clicks[:5000])
    run.settle()
    with run.running() as standby:
        until(lambda: standby.metrics.health.phase is Phase.STANDBY)
        run.send(clicks[5000:10_000])
        frozen.process.send_signal(signal.SIGSTOP)
        run.send(clicks[10_000:15_000])
        run.settle()
        frozen.process.send_signal(signal.SIGCONT)
        run.send(clicks[15_000:])
        until(lambda: frozen.is_in("standby"))
        run.settle()
        frozen.stop()
    assert metric(standby, "recoveries_total") == 1
    output = run.output()
    assert output.verdicts() == run.undisturbed(clicks)
    output.audit(clicks)


def test_lost_connections_lose_and_double_nothing(pipeline, clicks, monkeypatch):
    def cut_then_confirm(producer, leave=0):
        if producer._transactions.is_transactional():
            for transport in transports if next(turns) % 2 else ():
                with contextlib.suppress(OSError, AttributeError):
                    transport._sock.shutdown(socket.SHUT_RDWR)
                    cuts.append(transport)
        return confirm(producer, leave)

    def note(transport, *arguments, **options):
        create(transport, *arguments, **options)
        transports.append(transport)

    run = pipeline()
    confirm, create = BatchProducer.confirm, KafkaTCPTransport.__init__
    run.send(clicks)
    transports, cuts, turns = [], [], itertools.count(1)
    monkeypatch.setattr(KafkaTCPTransport, "__init__", note)
    monkeypatch.setattr(BatchProducer, "confirm", cut_then_confirm)
    monkeypatch.setattr("detector.service.committer._MOST_BATCHES", 1)
    run.run()
    assert len(cuts) >= 6
    output = run.output()
    assert output.verdicts() == run.undisturbed(clicks)
    output.audit(clicks)


@pytest.mark.parametrize("shared", [False, True])
def test_with_exit_at_end_every_worker_stays_until_the_group_is_done(pipeline, clicks, shared):
    def lag_after_run(_):
        run.run({"service.share_partitions": shared})
        return run.lag()

    run = pipeline(4)
    run.send(clicks)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lag_after_run, range(2))) == [0, 0]
    run.output().audit(clicks)


def test_a_lost_broker_is_waited_for_unready(pipeline, private_broker, clicks):
    run = pipeline(on=private_broker)
    worker = run.spawn()
    for first, lose in ((0, private_broker.stop), (8000, private_broker.kill)):
        run.send(clicks[first : first + 4000])
        run.settle()
        until(lambda: worker.get("/readyz")[0] == 200)
        run.send(clicks[first + 4000 : first + 8000])
        lose()
        until(lambda: worker.get("/readyz")[0] == 503)
        assert worker.get("/healthz")[0] == 200
        private_broker.start()
    run.send(clicks[16_000:])
    run.settle()
    worker.stop()
    assert "Traceback" not in worker.log
    output = run.output()
    assert output.verdicts() == run.undisturbed(clicks)
    output.audit(clicks)
