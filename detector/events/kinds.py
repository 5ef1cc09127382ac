"""The two kinds of event that are read: clicks, and the conversions credited to them."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from detector.events import names
from detector.events.batch import ALL_FIELDS, REVIEW_FIELDS


@dataclass(frozen=True, slots=True)
class EventKind:
    noun: str
    fields: pl.Schema
    """Int64 for a time, Float64 for the `amount` of money, String for the rest."""
    usual_names: Mapping[str, tuple[str, ...]]
    doubtful_names: Mapping[str, str]
    identity: tuple[str, ...]
    """An event needs one of these, and a timestamp."""
    amount: str
    dispensable: tuple[str, ...]
    """Fields that are left out, and the event kept, where two columns disagree."""
    own_time_names: tuple[str, ...] = ()
    """Where a record has one of these names, a blank under it is not filled from the other times."""


CLICK = EventKind(
    noun="click",
    fields=ALL_FIELDS,
    usual_names=names.USUAL_NAMES | {"currency": names.CURRENCY_NAMES},
    doubtful_names=names.DOUBTFUL_NAMES,
    identity=("ip", "device_id"),
    amount="cost",
    dispensable=(*REVIEW_FIELDS, "currency"),
)
CONVERSION = EventKind(
    noun="conversion",
    fields=pl.Schema({"click_id": pl.String(), "timestamp": pl.Int64(), "value": pl.Float64()}),
    usual_names=names.CONVERSION_NAMES,
    doubtful_names=names.DOUBTFUL_CONVERSION_NAMES,
    identity=("click_id",),
    amount="value",
    dispensable=("value", "currency"),
    own_time_names=tuple(map(names.normalised, " ".join(names.CONVERSION_TIME_NAMES).split())),
)
