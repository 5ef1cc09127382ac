"""Judged clicks and conversions as the review reads them: flat rows, with a number for every id."""

import numpy as np
import polars as pl

from detector.engine.verdicts import Category, Verdicts
from detector.events.costs import micros
from detector.settings import Settings
from detector.signals.catalogue import REASONS
from detector.signals.declaration import Basis
from detector.signals.rules.crawler_names import is_tool
from detector.signals.rules.networks import load_networks
from detector.state import columns as live
from detector.state.hashing import Keys, keys_of
from detector.state.identifier import Identifier
from detector.state.ip import Groups
from detector.units import DAY_US, HOUR_US, MICROS, MINUTE_US

SECOND, MINUTE, HOUR, DAY = MICROS, MINUTE_US, HOUR_US, DAY_US
MISSING = 0
"""The key of an absent value."""
FIELD = "field_"
"""How the columns of the user's own dimensions begin."""
OTHER = -2
"""Stands for the values of a dimension that are too rare to be taken one by one."""

CONVERSIONS = pl.Schema({"click": pl.Int64, "time": pl.Int64})
_KEYS = {
    "click": live.CLICK_ID,
    "device": live.DEVICE,
    "address": live.ADDRESS,
    "subnet": live.SUBNET,
    "agent": live.AGENT,
    "publisher": live.PUBLISHER,
    "campaign": live.CAMPAIGN,
    "country": live.COUNTRY,
}
_TEXTS = {
    "device": "device_id",
    "address": "ip",
    "agent": "user_agent",
    "publisher": "publisher_id",
    "campaign": "campaign_id",
    "country": "country",
}
_ARCHIVED_KEYS = ("click", "address", "subnet", "block")
_BASES = {reason.code: reason.basis for reason in REASONS}
_FLAGGED_FOR = {
    "repeated": Basis.COPY,
    "denied": Basis.LIST,
    "impossible_timing": Basis.TIMING,
    "flagged_crowd": Basis.CROWD,
    "device_flag": Basis.DEVICE,
}
"""Columns that say what a click's first reason rests on."""
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def _positive(keys: Keys) -> Keys:
    """Backends divide negative numbers differently. These are also small enough to add a few up."""
    return keys >> 4 & (1 << 60) - 1


def conversion_rows(frame: pl.DataFrame) -> pl.DataFrame:
    readable = frame.filter(pl.col("rejection").is_null())
    rows = pl.DataFrame([_positive(keys_of(readable["click_id"])), readable["timestamp"]], CONVERSIONS)
    return rows.with_columns(_archived_keys(readable))


def _archived_keys(frame: pl.DataFrame) -> list[pl.Series]:
    """An archive that hides a field keeps what could no longer be worked out from it."""
    return [frame[f"{key}_key"].alias(key) for key in _ARCHIVED_KEYS if f"{key}_key" in frame]


class ClickRows:
    """`row` is a position among the judged clicks. A dimension has a key, and `<name>_text` beside it."""

    def __init__(self, settings: Settings) -> None:
        self._identifier = Identifier(settings.state.placeholder_ids)
        self.fields = {f"{FIELD}{number}": name for number, name in enumerate(settings.review.dimensions)}
        """The user's own dimensions, by their columns."""
        self._networks, self._position = load_networks(settings), 0

    def __call__(self, frame: pl.DataFrame, verdicts: Verdicts) -> pl.DataFrame:
        readable = verdicts.readable
        rows = self._position + readable.cumsum() - 1
        self._position += int(readable.sum())
        with live.open_columns(frame) as columns:
            keys, groups = columns.keys, columns.ip_groups
            self._identifier.identify(columns)
        further = {"placement": frame["placement_id"], **self._networks.describe(groups).to_dict()}
        further |= {name: frame[name] for name in ("asn", "network_list") if name in frame}
        further |= {column: frame[f"kept.{name}"] for column, name in self.fields.items()}
        basis = np.zeros(len(frame), np.uint8)
        # An archived flag may give a code that has since been retired.
        basis[verdicts.flags.rows] = [_BASES.get(why[0].code, 0) for why in verdicts.flags.reasons]
        declared = pl.Series(basis == Basis.CRAWLER)
        delay = (pl.col("timestamp") - pl.col("impression_time")) / SECOND
        scripts = declared.clone().scatter(declared.arg_true(), is_tool(frame["user_agent"].filter(declared)))
        scripts = frame.get_column("scripted", default=scripts)
        category = pl.lit(pl.Series(verdicts.category))
        table = frame.select(
            pl.Series("row", rows),
            *(pl.Series(name, _positive(keys[field])) for name, field in _KEYS.items()),
            *(pl.col(field).alias(f"{name}_text") for name, field in _TEXTS.items()),
            *(pl.Series(name, _positive(keys_of(texts))) for name, texts in further.items()),
            *(texts.alias(f"{name}_text") for name, texts in further.items()),
            pl.Series("block", _blocks(groups)),
            pl.Series("draw", rows * _GOLDEN_RATIO % 1),
            "conversion_time",
            micros(pl.col("cost")).cast(pl.Int64),
            time=pl.col("timestamp").clip(0),
            delay=pl.when(delay.abs() <= DAY / SECOND).then(delay),
            category=category,
            scripts=scripts,
            **{name: pl.Series(basis == each) for name, each in _FLAGGED_FOR.items()},
            # A crawler that gives its name works for nobody here, and would only blur the picture.
            reviewable=(category != Category.UNBILLABLE)
            & (scripts | ~declared)
            & pl.Series(~verdicts.allowed),
        )
        return table.with_columns(_archived_keys(frame)).filter(readable)


def _blocks(groups: Groups) -> Keys:
    """A /16, or for IPv6 a /32: about what one provider is given."""
    first, second, _, _, _, mapped, high, _ = groups.T.astype(np.int64)
    blocks: Keys = np.where((first == 0) & (mapped > 0), 1 << 32 | high, first << 16 | second)
    return blocks
