"""Workers that are killed or frozen, brokers that go away, and standbys."""

import signal
import time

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
