"""The address and subnet views: what comes from one place, beyond what its size explains."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.machine import count_bits
from detector.signals.concentration import ORIGIN_TALLY, Concentration
from detector.signals.evidence import Evidence, Feature, Notes, blank_evidence, note
from detector.signals.targets import Target, TargetBatch
from detector.state.arrays import Rows, State, record
from detector.state.columns import ADDRESS, AGENT, CAMPAIGN, PUBLISHER, Columns
from detector.state.counters import STREAK, extend_cadence, extend_streak, fade, ramp
from detector.state.hashing import Keys
from detector.state.table import Slots, Table, is_new, row_of


def _features(origin: str, leniency: float) -> tuple[Feature, ...]:
    """`leniency` allows for the many households of a subnet."""
    return (
        Feature(
            f"{origin}_publisher", origin, ("ip", "publisher_id"),
            f"Many devices from one {origin} click one publisher, and little else",
            f"About {{observed:,.0f}} devices from this {origin} recently clicked on this publisher, "
            "where its share of all traffic would bring {typical:,g}",
            harmless=2.5 * leniency, unit=1.1 * leniency,
        ),
        Feature(
            f"{origin}_campaign", origin, ("ip", "campaign_id"),
            f"Many devices from one {origin} click one campaign, and little else",
            f"About {{observed:,.0f}} devices from this {origin} recently clicked on this campaign, "
            "where its share of all traffic would bring {typical:,g}",
            harmless=2.5 * leniency, unit=1.6 * leniency,
        ),
        Feature(
            f"{origin}_churn", origin, ("ip", "device_id"),
            f"One {origin} sends a stream of new device ids that never return",
            f"This {origin} is far busier than it was, and {{observed:.0f}}% of its recent visits were "
            "from devices never seen before; {typical:.0f}% is typical",
            harmless=4 * leniency**0.5, unit=2.5 * leniency**0.5,
        ),
        Feature(
            f"{origin}_cadence", origin, ("ip",),
            f"Devices at one {origin} take turns as evenly as a timer",
            f"About {{observed:,.0f}} of this {origin}'s latest clicks came at much the same interval; "
            "for people it is about {typical:.0f}",
            harmless=8, unit=3,
        ),
        Feature(
            f"{origin}_delay", origin, ("ip", "impression_time"),
            f"Devices at one {origin} all wait the same time before they click",
            f"About {{observed:,.0f}} of this {origin}'s latest clicks came much the same time after "
            "the impression; for people it is about {typical:.0f}",
            harmless=10 * leniency**0.5, unit=4 * leniency**0.5,
        ),
    )  # fmt: skip


ADDRESS_FEATURES = _features("address", leniency=1.0)
SUBNET_FEATURES = _features("subnet", leniency=2.5)
ON_PUBLISHER, ON_CAMPAIGN, CHURN, CADENCE, DELAY = range(len(ADDRESS_FEATURES))

_RECENT_MINUTES = 60.0
_CHURN_MINUTES = 180.0
_PAST_MINUTES = 1440.0
_FULL_SAY = 20.0  # an origin's say in training stops growing at this many clicks an hour

_HISTORY = record(
    latest="f8",
    minute="i4",
    clicks="f4",
    past="f4",  # what has faded out of `clicks`
    visits="f4",
    returns="f4",
    returns_due="f4",
    busy_minutes="f4",
    cadence=STREAK,
    delays=STREAK,
    suspect="?",
    device="u4",
    agents="u4",  # a bit for each user agent seen
)
_EVERYONE = record(minute="i8", suspect="?", clicks="f8", past="f8", visits="f8", returns="f8")


class OriginView:
    def __init__(self, state: State, field: int, share: float, targets: tuple[Target, Target]) -> None:
        self._field = field
        self.features = ADDRESS_FEATURES if field == ADDRESS else SUBNET_FEATURES
        name = self.features[0].entity
        self._table = Table(state, name, 0.65 * share, _HISTORY.itemsize + 2 * ORIGIN_TALLY.itemsize)
        self._histories = self._table.rows("history", _HISTORY)
        self._everyone = state.zeros(f"{name}.everyone", 1, _EVERYONE)
        self._concentrations = [
            Concentration(
                state,
                f"{name}_{target.name}",
                0.175 * share,
                self._table,
                target,
                1.0 if field == ADDRESS else 2.5,
            )
            for target in targets
        ]

    def locate(self, columns: Columns) -> Slots:
        return self._table.locate(columns.keys[self._field])

    def observe(
        self, columns: Columns, slots: Slots, devices: Slots, targets: dict[int, TargetBatch]
    ) -> Evidence:
        keys = columns.keys[self._field]
        evidence = blank_evidence(self.features, columns.count)
        _observe(
            self._histories,
            self._everyone,
            slots,
            devices,
            columns.keys[AGENT],
            self._field == ADDRESS,
            columns.clicks,
            *evidence,
        )
        for concentration, field, feature in zip(
            self._concentrations, (PUBLISHER, CAMPAIGN), (ON_PUBLISHER, ON_CAMPAIGN), strict=True
        ):
            concentration.observe(columns, keys, slots, targets[field], evidence.notes, feature)
        return evidence


@inlined
def _age(history: Any, minute: int) -> None:
    minutes = minute - history.minute
    if minutes != 0:
        history.minute = minute
        left = fade(minutes, _RECENT_MINUTES)
        lesson = history.clicks * (1 - left) * (0.03 if history.suspect else 1.0)
        history.past = (history.past + lesson) * fade(minutes, _PAST_MINUTES)
        history.clicks *= left
        left = fade(minutes, _CHURN_MINUTES)
        history.visits *= left
        history.returns *= left


@kernel
def _observe(
    histories: Rows,
    totals: Rows,
    slots: Slots,
    devices: Slots,
    agents: Keys,
    is_address: bool,
    clicks: Rows,
    notes: Notes,
    weights: NDArray[np.float32],
) -> None:
    everyone = totals[0]
    for i in range(len(clicks)):
        if slots[i] < 0:
            continue
        click, origin = clicks[i], row_of(histories, slots, i)
        if is_new(slots[i]):
            origin.minute = click.minute
        minutes = max(0, click.minute - origin.minute)
        origin.returns_due *= fade(minutes, _CHURN_MINUTES)
        origin.busy_minutes = origin.busy_minutes + minutes if minutes < 30 else 0
        _age(origin, click.minute)
        _age(everyone, click.minute)
        origin.clicks += 1
        everyone.clicks += 1
        say = min(1.0, _FULL_SAY / origin.clicks)
        weights[i] = say / click.hour_clicks**2

        # One device's own rhythm is the device view's business.
        if origin.device != devices[i] >> 1:
            origin.device = devices[i] >> 1
            if not is_new(slots[i]) and not click.misdated:
                extend_cadence(origin.cadence, click.time - origin.latest, click.resolution)
            if click.timed:
                extend_streak(origin.delays, 2.3 * click.delay_octaves, click.delay_blur)
        else:
            origin.cadence.evidence *= 0.9
            origin.delays.evidence *= 0.9
        origin.latest = click.time
        note(notes, CADENCE, i, origin.cadence.evidence, origin.cadence.matches, 2.0)
        note(notes, DELAY, i, origin.delays.evidence, origin.delays.matches, 2.0)

        return_rate = everyone.returns / (everyone.visits + 10)
        if click.new_visit and not click.anonymous:
            origin.visits += 1
            origin.returns += click.returning
            origin.returns_due += return_rate
            everyone.visits += say
            everyone.returns += say * click.returning

        click.origin_returns = max(0.0, origin.returns - 1) / (origin.visits + 1)

        # Some honest gateways hide every id, but they have always been busy.
        usual = origin.clicks
        if everyone.past > 0.1 * everyone.clicks:
            usual = origin.past / everyone.past * everyone.clicks
        surge = ramp(origin.clicks / (usual + 1), 1.5, 2.0)
        # Nobody at an office or a venue that has just opened has had the time to come back.
        origin.agents |= 1 << (agents[i] >> 8 & 31)
        mixed = ramp(count_bits(np.int64(origin.agents)), 14, 24)
        waited = ramp(origin.busy_minutes, 15 + 35 * mixed, 50 + 60 * mixed)
        grace = min(origin.returns_due, 40 + 200 * mixed) * (1 - waited)
        churn = surge * max(0.0, origin.returns_due - grace - 18 * origin.returns)
        if churn > 0 and not click.returning and not click.anonymous:
            note(notes, CHURN, i, churn, 100 - 100 * origin.returns / origin.visits, 100 - 100 * return_rate)
        # What is under suspicion is slow to become the usual.
        origin.suspect = churn > 2 or (
            everyone.past > 0.3 * everyone.clicks and origin.clicks > 5 * usual + 30
        )
        if is_address:
            click.new_address = is_new(slots[i])
            click.address_clicks, click.address_usual = origin.clicks, usual
