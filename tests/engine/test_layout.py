"""Snapshots hold the state as raw bytes, so each type of row is a stored format."""

import hashlib

import numpy as np

from detector.engine.saved_state import STATE_VERSION
from detector.state.arrays import State
from tests.traffic import engine

LAYOUTS = {3: "3eb206989953ed59"}


def test_the_types_of_rows_change_only_with_the_version(monkeypatch):
    types, zeros = set(), State.zeros

    def noted(state, name, count, dtype, **how):
        types.add(repr(np.dtype(dtype)))
        return zeros(state, name, count, dtype, **how)

    monkeypatch.setattr(State, "zeros", noted)
    engine()
    layout = hashlib.sha256(repr(sorted(types)).encode()).hexdigest()[:16]
    assert layout == LAYOUTS[STATE_VERSION], "raise STATE_VERSION, and migrate older snapshots"
