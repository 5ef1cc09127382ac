"""Snapshots hold the state as raw bytes, so its layout is a stored format."""

import hashlib

from detector.engine.saved_state import STATE_VERSION
from detector.state.arrays import State
from tests.traffic import engine

LAYOUTS = {1: "3608e7bde0258cdc", 2: "c91983dbab5700f1"}


def test_the_layout_changes_only_with_its_version(monkeypatch):
    arrays, zeros = [], State.zeros
    monkeypatch.setattr(
        State, "zeros", lambda state, *array, **how: arrays.append(array) or zeros(state, *array, **how)
    )
    engine()
    layout = hashlib.sha256(repr(sorted(arrays, key=lambda array: array[0])).encode()).hexdigest()[:16]
    assert layout == LAYOUTS[STATE_VERSION], "raise STATE_VERSION, and migrate older snapshots"
