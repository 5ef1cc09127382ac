"""The time since a device's last click, and since the click's impression. Both are in seconds.

Coarse times get the benefit of the doubt: a limit is passed only if it would be at any true time they allow.
"""

from typing import Any

import numpy as np

from detector.settings import Settings
from detector.signals.shared import keys
from detector.state.aggregators import Commonest, Previous, Proportion, RecentProportion
from detector.state.arrays import Floats, Mask, Rows
from detector.state.batch import COLUMNS, SETTINGS, TIMES
from detector.state.clock import from_two_clocks
from detector.state.columns import Columns
from detector.state.hashing import Keys
from detector.state.inputs import Derived, Input, Key, derived
from detector.state.watermark import MAX_LAG
from detector.units import DAY, MICROS, MINUTE

_LONGEST_DELAY = 30 * DAY  # the usual attribution window
_MOST_AHEAD = 25 * MINUTE  # just short of the least that a mix-up of time zones gives
_USUAL_DELAY = MINUTE
LATEST_CLICKS = 200
_LEAST_BACKDATED, _BACKDATED_SHARE = (
    5,
    0.05,
)  # of a publisher's latest; about what a clock 3 s ahead backdates
_LEAST_SPAN = 10  # in a busy stream of whole seconds, real impressions coincide for a moment


@derived(TIMES)
def time_us(times: Rows) -> Keys:
    """0 for a click from a wrong clock."""
    known: Keys = np.rint(times["time"] * MICROS).astype(np.int64) * ~times["misdated"]
    return known


@derived(TIMES)
def resolution(times: Rows) -> Floats:
    return np.ascontiguousarray(times["resolution"])


def _seconds_apart(now_us: Keys, before_us: Keys) -> Floats:
    return np.where((now_us != 0) & (before_us != 0), np.abs(now_us - before_us) / MICROS, np.nan).astype(
        np.float32
    )


def gap_in(key: Key, times_us: Input = time_us) -> Input:
    """Since the key's last click; NaN where there is none."""
    return Derived(_seconds_apart, times_us, Previous("time", key, times_us))


@derived(time_us, TIMES)
def _timely_us(times_us: Keys, times: Rows) -> Keys:
    """A click that is delivered very late would look like two long breaks."""
    timely: Keys = times_us * (times["time"] >= times["clock"] - MAX_LAG)
    return timely


device_gap = gap_in(keys.DEVICE, _timely_us)


@derived(COLUMNS)
def _impression_us(columns: Columns) -> Keys:
    """0 where there is none. Polars' own `fill_null` would take longer than a small batch does."""
    known: Keys = np.fmax(columns.frame.get_column("impression_time").to_numpy(), 0).astype(np.int64)
    return known


@derived(COLUMNS, _impression_us)
def _sent_delay(columns: Columns, impressions_us: Keys) -> Any:
    return np.where(impressions_us != 0, (columns.timestamps_us - impressions_us) / MICROS, np.nan)


_unusual = Derived(lambda delays: (delays < 0) | (delays > _USUAL_DELAY), _sent_delay)
_constants = (
    Commonest("impression", key, _LEAST_SPAN, _impression_us, _unusual, keys.device_id)
    for key in (keys.PUBLISHER, keys.STREAM)
)


@derived(_sent_delay, COLUMNS, TIMES, *_constants)
def _stated_delay(delays: Any, columns: Columns, times: Rows, on_publisher: Mask, in_stream: Mask) -> Any:
    """NaN where the impression's time is missing, absurd, or a constant that stands for "unknown"."""
    clicked = columns.timestamps_us / MICROS
    absurd = (delays <= -_MOST_AHEAD) | (delays >= _LONGEST_DELAY)
    absurd |= from_two_clocks(clicked - delays, clicked, times["clock"])
    return np.where(absurd | on_publisher | in_stream, np.nan, delays)


# By more than a time in whole seconds explains.
_backdated = Derived(lambda delays: delays < -1, _stated_delay)
_timed = Derived(np.isfinite, _stated_delay)
_not_after = Derived(lambda delays: delays < 1, _stated_delay)


@derived(
    _stated_delay,
    RecentProportion("backdated", keys.PUBLISHER, LATEST_CLICKS, _backdated, _timed),
    RecentProportion("backdated_of_hasty", keys.PUBLISHER, LATEST_CLICKS, _backdated, _not_after),
)
def delay(delays: Any, of_all: Proportion, of_hasty: Proportion) -> Any:
    """NaN too where the publisher's clock runs ahead, which moves all of its delays back.

    Injected clicks crowd the moment of the impression instead. The review judges the backdated ones.
    """
    ahead = of_all.hits >= np.maximum(_LEAST_BACKDATED, _BACKDATED_SHARE * of_all.trials)
    # People who take their time still click after the impression.
    ahead &= of_all.trials - of_all.hits >= 1
    return np.where(ahead & (2 * of_hasty.hits >= of_hasty.trials), np.nan, delays)


@derived(delay, COLUMNS, TIMES, _impression_us)
def longest_delay(delays: Any, columns: Columns, times: Rows, impressions_us: Keys) -> Any:
    """The most that the delay may truly be, if the click's time is a whole second that was cut short.

    An impression with a fraction speaks against that, unless the stream's click times are known to be coarse,
    or nothing else explains the order of the two.
    """
    doubted = times["coarse_stream"] | (delays < 0) | _is_whole(impressions_us)
    return delays + (doubted & _is_whole(columns.timestamps_us)) * np.maximum(times["resolution"], 1)


def _is_whole(times_us: Keys) -> Mask:
    # numpy divides by a constant several times faster than it takes a remainder.
    whole: Mask = times_us // MICROS * MICROS == times_us
    return whole


@derived(longest_delay, SETTINGS)
def hasty(delays: Any, settings: Settings) -> Any:
    """Sooner after its impression than a person can react, or before it."""
    return delays < settings.rules.min_delay_seconds


@derived(delay, longest_delay)
def _exact_delay_us(delays: Any, longest: Any) -> Keys:
    return np.where((delays == longest) & (delays > 0), delays * MICROS, 0).astype(np.int64)


@derived(_exact_delay_us, Previous("delay", keys.DEVICE, _exact_delay_us))
def delay_change(now_us: Keys, before_us: Keys) -> Floats:
    """In octaves, from the device's last delay. NaN unless both are known exactly."""
    now, before = now_us.astype(np.float32), before_us.astype(np.float32)
    octaves: Floats = np.abs(np.log2(np.where(now * before > 0, now, np.nan) / before))
    return octaves
