"""Flags grouped by culprit, so that a flood is one incident.

A flag joins the open incident of its narrowest entity. Failing that it waits, and once enough waiting flags
share an entity, an incident opens with them: for the device if one bot is at work, for the publisher if a
thousand are, and for the whole network if they have nothing else in common.
"""

from collections import Counter, deque
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.engine.verdicts import Incident, Reason
from detector.events.currencies import shared_currency

QUIET_SECONDS = 30 * 60
"""An incident closes after this much event time without a flag."""
UPDATE_SECONDS = 5 * 60
OPENING_FLAGS = 10

_WAVE_FLAGS = 60
_WAVE_SHARE = 0.05
_MOST_WAITING = 2048
_MOST_OPEN = 10_000
_MOST_PUBLISHERS = 10
_SIBLINGS = 3


class Flag(msgspec.Struct, gc=False, array_like=True):
    entities: tuple[str | None, ...]
    """Device, address, subnet, campaign and publisher, as far as they are known."""
    reason: Reason
    """The strongest."""
    time_us: int
    cost: float
    number: int
    clock: float
    currency: str | None = None


class _Case(msgspec.Struct, gc=False):
    incident: Incident
    clock: float
    parents: list[str]
    """The broader entities that its first flags shared."""
    changed: bool = False


class _Ledger(msgspec.Struct):
    cases: dict[str, _Case] = {}
    waiting: list[Flag] = []
    waves: dict[str, tuple[float, int]] = {}
    opened: int = 0
    period: int = 0
    aliases: dict[str, str] = {}


