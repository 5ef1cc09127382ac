"""Kafka values as clicks."""

import numpy as np
from numpy.typing import NDArray

from detector.clicks.batch import ClickBatch
from detector.clicks.framing import Unframer
from detector.clicks.json_records import JsonRecords
from detector.clicks.reader import ClickReader
from detector.settings.input import InputSettings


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
        spans = (buffer, np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(lengths, np.int64))
        spans, faults = self._unframer.to_json(spans)
        records = self._json.read(*spans)
        frame = self.reader.read(records.table, records.faults | faults, record_times_ms)
        return ClickBatch(frame, records.events)
