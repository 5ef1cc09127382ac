"""State and totals across restarts, and a stream that does not go on where it was left."""

import polars as pl
import pytest
from kafka import OffsetAndMetadata, TopicPartition, errors

from detector.kafka.sending import BatchProducer
from detector.kafka.topics import Topics
from detector.service.snapshot_file import read_snapshot, write_snapshot
from tests.pipeline import CRAWLER, crash_after, metric, traffic, until


def damage(folder):
    (file,) = folder.iterdir()
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    ("partitions", "first_settings", "meanwhile", "said"),
    [
        (1, {}, lambda _: None, "Restored the snapshot; replaying 0 records"),
        (6, {}, lambda _: None, "Restored the snapshot; replaying 0 records"),
        (1, {}, lambda folder: next(folder.iterdir()).unlink(), "The snapshot is missing"),
        (6, {}, damage, "The snapshot is damaged. Rebuilding state from the topic: replaying 11,000"),
        (1, {"state.memory_mb": 9}, lambda _: None, "The snapshot was made with other settings"),
        (1, {"input.time_zone": "Etc/UTC"}, lambda _: None, "The snapshot was made with other settings"),
    ],
)
def test_a_restart_forgets_nothing(
    pipeline, clicks, tmp_path, caplog, partitions, first_settings, meanwhile, said
):
    state = {"service.state_dir": tmp_path / "state"}
    run, steady = pipeline(partitions), pipeline(1)
    run.send(clicks[:11_000])
    run.run(state | first_settings)
    meanwhile(tmp_path / "state")
    run.send(clicks[11_000:])
    worker = run.run(state)
    assert said in caplog.text
    steady.send(clicks)
    steady.run()
    output, expected = run.output(), steady.output()
    assert output.verdicts() == expected.verdicts()
    assert output.latest("incident") == expected.latest("incident")
    assert output.latest("totals") == expected.latest("totals")
    assert metric(worker, "detector_clicks_total") == 9000


def test_an_older_snapshot_is_replayed_up_to_the_committed_offsets(pipeline, clicks, tmp_path, caplog):
    run, state = pipeline(3), {"service.state_dir": tmp_path / "state"}
    for part, settings in ((clicks[:6000], state), (clicks[6000:13_000], {}), (clicks[13_000:], state)):
        run.send(part)
        run.run(settings)
    assert "Restored the snapshot; replaying 7,000 records" in caplog.text
    assert run.output().verdicts() == run.undisturbed(clicks)


def test_a_rebuild_goes_back_to_the_horizon_in_event_time(pipeline, caplog):
    run, clicks = pipeline(2), traffic(15_000, rate=0.5)
    run.send(clicks[:14_000])
    run.run()
    run.send(clicks[14_000:])
    run.run({"service.rebuild_hours": 2})
    replayed = int(caplog.text.split("replaying ")[1].split()[0].replace(",", ""))
    times = clicks["timestamp"][:14_000]
    assert replayed == pytest.approx((times > times[-1] - 2 * 3600e6).sum(), abs=30)
    run.output().audit(clicks)


@pytest.mark.parametrize("stamps", ["CreateTime", "LogAppendTime"])
def test_totals_follow_the_published_flags_though_the_replay_disagrees(pipeline, clicks, monkeypatch, stamps):
    run = pipeline(3)
    run.broker.topic(2, {"message.timestamp.type": stamps}, run.output_topic)
    crash_after(run, clicks[:12_000], monkeypatch, {})
    assert run.output().totals() != run.output().totals_due(clicks[:12_000])
    run.send(clicks[12_000:])
    run.run({"forest.enabled": False, "rules.double_click_seconds": 60, "service.rebuild_hours": 0})
    run.output().audit(clicks)


def test_totals_stay_exact_through_changes_of_mode_and_checkpoints(pipeline, clicks, monkeypatch):
    monkeypatch.setattr("detector.service.totals_store._CHECKPOINT_MS", 0)
    run = pipeline(3)
    for index, shared in enumerate((False, True, True, False)):
        crash_after(
            run, clicks[index * 3000 : (index + 1) * 3000], monkeypatch, {"service.share_partitions": shared}
        )
    run.run()
    run.output().audit(clicks[:12_000])


def test_totals_stay_exact_when_the_ledger_outgrows_its_bound(pipeline, clicks, monkeypatch):
    monkeypatch.setattr("detector.service.totals_store._MOST_LINES", 5)
    run = pipeline()
    for part in (clicks[:2000], clicks[2000:4000]):
        crash_after(run, part, monkeypatch, {})
    run.run()
    run.output().audit(clicks[:4000])


def test_totals_that_the_output_topic_lost_are_not_overwritten(pipeline, clicks, caplog):
    run = pipeline()
    run.send(clicks[:3000])
    run.run()
    before = run.output()
    with run.admin() as admin:
        admin.delete_records({TopicPartition(run.output_topic, 0): -1})
    run.send(clicks[3000:6000])
    run.run()
    assert "has lost the latest totals" in caplog.text
    type(before)(before.records + run.output().records).audit(clicks[:6000])