class Incidents:
    def __init__(self) -> None:
        self._load(_Ledger())

    def _load(self, ledger: _Ledger) -> None:
        self._cases, self._waves, self._opened = ledger.cases, ledger.waves, ledger.opened
        self.period = ledger.period
        """The clock, in steps of UPDATE_SECONDS."""
        self.aliases = ledger.aliases
        self._waiting = deque(ledger.waiting)
        self._counts = Counter(entity for flag in ledger.waiting for entity in flag.entities if entity)
        self._children = Counter(parent for case in self._cases.values() for parent in case.parents)
        self._news: list[Incident] = []

    def __len__(self) -> int:
        return len(self._cases)

    def export(self) -> dict[str, NDArray[Any]]:
        ledger = _Ledger(
            self._cases, list(self._waiting), self._waves, self._opened, self.period, self.aliases
        )
        return {"incidents": np.frombuffer(msgspec.msgpack.encode(ledger), np.uint8)}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._load(msgspec.msgpack.decode(arrays["incidents"].tobytes(), type=_Ledger))

    def take_news(self) -> list[Incident]:
        news, self._news = self._news, []
        return news

    def add(self, flag: Flag) -> str | None:
        """Count a flag, and return the culprit of the incident that took it, if any did."""
        cases = self._cases
        for entity in flag.entities:
            if entity in cases:
                _charge(cases[entity], flag)
                return entity

        code = flag.reason.code
        recent, last = self._waves.get(code, (0.0, flag.number))
        recent = recent * 0.999 ** (flag.number - last) + 1  # of about the last thousand clicks
        self._waves[code] = recent, flag.number
        wave = "network:" + code if recent >= 1000 * _WAVE_SHARE else None
        if wave in cases:
            _charge(cases[wave], flag)
            return wave

        if len(self._waiting) == _MOST_WAITING:
            self._forget(self._waiting.popleft())
        self._waiting.append(flag)
        counts, ready = self._counts, None
        for entity in flag.entities:
            if entity:
                counts[entity] += 1
                ready = ready or (entity if counts[entity] >= OPENING_FLAGS else None)
        if len(self._cases) >= _MOST_OPEN:
            return None
        if wave and len(self._waiting) >= _WAVE_FLAGS and (ready or flag.number % 16 == 0):
            alike = [
                other
                for other in self._waiting
                if other.reason.code == code and other.number > flag.number - 1000
            ]
            if len(alike) >= _WAVE_FLAGS:
                return self._open(wave, alike, [])
        return self._open_for(ready, flag, wave is not None) if ready else None

    def _open_for(self, ready: str, flag: Flag, in_wave: bool) -> str | None:
        """Open an incident for the flags that wait on `ready`, against the entity that best explains them."""
        if in_wave and self._counts[ready] < min(_WAVE_FLAGS, len(self._waiting)) // 4:
            return None  # it may only be the biggest of the many that the wave touches
        kind = flag.entities.index(ready)
        flags = [other for other in self._waiting if other.entities[kind] == ready]
        shared = [
            entity
            for at, entity in enumerate(flag.entities)
            if entity and sum(other.entities[at] == entity for other in flags) >= 0.7 * len(flags)
        ]
        # Several culprits under one roof are one incident, of the roof.
        culprit = next(
            (entity for entity in reversed(shared) if self._children[entity] >= _SIBLINGS), shared[0]
        )
        kind = flag.entities.index(culprit)
        flags = [other for other in self._waiting if other.entities[kind] == culprit]
        return self._open(culprit, flags, shared[shared.index(culprit) + 1 :])

    def _open(self, culprit: str, flags: list[Flag], parents: list[str]) -> str:
        start = min(flag.time_us for flag in flags)
        incident = Incident(culprit, "opened", start, start, 0, 0.0, {}, "", {}, self._opened)
        case = self._cases[culprit] = _Case(incident, flags[-1].clock, parents)
        self._opened += 1
        self._children.update(parents)
        for flag in flags:
            _charge(case, flag)
            self._forget(flag)
        taken = {flag.number for flag in flags}
        self._waiting = deque(flag for flag in self._waiting if flag.number not in taken)
        self._announce(case, "opened")
        return culprit

    def _forget(self, flag: Flag) -> None:
        for entity in flag.entities:
            if entity:
                _decrease(self._counts, entity)

    def tick(self, period: int) -> None:
        """The clock has entered another period: close what has gone quiet, and report what has grown."""
        self.period, now = period, period * UPDATE_SECONDS
        while self._waiting and abs(now - self._waiting[0].clock) >= QUIET_SECONDS:
            self._forget(self._waiting.popleft())
        for case in list(self._cases.values()):
            if abs(now - case.clock) >= QUIET_SECONDS:
                self._close(case)
            elif case.changed:
                self._announce(case, "updated")

    def close_all(self) -> None:
        for case in list(self._cases.values()):
            self._close(case)

    def _close(self, case: _Case) -> None:
        del self._cases[case.incident.culprit]
        for parent in case.parents:
            _decrease(self._children, parent)
        self._announce(case, "closed")

    def _announce(self, case: _Case, status: Literal["opened", "updated", "closed"]) -> None:
        incident, case.changed = case.incident, False
        copies = {"reasons": dict(incident.reasons), "publishers": dict(incident.publishers)}
        self._news.append(
            msgspec.structs.replace(incident, status=status, cost=round(incident.cost, 6), **copies)
        )


def _charge(case: _Case, flag: Flag) -> None:
    case.clock, case.changed = flag.clock, True
    count_flag(case.incident, flag)


def count_flag(incident: Incident, flag: Flag) -> None:
    """Add a flag to an incident's counts, cost and text."""
    incident.clicks += 1
    if not (flag.currency and flag.cost):
        incident.cost += flag.cost
    elif currency := shared_currency(incident.currency, flag.currency):
        incident.cost, incident.currency = incident.cost + flag.cost, currency
    if flag.time_us > incident.end_us:
        incident.end_us = flag.time_us
    count = incident.reasons[flag.reason.code] = incident.reasons.get(flag.reason.code, 0) + 1
    if 2 * count > incident.clicks or count >= max(incident.reasons.values()):
        text = flag.reason.text
        incident.text = text if flag.reason.entity == incident.culprit else "For example: " + text
    if entity := flag.entities[-1]:
        publisher, publishers = entity[len("publisher:") :], incident.publishers
        if publisher in publishers or len(publishers) < _MOST_PUBLISHERS:
            publishers[publisher] = publishers.get(publisher, 0) + 1


def _decrease(counts: Counter[str], key: str) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
