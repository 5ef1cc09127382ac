"""The state of each earlier version, in the layout of the next. Names and types here are stored formats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.state.aggregators import LANES, DistinctCount, WindowedCount
from detector.state.arrays import Arrays, Rows, record
from detector.state.click_ids import PROGRESS, Stamps, stamp_of
from detector.state.clock import CLOCK
from detector.state.hashing import Keys
from detector.state.siphash import digest_texts
from detector.state.watermark import MAX_STEP, WATERMARK
from detector.units import DAY, HOUR, MICROS, MINUTE

_V1_CLOCK = record(
    now="f8", clicks="i8", late="i8", support="i8", run="i8", run_earliest="f8",
    previous_us="i8", whole_seconds="i8", whole_minutes="i8", whole_clicks="f8", off_minute="f8",
)  # fmt: skip
_V1_ID_TRAILER = 2  # words after each id in its ring: the time and the length

_V2_STREAK = record(centre="f4", evidence="f4", length="i2", matches="i2")
_V2_DEVICE = record(
    latest="f8", since_first="f4", since_visit="f4", minute="i8", hour="i8", day="i8", visits="i8",
    changes="i8", cadence=_V2_STREAK, delays=_V2_STREAK, subnet="u2", agent="u2", country="u2",
    publisher="u2", campaign="u2", pursuit="f4", volleys="f4", volley_clicks="f4",
    rests="f4", publishers="u4",
)  # fmt: skip
_V2_ADDRESS = record(
    latest="f8", minute="i4", clicks="f4", past="f4", visits="f4", returns="f4", returns_due="f4",
    busy_minutes="f4", cadence=_V2_STREAK, delays=_V2_STREAK, suspect="?", device="u4", agents="u4",
)  # fmt: skip
_V2_PAIR = record(latest="f8", clicks="i8")
_V2_DEVICE_FEATURES = 12
_V2_TABLES = {"devices": "device", "address": "address", "device_campaign": "device_campaign"}
_V2_UNCHANGED = (
    "clock",
    "click_ids.",
    "learner",
    "incidents",
    "window.cursor",
    "window.numbers",
    "window.clocks",
)


def from_version_2(saved: Arrays) -> Arrays:
    """Keeps what each device has done, and what tells a gateway from a bot. Other counts start empty."""
    arrays = {name: saved[name] for name in saved if name.startswith(_V2_UNCHANGED)}
    for old, new in _V2_TABLES.items():
        arrays |= {f"{new}.{part}": saved[f"{old}.{part}"] for part in ("index", "usage")}
    devices, addresses = saved["devices.history"].view(_V2_DEVICE), saved["address.history"].view(_V2_ADDRESS)
    for field, span in (("minute", MINUTE), ("hour", HOUR), ("day", DAY)):
        newest_first = devices[field].copy().view("<u2").reshape(-1, LANES)
        arrays[f"device.clicks.WindowedCount({span:g})"] = _windowed(devices["latest"], span, newest_first)
    # Its sum decayed by a factor of e in an hour, which comes to an hour's clicks.
    spread = np.rint(addresses["clicks"][:, None] * np.full(LANES, 1 / LANES))
    arrays["address.clicks.WindowedCount(3600)"] = _windowed(addresses["latest"], HOUR, spread)
    arrays["device.publishers.DistinctCount(86400)"] = _distinct(devices["latest"], devices["publishers"])
    arrays["address.agents.DistinctCount(86400)"] = _distinct(addresses["latest"], addresses["agents"])
    for table, latest in (
        ("device", devices),
        ("device_campaign", saved["device_campaign.pair"].view(_V2_PAIR)),
    ):
        arrays[f"{table}.time.Previous(1)"] = np.rint(latest["latest"] * MICROS).astype(np.int64)

    rows = len(saved["window.numbers"].view(np.int64))
    strengths = saved["window.strengths"].view(np.float32)[: rows * _V2_DEVICE_FEATURES].reshape(rows, -1)
    arrays["window.weights"] = saved["window.weights"].view(np.float32)[:rows]
    for number, code in enumerate(("device_burst", "device_rate", "device_persistence")):
        arrays[f"window.{code}"] = strengths[:, number].copy()
    return {name: array.view(np.uint8) for name, array in arrays.items()}


def _windowed(latest: NDArray[np.float64], span: float, newest_first: Rows) -> Rows:
    rows, periods = np.zeros(len(latest), WindowedCount.ROW), (latest * (LANES / span)).astype(np.int64)
    rows["period"] = periods
    rows["lanes"] = np.take_along_axis(newest_first, (periods[:, None] - np.arange(LANES)) % LANES, 1)
    return rows


def _distinct(latest: NDArray[np.float64], bits: Rows) -> Rows:
    rows = np.zeros(len(latest), DistinctCount.ROW)
    rows["period"], rows["bits"] = (latest / (DAY / 2)).astype(np.int64), bits
    return rows


def from_version_1(saved: Arrays, blank: Arrays) -> Arrays:
    old_clock = saved["clock"].view(_V1_CLOCK)
    arrays = dict(saved)
    arrays["clock"] = _fields_of(old_clock, CLOCK)
    arrays["clock.watermark"] = _fields_of(old_clock[["now", "support"]], WATERMARK)
    if "click_ids.ring" in saved and "click_ids.progress" in blank:
        progress = np.zeros(1, PROGRESS)
        progress["key"], progress["newest"] = (
            blank["click_ids.progress"].view(PROGRESS)["key"],
            old_clock["now"],
        )
        digests, stamps = _digested_ids(saved, progress["key"][0], float(old_clock["now"][0]))
        progress["written"] = len(digests)
        arrays["click_ids.progress"] = progress.view(np.uint8)
        arrays["click_ids.watermark"] = arrays["clock.watermark"]
        arrays["click_ids.digests"], arrays["click_ids.stamps"] = digests, stamps
    return arrays


def _fields_of(old: NDArray[Any], kind: np.dtype[Any]) -> NDArray[np.uint8]:
    new = np.zeros(len(old), kind)
    for name in set(old.dtype.names or ()) & set(kind.names or ()):
        new[name] = old[name]
    return new.view(np.uint8)


def _digested_ids(saved: Arrays, key: Keys, now: float) -> tuple[Keys, Stamps]:
    """Version 1 kept ids whole. Gives them oldest first, and each only once."""
    ring, written = saved["click_ids.ring"].view(np.int64), int(saved["click_ids.written"].view(np.int64)[0])
    words = np.roll(ring, -written) if written > len(ring) else ring[:written]
    starts, lengths = np.empty((2, len(words) // (1 + _V1_ID_TRAILER)), np.int64)
    stamps = np.empty(len(starts), np.int32)
    digests = np.empty(_list_ids(words, now, starts, lengths, stamps), np.int64)
    digest_texts(key, words.view(np.uint8), starts, lengths, digests)
    latest = np.sort(np.unique(digests, return_index=True)[1])[::-1]
    return digests[latest], stamps[latest]


@kernel
def _list_ids(words: Keys, now: float, starts: Keys, lengths: Keys, stamps: Stamps) -> int:
    """Newest first."""
    count, end = 0, len(words)
    while end > _V1_ID_TRAILER:
        timestamp_us, length = words[end - 2], words[end - 1]
        end -= _V1_ID_TRAILER + (length + 7) // 8
        if end < 0 or length <= 0:
            break
        starts[count], lengths[count] = 8 * end, length
        stamps[count] = stamp_of(timestamp_us) | (timestamp_us / MICROS > now + MAX_STEP)
        count += 1
    return count