@pytest.mark.parametrize("outcome_unknown", [False, True])
def test_a_failed_commit_is_recovered_from_and_counted_once(pipeline, clicks, monkeypatch, outcome_unknown):
    commit, failures = BatchProducer.commit, [errors.KafkaTimeoutError("no answer")]

    def fail_once(producer, *arguments):
        if outcome_unknown or not failures:
            commit(producer, *arguments)
        producer.confirm()
        if failures:
            raise failures.pop()

    monkeypatch.setattr(BatchProducer, "commit", fail_once)
    run = pipeline()
    run.send(clicks)
    worker = run.run()
    output = run.output()
    assert output.verdicts() == run.undisturbed(clicks)
    output.audit(clicks)
    assert metric(worker, "recoveries_total") == 2
    counted = metric(worker, "detector_clicks_total")
    assert counted < len(clicks) if outcome_unknown else counted == len(clicks)


def test_offsets_lost_to_retention_are_reported(pipeline, clicks, caplog):
    run = pipeline()
    run.send(clicks[:1000])
    run.run()
    run.send(clicks[1000:3000])
    with run.admin() as admin:
        admin.delete_records({TopicPartition(run.input, 0): 1500})
    worker = run.run()
    assert "offsets 1000 to 1499 (500 records) were lost" in caplog.text
    assert metric(worker, "input_gaps_total") == 1
    run.output().audit(pl.concat([clicks[:1000], clicks[1500:3000]]))


def test_a_rewound_group_is_reported_and_judges_as_it_did_before(pipeline, clicks, tmp_path, caplog):
    run, state = pipeline(), {"service.state_dir": tmp_path}
    run.send(clicks)
    run.run(state)
    before = run.output()
    with run.admin() as admin:
        place = TopicPartition(run.input, 0)
        admin.alter_group_offsets(run.values["kafka.group_id"], {place: OffsetAndMetadata(9000)})
    worker = run.run(state)
    assert "offset was reset to 9000" in caplog.text and "does not match the group's offsets" in caplog.text
    assert metric(worker, "input_gaps_total") == 1
    after = run.output()
    assert after.flags[len(before.flags) :] == [
        flag for flag in before.flags if flag["source"]["offset"] >= 9000
    ]
    assert after.totals() == before.totals()


def test_an_offset_past_the_end_is_reported_and_flags_nothing_again(pipeline, clicks, caplog):
    run = pipeline()
    run.send(clicks[:1000])
    run.run()
    with run.admin() as admin:
        place = TopicPartition(run.input, 0)
        admin.alter_group_offsets(run.values["kafka.group_id"], {place: OffsetAndMetadata(5000)})
    run.run()
    assert "5000 lies past the end, 1000" in caplog.text
    assert run.lag() == 0
    run.output().audit(clicks[:1000])


def test_a_snapshot_that_does_not_fit_the_engine_is_passed_over(pipeline, clicks, tmp_path, caplog):
    run, state = pipeline(), {"service.state_dir": tmp_path}
    run.send(clicks[:5000])
    run.run(state)
    snapshot = read_snapshot(path := next(tmp_path.iterdir()))
    snapshot.arrays.popitem()
    write_snapshot(path, snapshot)
    run.send(clicks[5000:])
    run.run(state)
    assert "does not fit" in caplog.text
    assert run.output().verdicts() == run.undisturbed(clicks)


def test_a_deleted_group_is_noticed_by_its_snapshot(pipeline, clicks, tmp_path, caplog):
    run, state = pipeline(), {"service.state_dir": tmp_path}
    run.send(clicks[:3000])
    run.run(state)
    with run.admin() as admin:
        admin.delete_groups([run.values["kafka.group_id"]])
    run.run(state)
    assert "The group has no offsets" in caplog.text
    assert set(run.output().places().values()) == {2}


@pytest.mark.parametrize("while_running", [False, True])
def test_a_recreated_topic_is_reported_and_read_from_its_start(
    pipeline, clicks, tmp_path, caplog, while_running
):
    run, settings = pipeline(), {"service.state_dir": tmp_path}

    def recreate():
        with run.admin() as admin, Topics(run.settings().kafka) as topics:
            admin.delete_topics([run.input])
            until(lambda: not topics.find(run.input))
        run.broker.topic(name=run.input)
        run.send(clicks[1000:4000])

    run.send(clicks[:1000])
    if while_running:
        with run.running(settings):
            until(lambda: run.lag() == 0 and run.output().totals() == run.output().totals_due(clicks[:1000]))
            recreate()
            until(lambda: "was recreated" in caplog.text)
            run.settle()
    else:
        run.run(settings)
        recreate()
        run.run({**settings, "service.start": "latest"})
    assert "was recreated" in caplog.text
    output = run.output()
    flagged = [flag["click_id"] for flag in output.flags if flag["click"]["user_agent"] == CRAWLER]
    assert flagged == clicks[:4000].filter(user_agent=CRAWLER)["click_id"].to_list()
    assert output.totals() == output.totals_due(clicks[:4000])


def test_a_state_folder_that_cannot_be_written_is_reported_and_stops_nothing(pipeline, clicks, tmp_path):
    run, folder = pipeline(), tmp_path / "state"
    with run.running({"service.state_dir": folder, "service.snapshot_seconds": 0.1}) as worker:
        until(lambda: metric(worker, "snapshots_total"))
        next(folder.iterdir()).unlink()
        folder.rmdir()
        folder.touch()
        run.send(clicks[:1000])
        until(lambda: metric(worker, "snapshot_failures_total"))
        run.settle()
    run.output().audit(clicks[:1000])
