"""Every view of a batch, computed in the order in which they depend on each other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.signals import device, origin
from detector.signals.evidence import (
    STRENGTH,
    Evidence,
    Notes,
    blank_evidence,
    note,
    note_count,
    odds_of_strength,
    summed,
)
from detector.signals.growth import Growth
from detector.signals.pileups import DelaySpread
from detector.signals.regulars import HAUNTS, Regulars
from detector.signals.standin import StandIns
from detector.signals.targets import CAMPAIGN_FEATURES, PUBLISHER_FEATURES, Target, TargetBatch
from detector.state.arrays import Rows, State
from detector.state.clock import Clock
from detector.state.columns import ADDRESS, CAMPAIGN, DEVICE, PUBLISHER, SUBNET, Columns
from detector.state.delay import measure_delays
from detector.state.impressions import PlaceholderImpressions
from detector.state.ip import parse_addresses
from detector.state.placeholders import Placeholders
from detector.state.table import Slots, Table

VIEWS = (
    device.FEATURES,
    origin.ADDRESS_FEATURES,
    origin.SUBNET_FEATURES,
    PUBLISHER_FEATURES,
    CAMPAIGN_FEATURES,
)


class Findings(NamedTuple):
    evidence: tuple[Evidence, ...]
    """One for each of `VIEWS`."""
    campaign_gaps: NDArray[np.float32]
    """Seconds since the same device clicked the same campaign."""


class _AudienceView:
    def __init__(self, state: State, target: Target, devices: Table) -> None:
        self._features = target.features
        self._growth, self._delays = Growth(state, target), DelaySpread(state, target)
        self._regulars = Regulars(state, target, devices)

    def observe(self, columns: Columns, devices: Slots, target: TargetBatch) -> Evidence:
        evidence = blank_evidence(self._features, columns.count)
        self._growth.observe(columns, target, evidence)
        self._delays.observe(columns, target, evidence)
        self._regulars.observe(columns, devices, target, evidence)
        return evidence


class Views:
    def __init__(self, state: State, placeholder_ids: tuple[str, ...]) -> None:
        self.clock = Clock(state)
        self._placeholders = Placeholders(state, placeholder_ids)
        self._impressions = PlaceholderImpressions(state)
        self._devices = device.DeviceHistory(state, 2 * HAUNTS.itemsize)
        self._stand_ins = StandIns(state)
        self._targets = Target(state, "publisher", PUBLISHER, 0.06), Target(state, "campaign", CAMPAIGN, 0.03)
        self._subnets = origin.OriginView(state, SUBNET, 0.07, self._targets)
        self._addresses = origin.OriginView(state, ADDRESS, 0.15, self._targets)
        self._audiences = [_AudienceView(state, target, self._devices.table) for target in self._targets]

    def identify(self, columns: Columns) -> None:
        """Settle which of each click's ids are real."""
        keys = columns.keys
        self._placeholders.drop_known(columns)
        parse_addresses(*columns.text_of(ADDRESS), columns.ip_groups, keys[ADDRESS], keys[SUBNET])

    def observe(self, columns: Columns, resent: NDArray[np.bool_]) -> Findings:
        """Count identified clicks, but for the `resent`, and say what stands out about each."""
        self.clock.stamp(columns.timestamps_us, resent, columns.clicks)
        if resent.any():
            columns.keys[:, resent] = 0
        self._placeholders.choose_devices(columns)
        # A click by nobody, or one delivered twice, is counted under nothing.
        columns.keys[:, columns.keys[DEVICE] == 0] = 0
        self._impressions.drop(columns)
        measure_delays(columns)
        subnets, addresses = self._subnets.locate(columns), self._addresses.locate(columns)
        devices, of_device = self._devices.observe(columns, addresses)
        targets = {target.field: target.observe(columns) for target in self._targets}
        of_subnet = self._subnets.observe(columns, subnets, devices, targets)
        of_address = self._addresses.observe(columns, addresses, devices, targets)
        for field, feature in ((PUBLISHER, device.ON_PUBLISHER), (CAMPAIGN, device.ON_CAMPAIGN)):
            _note_focus(targets[field].repeats.clicks, targets[field].facts, of_device.notes, feature)
        self._stand_ins.discount(columns, of_device.notes)
        of_targets = [
            view.observe(columns, devices, target)
            for view, target in zip(self._audiences, targets.values(), strict=True)
        ]
        for evidence, feature in (
            (of_device, device.DELAY),
            (of_address, origin.DELAY),
            (of_subnet, origin.DELAY),
        ):
            evidence.notes[STRENGTH, feature] *= 1 - targets[PUBLISHER].facts["delay_habit"]
        _note_company(of_targets[0].notes, of_targets[1].notes, of_device.notes)
        return Findings((of_device, of_address, of_subnet, *of_targets), targets[CAMPAIGN].repeats.gaps)


@kernel
def _note_focus(repeats: NDArray[np.float32], facts: Rows, notes: Notes, feature: int) -> None:
    for i in range(len(repeats)):
        # Where one target has all the traffic, clicking only on it says nothing.
        note_count(notes, feature, i, repeats[i])
        notes[STRENGTH, feature, i] *= (1 - facts[i].share) ** 2
        if feature == device.ON_CAMPAIGN:
            notes[STRENGTH, device.PURSUIT, i] *= (1 - facts[i].share) ** 4


@kernel
def _note_company(publisher: Notes, campaign: Notes, notes: Notes) -> None:
    """Let what falls short in the device's view and in its audience's add up. It never makes a flag alone."""
    for i in range(notes.shape[2]):
        strength = max(summed(publisher, i), summed(campaign, i))
        if strength > 0:
            note(notes, device.COMPANY, i, min(4.0, strength), odds_of_strength(strength), 1.0)
