"""A batch's evidence, gathered from every signal and rule."""

from typing import NamedTuple

import numpy as np

from detector.settings import Settings
from detector.signals.catalogue import RULES, SIGNALS
from detector.signals.declaration import Declaration, Evidence
from detector.signals.rules.lists import Lists
from detector.signals.rules.networks import NamedLists
from detector.signals.shared import activity, exemptions, keys
from detector.state import batch
from detector.state.arrays import Arrays, Floats, Mask, Rows, State
from detector.state.click_ids import ClickIds, Copies
from detector.state.clock import Clock
from detector.state.columns import Columns
from detector.state.hashing import Keys
from detector.state.identifier import Identifier
from detector.state.inputs import Plan


class Features(NamedTuple):
    """Arrays have an item per click."""

    columns: Columns
    times: Rows
    evidence: dict[Declaration, Evidence]
    """Of each signal, and of each rule that is on."""
    matrix: Floats
    """A row of strengths for each of `SIGNALS`."""
    weights: Floats
    """For training."""
    device_ids: Keys
    anonymous: Mask
    allowed: Mask
    chargeable: Mask


_FURTHER = (activity.weight, keys.device_id, keys.anonymous, exemptions.allowed, exemptions.chargeable)


class FeatureExtractor:
    def __init__(self, state: State, settings: Settings) -> None:
        self._settings, rules = settings, settings.rules
        self._identifier = Identifier(settings.state.placeholder_ids)
        self.clock = Clock(state)
        self.click_ids = None
        if rules.enabled and rules.repeat_seconds:
            self.click_ids = ClickIds(state, settings.state.id_capacity, rules.repeat_seconds)
        self._declared = (*RULES, *SIGNALS) if rules.enabled else SIGNALS
        self._plan = Plan([*(each.evidence for each in self._declared), *_FURTHER], settings, state)
        self.tables = self._plan.tables.values()

    def extract(self, columns: Columns, lists: Lists | None, networks: NamedLists | None) -> Features:
        """Count the clicks, and say what stands out about each."""
        self._identifier.identify(columns)
        copies = self.click_ids.find(columns) if self.click_ids else Copies.none(columns.count)
        times = self.clock.stamp(columns.timestamps_us, copies.redelivered)
        values = self._plan.run(
            {
                batch.SETTINGS: self._settings,
                batch.COLUMNS: columns,
                batch.TIMES: times,
                batch.COPIES: copies,
                batch.LISTS: lists,
                batch.NETWORKS: networks,
            }
        )
        evidence = {each: found for each in self._declared if (found := values[each.evidence])}
        matrix = np.array([evidence[each].strength for each in SIGNALS], np.float32)
        return Features(columns, times, evidence, matrix, *(values[each] for each in _FURTHER))

    def restore(self, arrays: Arrays) -> None:
        """Call once the state is restored."""
        for table in self.tables:
            table.restore(arrays)
        if self.click_ids:
            self.click_ids.restore(arrays)
