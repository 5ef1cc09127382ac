"""The event-time merge against a sort, however the fetches fall."""

import itertools
import random

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.events.batch import ClickBatch
from detector.kafka import merge as merging
from detector.kafka.merge import Merge
from detector.kafka.packing import encode_headers, pack
from detector.kafka.records import joined, unpack

SECOND = 10**6
YEAR_2099 = 4_070_908_800 * SECOND


def records_of(partition, first, times, size=0):
    values = [b"%*s" % (size, str(time).encode()) for time in times]
    count = len(values)
    (body,) = pack([None] * count, values, [encode_headers({})] * count, np.zeros(count, np.int64), 1, 2**30)
    return unpack([(partition, first, 0, -1, count, len(body.data), 0)], [body.data])


def decode(records):
    values = records.values()
    times = pl.Series([None if b"None" in value else int(value) for value in values], dtype=pl.Int64)
    frame = pl.DataFrame({"timestamp": times}).with_columns(
        rejection=pl.when(pl.col("timestamp").is_null()).then(pl.lit("no time")), skipped=False
    )
    return ClickBatch(frame, lambda rows: [values[row] for row in rows])


def merged(streams, seed, limits=(), most=700, size=0, watch=lambda merge: None):
    """The places in the order released, fetching at random, and halting at each of `limits` in turn."""
    chance, order = random.Random(seed), []
    merge, ends = Merge(range(len(streams)), decode), dict(enumerate(map(len, streams)))
    fetched = dict.fromkeys(ends, 0)
    for limit in (*limits, None):
        while any(at < (limit or ends)[each] for each, at in (fetched | merge.first_waiting()).items()):
            if clicks := merge.release(fetched, ends, limit):
                places = list(zip(clicks.partitions.tolist(), clicks.offsets.tolist(), strict=True))
                times = [streams[partition][offset] for partition, offset in places]
                rows = np.arange(len(places))
                assert clicks.frame["timestamp"].to_list() == times
                assert [event.strip().decode() for event in clicks.batch.events(rows)] == list(
                    map(str, times)
                )
                assert [value for _, value, *_ in clicks.originals(rows)] == clicks.batch.events(rows)
                order += places
                continue
            partition = chance.choice([each for each in merge.wanted() if fetched[each] < ends[each]])
            times = streams[partition][fetched[partition] :][: chance.randint(1, most)]
            merge.add(records_of(partition, fetched[partition], times, size))
            fetched[partition] += len(times)
            watch(merge)
    return order


def held_bytes(merge):
    return sum(len(chunk.records.buffer) for chunk in merge._chunks.values())


def by_running_maximum(streams, is_wild=lambda time: False):
    keys = []
    for partition, times in enumerate(streams):
        tame = (-1 if time is None or is_wild(time) else time for time in times)
        keys += [(time, partition, offset) for offset, time in enumerate(itertools.accumulate(tame, max))]
    return [key[1:] for key in sorted(keys)]


def streams_of(seed, lengths):
    """Nearly in order, with ties, late clicks and unreadable records."""
    chance = random.Random(seed)

    def time(offset, length):
        on_time = 10**15 + offset * 1000 // length * SECOND + chance.randrange(3) * 1000
        return chance.choices(
            [on_time, None, on_time - 3600 * SECOND * (offset < length - 600) * (offset < 200)], [96, 2, 2]
        )[0]

    return [[time(offset, length) for offset in range(length)] for length in lengths]


@given(st.integers(0, 99), st.lists(st.sampled_from([0, 1, 40, 1500]), min_size=1, max_size=4))
def test_the_order_is_by_running_maximum_however_fetches_and_restarts_cut_it(seed, lengths):
    streams = streams_of(seed, lengths)
    expected = by_running_maximum(streams)
    prefix = expected[: len(expected) * seed // 100]
    committed = {each: sum(partition == each for partition, _ in prefix) for each in range(len(streams))}
    assert merged(streams, seed, [committed]) == expected


@pytest.mark.parametrize(("first", "count"), [(0, 1), (700, 1), (700, 5), (700, 200), (1990, 1)])
def test_wild_times_hold_no_partition_back(first, count):
    streams = [
        [10**15 + (3 * offset + partition) * SECOND for offset in range(2000)] for partition in range(3)
    ]
    streams[1][first : first + count] = [YEAR_2099] * count
    assert merged(streams, 0) == by_running_maximum(streams, lambda time: time == YEAR_2099)


@pytest.mark.parametrize("share", [0.1, 0.3])
def test_runs_from_a_fast_clock_make_no_other_click_late(share):
    chance, streams = random.Random(0), [[], [], []]
    for times in streams:
        while len(times) < 4000:
            # The last runs have too few successors to be told from a real gap.
            ahead = 3 * 3600 * (chance.random() < share and len(times) < 3400)
            times += [10**15 + (len(times) + at + ahead) * SECOND for at in range(chance.randint(20, 50))]
    right = [at for each, at in merged(streams, 0) if streams[each][at] == 10**15 + at * SECOND]
    assert right == sorted(right)


def test_a_real_gap_of_days_is_not_wild():
    streams = [
        [10**15 + (2 * at + each + 10**6 * (at > 5 + 900 * each)) * SECOND for at in range(1000)]
        for each in range(2)
    ]
    assert merged(streams, 0) == by_running_maximum(streams)


def test_large_records_are_released_before_the_lookahead_fills_memory():
    streams, held = [list(range(0, 120, 2)), list(range(1, 120, 2))], []
    order = merged(streams, 0, most=2, size=500_000, watch=lambda merge: held.append(held_bytes(merge)))
    assert order == by_running_maximum(streams)
    assert max(held) < 12 << 20


def test_sparse_partitions_keep_no_spent_chunks_alive(monkeypatch):
    """Each fetch brings a stretch of a busy partition, and records of sparse ones that are due later."""
    monkeypatch.setattr(merging, "_SPENT_BYTES", 1 << 20)
    merge, rounds = Merge(range(4), decode), 40
    for turn in range(rounds):
        sparse = [records_of(each, turn, [10**6 + 3 * turn + each], 1000) for each in (1, 2, 3)]
        merge.add(joined([records_of(0, 300 * turn, range(300 * turn, 300 * turn + 300), 1000), *sparse]))
        ends = {0: 300 * turn + 300, **dict.fromkeys((1, 2, 3), turn + 1)}
        merge.release(ends, ends, {0: ends[0]} | dict.fromkeys((1, 2, 3), 0))
        assert held_bytes(merge) < 2 << 20
    clicks = merge.release(ends, ends, None)
    expected = list(range(10**6 + 1, 10**6 + 1 + 3 * rounds))
    assert clicks.frame["timestamp"].to_list() == expected
    assert [int(value) for _, value, *_ in clicks.originals(np.arange(3 * rounds))] == expected
