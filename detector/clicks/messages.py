"""Kafka values as clicks."""

import numpy as np
from numpy.typing import NDArray

from detector.clicks.batch import ClickBatch
from detector.clicks.framing import Unframer
from detector.clicks.json_records import JsonRecords, JsonTable
from detector.clicks.mapping import Column, event_columns
from detector.clicks.reader import ClickReader
from detector.clicks.text import Problems
from detector.settings.input import InputSettings

_SAMPLE = 500


class MessageDecoder:
    """Reads JSON, and Avro or JSON in Schema Registry framing, in any mixture. One thread at a time."""

    def __init__(self, settings: InputSettings) -> None:
        self.reader = ClickReader(settings)
        self._unframer = Unframer(settings)
        self._json = JsonRecords(self.reader.mapping, settings.max_record_bytes)

    def decode(
        self,
        buffer: NDArray[np.uint8],
        starts: NDArray[np.int64],
        lengths: NDArray[np.int64],
        record_times_ms: NDArray[np.int64],
    ) -> ClickBatch:
        """One row per value; a length of -1 is a null value. The batch keeps no reference to `buffer`.

        No value raises. If a schema cannot be fetched this raises RegistryUnavailable, after blocking for
        some seconds, and may be called again with the same values.
        """
        records, faults = self._records(buffer, starts, lengths)
        return ClickBatch(self.reader.read(records.table, faults, record_times_ms), records.events)

    def columns(
        self, buffer: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64]
    ) -> tuple[Column, ...]:
        """What the first few values hold."""
        records, faults = self._records(buffer, starts[:_SAMPLE], lengths[:_SAMPLE])
        rows = np.setdiff1d(np.arange(len(starts[:_SAMPLE])), list(faults))
        return event_columns(records.events(rows))

    def diagnosis(
        self, buffer: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64]
    ) -> str | None:
        """If the first few values do not fit the mapping: what is missing, and what to try."""
        columns = self.columns(buffer, starts, lengths)
        return self.reader.mapping.complaint(columns, timed=True) if columns else None

    def _records(
        self, buffer: NDArray[np.uint8], starts: NDArray[np.int64], lengths: NDArray[np.int64]
    ) -> tuple[JsonTable, Problems]:
        spans = (buffer, np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(lengths, np.int64))
        spans, faults = self._unframer.to_json(spans)
        records = self._json.read(*spans)
        return records, records.faults | faults
