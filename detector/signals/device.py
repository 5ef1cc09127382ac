"""The device view: how much, how evenly and how narrowly one device clicks."""

import math

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.machine import count_bits
from detector.signals.evidence import Evidence, Feature, Notes, blank_evidence, note, note_count
from detector.state.arrays import Rows, State, record
from detector.state.columns import AGENT, CAMPAIGN, COUNTRY, DEVICE, PUBLISHER, SUBNET, Columns
from detector.state.counters import (
    DAY,
    HOUR,
    MINUTE,
    STREAK,
    counted,
    extend_cadence,
    extend_streak,
    ramp,
    total,
)
from detector.state.hashing import Keys
from detector.state.table import Slots, Table, is_new, row_of
from detector.state.watermark import MAX_STEP

FEATURES = (
    Feature(
        "device_burst", "device", (), "Too many clicks from one device in a minute",
        "At least {observed:,.0f} clicks in 1 min from this device; {typical:,.0f} is typical",
        harmless=5, unit=3,
    ),
    Feature(
        "device_rate", "device", (), "Too many clicks from one device in an hour",
        "At least {observed:,.0f} clicks in 1 h from this device; {typical:,.0f} is typical",
        harmless=8, unit=3.5,
    ),
    Feature(
        "device_persistence", "device", (), "Too many clicks from one device in a day",
        "At least {observed:,.0f} clicks in 24 h from this device; {typical:,.0f} is typical",
        harmless=50, unit=25,
    ),
    Feature(
        "device_visits", "device", (), "One device keeps coming back without a break",
        "At least {observed:,.0f} separate visits in 3 h from this device; {typical:,.0f} is typical",
        harmless=8, unit=3,
    ),
    Feature(
        "device_volley", "device", ("campaign_id",), "One device clicks several ads at the same instant",
        "This device recently clicked different campaigns within a moment about {observed:,.0f} times; "
        "a person clicks one ad at a time",
        harmless=0.6, unit=0.27,
    ),
    Feature(
        "device_disguise", "device", ("device_id",), "One device keeps changing network, country or browser",
        "This device changed network, country or browser at least {observed:,.0f} times in 3 h; "
        "{typical:,.0f} is typical",
        harmless=3, unit=1.7,
    ),
    Feature(
        "device_publisher", "device", ("publisher_id",), "One device clicks one publisher again and again",
        "At least {observed:,.0f} clicks in 3 h from this device on this publisher; "
        "{typical:,.0f} is typical",
        harmless=7, unit=4,
    ),
    Feature(
        "device_campaign", "device", ("campaign_id",), "One device clicks one campaign again and again",
        "At least {observed:,.0f} clicks in 3 h from this device on this campaign; {typical:,.0f} is typical",
        harmless=4.5, unit=2.6,
    ),
    Feature(
        "device_pursuit", "device", ("publisher_id", "campaign_id"),
        "One device follows one campaign from publisher to publisher",
        "This device followed this campaign from publisher to publisher for about {observed:.0f} clicks; "
        "{typical:.0f} is typical",
        harmless=1.4, unit=0.7,
    ),
    Feature(
        "device_cadence", "device", (), "One device clicks as evenly as a timer",
        "About {observed:,.0f} of this device's latest clicks came at much the same interval; "
        "for people it is about {typical:.0f}",
        harmless=3.5, unit=1.8,
    ),
    Feature(
        "device_delay", "device", ("impression_time",), "One device waits the same time before every click",
        "About {observed:,.0f} of this device's latest clicks came much the same time after the impression; "
        "for people it is about {typical:.0f}",
        harmless=5, unit=2.5,
    ),
    Feature(
        "device_company", "device", (), "A busy device among a crowd of the same kind",
        "This device is part of an odd crowd on its publisher or campaign, which alone makes fraud "
        "about {observed:,.1f} times as likely as not",
        harmless=0.5, unit=1,
    ),
)  # fmt: skip
BURST, RATE, PERSISTENCE, VISITS, VOLLEY, DISGUISE, ON_PUBLISHER, ON_CAMPAIGN = range(8)
COUNTS = 8
"""The features so far are counts, which a keen person or a crowd raises. The rest they can only lower."""
PURSUIT, CADENCE, DELAY, COMPANY = range(COUNTS, len(FEATURES))

RECENT = 3 * HOUR
_VISIT_GAP = 5 * MINUTE  # so that a burst counts once
_REST = 30 * MINUTE
_INSTANT = 0.3
_RETURN_AGE = 12 * MINUTE

_HISTORY = record(
    latest="f8",
    since_first="f4",
    since_visit="f4",
    minute="i8",
    hour="i8",
    day="i8",
    visits="i8",
    changes="i8",
    cadence=STREAK,
    delays=STREAK,
    subnet="u2",
    agent="u2",
    country="u2",
    publisher="u2",
    campaign="u2",
    pursuit="f4",
    volleys="f4",
    volley_clicks="f4",
    rests="f4",
    publishers="u4",  # a bit for each that it has clicked on
)


