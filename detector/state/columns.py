"""A batch of readable clicks as the plain arrays that kernels work on."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from detector.events.spans import Spans, text_spans
from detector.state.arrays import record
from detector.state.hashing import hash_texts

_TEXT_FIELDS = ("ip", "device_id", "click_id", "user_agent", "publisher_id", "campaign_id", "country")
ADDRESS, DEVICE, CLICK_ID, AGENT, PUBLISHER, CAMPAIGN, COUNTRY, SUBNET = range(8)

# What each step learns about a click and later steps use. Times are in seconds.
CLICK = record(
    # from the clock
    number="i8",
    timestamp_us="i8",
    time="f8",  # its own time, unless that comes from a wrong clock
    clock="f8",
    minute="i8",
    resolution="f4",
    coarse_stream="?",  # many of its times are whole seconds
    misdated="?",  # `time` is only a guess, so its distance from other clicks says nothing
    # from its identity
    anonymous="?",  # address and user agent stand in for a device id
    # from its delay since the impression
    timed="?",
    delay_resolution="f4",
    delay_octaves="f4",
    delay_blur="f4",
    # from the device's past
    new_device="?",
    returning="?",  # the device was first seen some time ago
    new_visit="?",
    gap="f4",  # since its last click
    roaming="f4",  # from 0 on a few publishers to 1 on as many as a crowd would be
    hour_clicks="f4",
    visits="f4",
    # from the address's past
    new_address="?",
    crowded="?",  # several people are likely to share this stand-in
    origin_returns="f4",  # the share of its visits that were by devices seen before
    address_clicks="f4",
    address_usual="f4",
    # from the audiences
    explained="f4",  # how surely it belongs to a botnet on its publisher, and so not to one on its campaign
    own="f4",  # the part of the device's counts that can be held against it
)


class Columns:
    def __init__(self, frame: pl.DataFrame, spans: Spans) -> None:
        self.frame, self._spans = frame, spans
        self.count = count = frame.height
        self.sent_keys = np.empty((SUBNET, count), np.int64)
        """A row per field, for its text as it was sent."""
        hash_texts(*spans, self.sent_keys.ravel())
        self.keys = np.empty((SUBNET + 1, count), np.int64)
        """The same and SUBNET, for what the click is counted under."""
        self.keys[:SUBNET] = self.sent_keys
        self.ip_groups = np.zeros((count, 8), np.uint16)
        self.timestamps_us = frame.get_column("timestamp").to_numpy(writable=True)
        self.impressions_us = frame.get_column("impression_time").to_numpy().astype(np.float64)
        """NaN where there is none."""
        self.clicks = np.zeros(count, CLICK)

    def text_of(self, field: int) -> Spans:
        text, starts, lengths = self._spans
        rows = slice(field * self.count, (field + 1) * self.count)
        return text, starts[rows], lengths[rows]


@contextmanager
def open_columns(frame: pl.DataFrame) -> Iterator[Columns]:
    """The text is lent, not copied, so `text_of` holds only inside the block."""
    texts = frame.get_column(_TEXT_FIELDS[0]).clone()
    for name in _TEXT_FIELDS[1:]:
        texts.append(frame.get_column(name))
    with text_spans(texts) as spans:
        yield Columns(frame, spans)
