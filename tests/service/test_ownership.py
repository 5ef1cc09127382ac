"""One group to an output topic: refusals, races, topics of release 0.1.0, and handing over."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from kafka import TopicPartition

from detector.errors import UsageError
from detector.kafka.topics import Topics
from detector.service.claims import Owner
from detector.service.outbox import Outbox, output_headers
from detector.service.ownership import Ownership
from tests.pipeline import crash_after, metric, until


def other_group(run, **more):
    return {"kafka.group_id": run.broker.name("other"), **more}


def taking_over(run):
    return other_group(run, **{"service.take_over_from": run.values["kafka.group_id"]})


@contextmanager
def as_release_0_1_0(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Owner, "headers", lambda _: output_headers("metrics"))
        yield


def test_a_second_group_is_refused_and_told_the_owner_and_how_to_take_over(pipeline, clicks):
    run = pipeline()
    owner = run.values["kafka.group_id"]
    run.send(clicks[:1000])
    run.run()
    before = len(run.output().records)
    with pytest.raises(UsageError, match=f"belongs to the group `{owner}`.*--take-over-from {owner}$"):
        run.run(other_group(run))
    with pytest.raises(UsageError, match=f"belongs to the group `{owner}`"):
        run.run(other_group(run, **{"service.take_over_from": "someone-else"}))
    with pytest.raises(UsageError, match=f"`{owner}` reading `{run.input}`"):
        run.run({"kafka.input_topic": run.broker.topic()})
    assert len(run.output().records) == before


def test_of_two_groups_that_claim_an_empty_topic_at_once_one_goes_on(pipeline, clicks, monkeypatch):
    def attempt(changes):
        try:
            run.run(changes)
        except UsageError as refusal:
            return str(refusal)
        return None

    def claim_side_by_side(outbox, message):
        offset = claim(outbox, message)
        if next(turns) < 2:
            both_have_claimed.wait(60)
        return offset

    run, claim, both_have_claimed, turns = pipeline(), Outbox.claim, threading.Barrier(2), itertools.count()
    run.broker.topic(3, name=run.output_topic)
    run.send(clicks[:1000])
    monkeypatch.setattr(Outbox, "claim", claim_side_by_side)
    groups = [other_group(run), other_group(run)]
    with ThreadPoolExecutor() as pool:
        refusals = list(pool.map(attempt, groups))
    winner = refusals.index(None)
    assert f"belongs to the group `{groups[winner]['kafka.group_id']}`" in refusals[1 - winner]
    run.output().audit(clicks[:1000])


@pytest.mark.parametrize("shared", [False, pytest.param(True, marks=pytest.mark.cluster)])
def test_a_hand_over_keeps_the_totals_right_even_after_a_crash(pipeline, clicks, monkeypatch, shared):
    run, sharing = pipeline(3), {"service.share_partitions": shared}
    heir = taking_over(run) | sharing
    crash_after(run, clicks[:1000], monkeypatch, sharing)
    run.send(clicks[1000:2000])
    with ThreadPoolExecutor() as pool:
        workers = list(pool.map(run.run, [heir] * (1 + shared)))
    assert sum(metric(worker, "detector_clicks_total") for worker in workers) == 1000
    run.output().audit(clicks[:2000])
    with pytest.raises(UsageError, match=f"belongs to the group `{heir['kafka.group_id']}`"):
        run.run()
    # The option may stay in the settings; and the first group, whose offsets are stale, may take it back.
    run.send(clicks[2000:2500])
    run.run(heir)
    run.send(clicks[2500:3000])
    run.run({"service.take_over_from": heir["kafka.group_id"]})
    run.output().audit(clicks[:3000])


@pytest.mark.cluster
def test_a_hand_over_is_refused_while_either_group_runs_or_the_offsets_are_gone(pipeline, clicks):
    run = pipeline()
    heir = taking_over(run)
    run.send(clicks[:1000])
    with run.running():
        run.settle()
        with pytest.raises(UsageError, match=r"still has workers \(1\)"):
            run.run(heir)
    elsewhere = heir | {"kafka.output_topic": run.broker.name()}
    run.send(clicks[1000:2000])
    with run.running(elsewhere) as trial, Topics(run.settings(heir).kafka) as topics:
        until(lambda: metric(trial, "detector_clicks_total") == 2000)
        ownership = Ownership(run.settings(heir), topics, topic := topics.require(run.input))
        ownership.admit()
        with pytest.raises(UsageError, match="could not be given the offsets"):
            ownership.check([0], topics.committed(topic))
    with run.admin() as admin:
        admin.delete_groups([run.values["kafka.group_id"]])
    with pytest.raises(UsageError, match="deleted or have expired"):
        run.run(heir)
    run.output().audit(clicks[:1000])


@pytest.mark.parametrize("handed_over", [False, pytest.param(True, marks=pytest.mark.cluster)])
def test_a_topic_written_by_release_0_1_0_stays_its_groups(pipeline, clicks, monkeypatch, handed_over):
    run = pipeline()
    run.broker.topic(3, name=run.output_topic)
    run.send(clicks[:1000])
    with as_release_0_1_0(monkeypatch):
        run.run()
    with pytest.raises(UsageError, match=f"belongs to the group `{run.values['kafka.group_id']}`"):
        run.run(other_group(run))
    run.send(clicks[1000:2000])
    run.run(taking_over(run) if handed_over else {})
    run.output().audit(clicks[:2000])


@pytest.mark.cluster
def test_totals_that_no_group_accounts_for_are_overwritten_only_on_purpose(pipeline, clicks):
    run = pipeline()
    group = run.values["kafka.group_id"]
    run.broker.topic(3, name=run.output_topic)
    run.send(clicks[:1000])
    run.run()
    with run.admin() as admin:
        admin.delete_records({TopicPartition(run.output_topic, 0): -1})
        admin.delete_groups([group])
    with pytest.raises(UsageError, match=f"no record of writing.*--take-over-from {group}"):
        run.run()
    run.run({"service.take_over_from": group})
    assert run.output().totals() and run.lag() == 0


@pytest.mark.parametrize(
    ("suffix", "policy", "readable"),
    [("", "compact", True), (".dead", "compact,delete", True), ("", "compact", False)],
)
def test_a_compacted_output_is_refused(pipeline, clicks, monkeypatch, suffix, policy, readable):
    run = pipeline()
    name = run.broker.topic(configs={"cleanup.policy": policy}, name=run.output_topic + suffix)
    if not readable:
        monkeypatch.setattr("detector.kafka.topics.Topics.config", lambda *_: None)
    run.send(clicks[:100])
    with pytest.raises(UsageError, match=f"^{name}: the topic is compacted"):
        run.run()
    assert not run.output().records


def test_the_trial_for_compaction_leaves_nothing_to_read(pipeline, clicks, monkeypatch):
    monkeypatch.setattr("detector.kafka.topics.Topics.config", lambda *_: None)
    run = pipeline()
    run.send(clicks[:500])
    run.run()
    run.output().audit(clicks[:500])
    assert not run.dead_letters()