class DeviceHistory:
    def __init__(self, state: State, other_row_bytes: int) -> None:
        self.table = Table(state, "devices", 0.36, _HISTORY.itemsize + other_row_bytes)
        self._histories = self.table.rows("history", _HISTORY)
        self._publishers = state.zeros("devices.publishers", 1, np.int64)

    def observe(self, columns: Columns, addresses: Slots) -> tuple[Slots, Evidence]:
        slots = self.table.locate(columns.keys[DEVICE])
        evidence = blank_evidence(FEATURES, columns.count)
        _observe(self._histories, self._publishers, slots, addresses, columns.keys, columns.clicks, *evidence)
        return slots, evidence


@inlined
def _tag(key: int) -> int:
    return key & 0xFFFF


@inlined
def _changed(tag: int, key: int) -> bool:
    return tag != 0 and key != 0 and tag != _tag(key)


@kernel
def _observe(
    histories: Rows,
    all_publishers: Keys,
    slots: Slots,
    addresses: Slots,
    keys: Keys,
    clicks: Rows,
    notes: Notes,
    weights: NDArray[np.float32],
) -> None:
    for i in range(len(clicks)):
        if slots[i] < 0:
            continue
        click, device = clicks[i], row_of(histories, slots, i)
        time = click.time
        click.new_device = is_new(slots[i])
        if click.new_device or device.latest > max(time, click.clock + MAX_STEP):
            device.latest = time
        latest, gap = device.latest, time - device.latest
        if not click.new_device and gap >= 0 and not click.misdated:
            extend_cadence(device.cadence, gap, click.resolution)
        if click.timed:
            device.delays.evidence *= math.exp(-gap / (2 * RECENT)) if gap > MINUTE else 1.0
            extend_streak(device.delays, click.delay_octaves, click.delay_blur)

        click.gap = gap
        device.since_first += max(0.0, gap)
        device.since_visit += max(0.0, gap)
        click.returning = device.since_first >= _RETURN_AGE
        click.new_visit = click.new_device or device.since_visit >= _VISIT_GAP
        if click.new_visit:
            device.since_visit = 0

        # Phones and relays hop too, but among addresses that others have used.
        moved = _changed(device.subnet, keys[SUBNET, i]) and is_new(addresses[i])
        recast = _changed(device.agent, keys[AGENT, i]) or _changed(device.country, keys[COUNTRY, i])
        device.subnet, device.agent = _tag(keys[SUBNET, i]), _tag(keys[AGENT, i])
        device.country = _tag(keys[COUNTRY, i])

        if gap > MINUTE:
            left = math.exp(-gap / RECENT)
            device.pursuit *= left
            device.volleys *= left
            device.volley_clicks *= left
        if _changed(device.campaign, keys[CAMPAIGN, i]):
            if abs(gap) < _INSTANT and not click.misdated and click.resolution <= 1:
                # Two clicks in the same whole second need not be at the same instant.
                device.volleys += 0.2 if click.timestamp_us % 1_000_000 == 0 else 1.0
                device.volley_clicks += 1
            device.pursuit = max(0.0, device.pursuit - 2)
        elif keys[CAMPAIGN, i] != 0 and _changed(device.publisher, keys[PUBLISHER, i]):
            device.pursuit = min(20.0, device.pursuit + 1)
        device.publisher, device.campaign = _tag(keys[PUBLISHER, i]), _tag(keys[CAMPAIGN, i])

        # A keen person takes breaks and goes to many places, and may click more before it counts.
        if gap > MINUTE:
            device.rests = device.rests * math.exp(-gap / DAY) + (gap >= _REST)
        device.publishers |= 1 << (keys[PUBLISHER, i] >> 8 & 31)
        all_publishers[0] |= device.publishers
        places = count_bits(np.int64(device.publishers))
        telling = count_bits(all_publishers[0]) >= 12 and keys[PUBLISHER, i] != 0
        variety = ramp(places, 2, 7) if telling else 0.5
        click.own = 1 / (1 + ramp(device.rests, 0, 2) * (0.6 + 1.9 * variety))
        click.roaming = ramp(places, 4, 14) if telling else 0.8

        device.minute = counted(device.minute, MINUTE, latest, time, 1)
        device.hour = counted(device.hour, HOUR, latest, time, 1)
        device.day = counted(device.day, DAY, latest, time, 1)
        device.visits = counted(device.visits, RECENT, latest, time, int(click.new_visit))
        device.changes = counted(device.changes, RECENT, latest, time, int(moved or recast))
        device.latest = max(latest, time)

        click.hour_clicks, click.visits = max(1, total(device.hour)), total(device.visits)
        weights[i] = 1 / click.hour_clicks**2
        note_count(notes, BURST, i, total(device.minute))
        note_count(notes, RATE, i, click.hour_clicks)
        note_count(notes, PERSISTENCE, i, total(device.day))
        note_count(notes, VISITS, i, click.visits)
        note(notes, CADENCE, i, device.cadence.evidence, device.cadence.matches, 2.0)
        note(notes, DELAY, i, device.delays.evidence, device.delays.matches, 2.0)
        note(notes, VOLLEY, i, device.volleys, device.volley_clicks, 0.0)
        note(notes, PURSUIT, i, device.pursuit, device.pursuit + 1, 1.0)
        note_count(notes, DISGUISE, i, total(device.changes))
