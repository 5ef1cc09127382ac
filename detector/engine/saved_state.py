"""Which saved states an engine can carry on from. The counts and the model are fingerprinted apart."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from detector.engine.migrations import from_version_1, from_version_2
from detector.settings import Settings
from detector.signals.catalogue import SIGNALS
from detector.state.arrays import Arrays

STATE_VERSION = 3
"""Raise it with any change to a type of row or to how keys are hashed, and add a step to `upgraded`.

A new signal needs neither.
"""

_V1_REPEAT_SECONDS = 3600  # its default


def fingerprints(settings: Settings) -> list[str]:
    """That of counts made now, then those that earlier releases gave to states which fit these settings."""
    state, rules, training, forest = settings.state, settings.rules, settings.training, settings.forest

    def earlier(version: int, repeats: int) -> str:
        shape = (
            (state.memory_mb, state.placeholder_ids),
            (rules.enabled, repeats),
            (training.window_rows, training.window_seconds),
            (forest.enabled, forest.trees, forest.subsample_size, forest.seed),
            (forest.sensitivity, forest.threshold, forest.fixed_score),
        )
        return _digest(version, shape)

    # What only changes later verdicts, like a rule's limit or the forest's settings, leaves the counts good.
    horizon = rules.repeat_seconds
    counts = state.memory_mb, state.placeholder_ids, rules.enabled, bool(horizon), training.window_rows
    return [
        _digest(STATE_VERSION, counts),
        earlier(2, bool(horizon)),
        earlier(1, horizon),
        earlier(1, horizon and _V1_REPEAT_SECONDS),
    ]


def model_fingerprint(settings: Settings) -> NDArray[np.uint8]:
    signals = [(signal.code, signal.limit) for signal in SIGNALS]
    return np.frombuffer(_digest(STATE_VERSION, (settings.forest.model_dump(), signals)).encode(), np.uint8)


def _digest(version: int, shape: object) -> str:
    return hashlib.sha256(f"{version} {shape}".encode()).hexdigest()[:16]


def upgraded(saved: Arrays, blank: Arrays) -> Arrays:
    """`saved` in today's layout. `blank` is a new engine's state."""
    version = int(saved.get("version", 1))
    if version > STATE_VERSION:
        raise ValueError(f"the saved state has version {version}, and this release reads {STATE_VERSION}")
    if version == 1:
        saved = from_version_1(saved, blank)
    return from_version_2(saved) if version <= 2 else saved
