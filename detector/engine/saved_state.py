"""Which saved states an engine can carry on from, and how those of earlier releases are upgraded."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.settings import Settings
from detector.signals.rules.repeats import PROGRESS, Stamps, stamp_of
from detector.state.arrays import record
from detector.state.clock import CLOCK
from detector.state.hashing import Keys
from detector.state.siphash import digest_texts
from detector.state.watermark import MAX_STEP, WATERMARK

STATE_VERSION = 2
"""Raise it with any change to the state's arrays or to how keys are hashed, and add a step to `upgraded`."""

Arrays = Mapping[str, NDArray[Any]]

_V1_REPEAT_SECONDS = 3600  # its default
_V1_CLOCK = record(
    now="f8", clicks="i8", late="i8", support="i8", run="i8", run_earliest="f8",
    previous_us="i8", whole_seconds="i8", whole_minutes="i8", whole_clicks="f8", off_minute="f8",
)  # fmt: skip
_V1_ID_TRAILER = 2  # words after each id in its ring: the time and the length
_NEW_IN_V2 = ("impressions.", "device_taps.", "publisher_taps.")


def fingerprints(settings: Settings) -> list[str]:
    """That of a state made now, then those that earlier releases gave to states which fit these settings."""
    horizon = settings.rules.repeat_seconds
    earlier = [horizon, _V1_REPEAT_SECONDS] if horizon else [0]
    current = _fingerprint(STATE_VERSION, settings, bool(horizon))
    return [current, *(_fingerprint(1, settings, seconds) for seconds in earlier)]


def _fingerprint(version: int, settings: Settings, repeats: int) -> str:
    # What only changes later verdicts, like a rule's limit or freezing, leaves the state good.
    forest = settings.forest
    shape = (
        (settings.state.memory_mb, settings.state.placeholder_ids),
        (settings.rules.enabled, repeats),
        (settings.training.window_rows, settings.training.window_seconds),
        (forest.enabled, forest.trees, forest.subsample_size, forest.seed),
        (forest.sensitivity, forest.threshold, forest.fixed_score),
    )
    return hashlib.sha256(f"{version} {shape}".encode()).hexdigest()[:16]


def upgraded(saved: Arrays, blank: Arrays) -> Arrays:
    """`saved` in today's layout. What its release did not keep comes from a new engine's `blank` arrays."""
    version = int(saved.get("version", 1))
    if version > STATE_VERSION:
        raise ValueError(f"the saved state has version {version}, and this release reads {STATE_VERSION}")
    return _from_version_1(saved, blank) if version == 1 else saved


def _from_version_1(saved: Arrays, blank: Arrays) -> Arrays:
    old_clock = saved["clock"].view(_V1_CLOCK)
    arrays = {**saved, **{name: array for name, array in blank.items() if name.startswith(_NEW_IN_V2)}}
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
        stamps[count] = stamp_of(timestamp_us) | (timestamp_us / 1e6 > now + MAX_STEP)
        count += 1
    return count
