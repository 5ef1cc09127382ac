"""Why each flagged click was flagged, in words. The only place where Python runs per click."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.features import Features
from detector.engine.learner import ModelSegment
from detector.engine.model import MARGIN_UNITS
from detector.engine.verdicts import Reason
from detector.signals.catalogue import SIGNALS
from detector.signals.declaration import Declaration
from detector.state.arrays import Floats, Mask
from detector.state.columns import AGENT
from detector.state.ip import address_names

ENTITIES = ("device", "address", "subnet", "campaign", "publisher", "click")
"""From the narrowest culprit to the broadest, then the click itself."""

_LEAST_UNITS = 1.0
_MOST_SIGNALS = 3

Entities = tuple[str | None, ...]


class Charge(NamedTuple):
    """One signal or rule, held against some of a batch's flagged clicks."""

    declared: Declaration
    flags: NDArray[np.int64]
    units: Floats | float = MARGIN_UNITS
    """No more than makes a flag alone."""
    median: Floats | None = None
    """The signal's strength in the training window."""


def name_entities(
    features: Features, flagged: pl.DataFrame, rows: NDArray[np.int64], fraud: Mask
) -> list[Entities]:
    """For each flagged row, its `ENTITIES` as reasons write them. The unbillable need no origin."""
    columns = features.columns
    fields = ("ip", "device_id", "campaign_id", "publisher_id", "click_id")
    texts = [flagged.get_column(name).to_list() for name in fields]
    groups = columns.ip_groups[rows].view("V16").ravel().tolist()
    agents = np.where(features.anonymous[rows], columns.sent_keys[AGENT, rows] >> 8 & 0xFFFFFF, -1).tolist()
    named: list[Entities] = []
    for in_full, packed, agent, ip, device, campaign, publisher, click in zip(
        fraud.tolist(), groups, agents, *texts, strict=True
    ):
        address, subnet = _origin_entities(packed, ip) if ip and (in_full or agent >= 0) else (None, None)
        if agent >= 0 and address:
            device = f"~{address.removeprefix('address:')}+{agent:06x}"
        named.append(
            (
                device and "device:" + device,
                address,
                subnet,
                campaign and "campaign:" + campaign,
                publisher and "publisher:" + publisher,
                click and "click:" + click,
            )
        )
    return named


@lru_cache(maxsize=1 << 14)
def _origin_entities(packed_groups: bytes, as_sent: str) -> tuple[str, str | None]:
    address, subnet = address_names(memoryview(packed_groups).cast("H").tolist(), as_sent)
    return "address:" + address, subnet and "subnet:" + subnet


def forest_charges(
    features: Features, segments: list[ModelSegment], rows: NDArray[np.int64], isolated: Mask
) -> list[Charge]:
    """The few signals that carry each of the forest's flags."""
    flags = np.flatnonzero(isolated[rows])
    units, medians = np.empty((2, len(flags), len(SIGNALS)), np.float32)
    clicks = rows[flags]
    for start, stop, model in segments:
        part = slice(*np.searchsorted(clicks, (start, stop)))
        units[part], medians[part] = (
            model.scaling.units(features.matrix[:, clicks[part]].T),
            model.scaling.median,
        )
    units = np.minimum(units, MARGIN_UNITS)
    # Of those that would each make a flag alone, the first in the catalogue name the narrowest culprit.
    strongest = np.argsort(-units, axis=1, kind="stable")[:, :_MOST_SIGNALS]
    telling = np.zeros(units.shape, np.bool_)
    np.put_along_axis(telling, strongest, np.take_along_axis(units, strongest, 1) >= _LEAST_UNITS, 1)
    np.put_along_axis(telling, strongest[:, :1], True, 1)
    return [
        Charge(signal, flags[at], units[at, number], medians[at, number])
        for number, signal in enumerate(SIGNALS)
        if len(at := np.flatnonzero(telling[:, number]))
    ]


def write_reasons(
    features: Features, charges: list[Charge], rows: NDArray[np.int64], entities: list[Entities]
) -> list[list[Reason]]:
    """Each flag's reasons: rules, then signals by their strength, and last what only makes it unbillable."""
    written: list[Reason] = []
    for declared, flags, _, median in charges:
        found, clicks, kind = features.evidence[declared], rows[flags], ENTITIES.index(declared.entity)
        typical = np.maximum(np.rint(median), 1) if found.typical is None else _at(found.typical, clicks)  # type: ignore[arg-type]
        quoted = _rounded(_at(found.observed, clicks)), _rounded(typical), _at(found.detail, clicks).tolist()
        code, text = declared.code, declared.text
        written += [
            Reason(
                code,
                entities[flag][kind] or _narrowest(entities[flag]),
                seen,
                usual,
                _sentence(text, seen, usual, detail),
            )
            for flag, seen, usual, detail in zip(flags.tolist(), *quoted, strict=True)
        ]
    flags = np.concatenate([charge.flags for charge in charges])
    ranks = [
        np.full(len(each.flags), -1 if each.declared.basis.unbillable else each.units) for each in charges
    ]
    order = np.lexsort((-np.concatenate(ranks), flags))
    reasons: list[list[Reason]] = [[] for _ in entities]
    for at, flag in zip(order.tolist(), flags[order].tolist(), strict=True):
        reasons[flag].append(written[at])
    return reasons


def _at(values: NDArray[Any] | float, clicks: NDArray[np.int64]) -> NDArray[Any]:
    return values[clicks] if isinstance(values, np.ndarray) else np.full(len(clicks), values)


def _narrowest(entities: Entities) -> str:
    return next(filter(None, entities))


def _rounded(values: Floats) -> list[float]:
    """To as many places as anyone would quote."""
    scale = np.where(values < 1, 1000.0, np.where(values < 100, 10.0, 1.0))
    rounded: list[float] = (np.rint(values * scale) / scale).tolist()
    return rounded


@lru_cache(maxsize=1 << 15)
def _sentence(text: str, observed: float, typical: float, detail: object) -> str:
    return text.format(observed=observed, typical=typical, detail=detail)
