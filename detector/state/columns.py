"""A batch of readable clicks as the plain arrays that kernels work on."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from detector.events.spans import Spans, text_spans
from detector.state.hashing import hash_texts
from detector.state.ip import GROUPS

_TEXT_FIELDS = ("ip", "device_id", "click_id", "user_agent", "publisher_id", "campaign_id", "country")
ADDRESS, DEVICE, CLICK_ID, AGENT, PUBLISHER, CAMPAIGN, COUNTRY, SUBNET = range(len(_TEXT_FIELDS) + 1)


class Columns:
    def __init__(self, frame: pl.DataFrame, spans: Spans) -> None:
        self.frame, self._spans = frame, spans
        self.count = count = frame.height
        self.sent_keys = np.empty((SUBNET, count), np.int64)
        """A row per field, for its text as it was sent."""
        hash_texts(*spans, self.sent_keys.ravel())
        self.keys = np.empty((SUBNET + 1, count), np.int64)
        """The same and SUBNET. Once identified, a placeholder's is 0, and an address has only one."""
        self.keys[:SUBNET] = self.sent_keys
        self.ip_groups = np.zeros((count, GROUPS), np.uint16)
        self.timestamps_us = frame.get_column("timestamp").to_numpy(writable=True)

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
