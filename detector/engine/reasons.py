"""Why each flagged click was flagged, in words. The only place where Python runs per click."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.learner import Stretch
from detector.engine.model import MAX_UNITS, Floats
from detector.engine.verdicts import THRESHOLD, Reason
from detector.signals.device import COMPANY
from detector.signals.device import FEATURES as DEVICE_FEATURES
from detector.signals.evidence import OBSERVED, STRENGTH, TYPICAL, USUAL, Evidence, Signal
from detector.signals.rules.breach import Breach
from detector.signals.rules.rulebook import UNBILLABLE
from detector.signals.views import VIEWS
from detector.state.columns import AGENT, Columns
from detector.state.ip import address_names

ENTITIES = ("device", "address", "subnet", "campaign", "publisher", "click")
"""From the narrowest culprit to the broadest, then the click itself."""

_LEAST_UNITS = 1.0
_MOST_FINDINGS = 3
_SUPPORTING_SCORE = 0.3

Entities = tuple[str | None, ...]


class Charge(NamedTuple):
    """One signal, held against some of a batch's flagged clicks."""

    signal: Signal
    flags: NDArray[np.int64]
    rank: Floats
    observed: Floats
    typical: Floats


def name_entities(
    columns: Columns, flagged: pl.DataFrame, rows: NDArray[np.int64], fraud: NDArray[np.bool_]
) -> list[Entities]:
    """For each flagged row, its `ENTITIES` as reasons write them. The unbillable need no origin."""
    fields = ("ip", "device_id", "campaign_id", "publisher_id", "click_id")
    texts = [flagged.get_column(name).to_list() for name in fields]
    groups = columns.ip_groups[rows].view("V16").ravel().tolist()
    agents = np.where(
        columns.clicks["anonymous"][rows], columns.sent_keys[AGENT, rows] >> 8 & 0xFFFFFF, -1
    ).tolist()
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


def rule_charges(breaches: list[Breach], rows: NDArray[np.int64]) -> list[Charge]:
    charges = []
    for signal, broken, observed, typical in breaches:
        if len(flags := np.flatnonzero(broken[rows])):
            # Signs of fraud come before what merely makes a click unbillable.
            rank = np.full(len(flags), -1 if signal in UNBILLABLE else np.inf, np.float32)
            seen = (
                observed[rows[flags]] if isinstance(observed, np.ndarray) else np.full(len(flags), observed)
            )
            charges.append(Charge(signal, flags, rank, seen, np.full(len(flags), typical, np.float32)))
    return charges


def forest_charges(
    stretch: Stretch,
    evidence: tuple[Evidence, ...],
    scores: Floats,
    rows: NDArray[np.int64],
    isolated: NDArray[np.bool_],
) -> list[Charge]:
    """The features that carry the finding of each view that made a flag, and strong ones of the others."""
    charges = []
    first, last = np.searchsorted(rows, (stretch.start, stretch.stop))
    flag_scores = scores[:, rows[first:last]]
    suspicious = isolated[rows[first:last]]
    for features, view, (notes, _), view_scores in zip(
        VIEWS, stretch.model.views, evidence, flag_scores, strict=True
    ):
        if not len(flags := np.flatnonzero(suspicious & (view_scores >= _SUPPORTING_SCORE))):
            continue
        decisive = view_scores[flags] >= THRESHOLD
        flags += first
        noted = notes[:, :, rows[flags]]
        units = (noted[STRENGTH] - view.scale.harmless[:, None]) / view.scale.unit[:, None]
        ordered = np.sort(units, axis=0)
        least = np.maximum(ordered[-_MOST_FINDINGS:][0], np.minimum(_LEAST_UNITS, ordered[-1]))
        telling = units >= np.where(decisive, least, np.maximum(ordered[-1], _LEAST_UNITS))
        ranks = np.where(decisive, units + MAX_UNITS, units)
        if features is DEVICE_FEATURES:
            ranks[COMPANY] = 0  # it only points to the audience's own reason
        for number in np.flatnonzero(telling.any(axis=1)):
            at = np.flatnonzero(telling[number])
            typical = noted[TYPICAL, number, at]
            typical[typical == USUAL] = np.round(view.scale.typical[number])
            charges.append(
                Charge(features[number], flags[at], ranks[number, at], noted[OBSERVED, number, at], typical)
            )
    return charges


def write_reasons(charges: list[Charge], entities: list[Entities]) -> list[list[Reason]]:
    """Each flag's reasons, strongest first."""
    flags, ranks, observed, typical = (
        np.concatenate(parts) for parts in list(zip(*charges, strict=True))[1:]
    )
    order = np.lexsort((-ranks, flags))
    # Every rule is named, but of the forests' findings only the strongest.
    place = np.arange(len(order)) - np.searchsorted(flags[order], flags[order])
    order = order[(place < _MOST_FINDINGS) | (ranks[order] < 0) | np.isinf(ranks[order])]
    which = np.repeat(np.arange(len(charges)), [len(charge.flags) for charge in charges])[order].tolist()
    kinds = [(signal.code, ENTITIES.index(signal.entity), signal.text) for signal, *_ in charges]
    reasons: list[list[Reason]] = [[] for _ in entities]
    for charge, flag, seen, usual in zip(
        which, flags[order].tolist(), _rounded(observed[order]), _rounded(typical[order]), strict=True
    ):
        code, kind, text = kinds[charge]
        entity = entities[flag][kind] or _narrowest(entities[flag])
        reasons[flag].append(Reason(code, entity, seen, usual, _sentence(text, seen, usual)))
    return reasons


def _narrowest(entities: Entities) -> str:
    return next(filter(None, entities))


def _rounded(values: Floats) -> list[float]:
    """To as many places as anyone would quote."""
    scale = np.where(values < 1, 1000.0, np.where(values < 100, 10.0, 1.0))
    rounded: list[float] = (np.rint(values * scale) / scale).tolist()
    return rounded


@lru_cache(maxsize=1 << 15)
def _sentence(text: str, observed: float, typical: float) -> str:
    return text.format(observed=observed, typical=typical)
