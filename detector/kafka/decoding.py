"""A topic's records as clicks, for the service and `detector check` alike."""

from collections.abc import Callable, Collection

from detector.events.batch import ClickBatch
from detector.events.kinds import CLICK, EventKind
from detector.events.messages import MessageDecoder
from detector.kafka.headers import last_header
from detector.kafka.records import Records
from detector.settings.input import InputSettings

SCHEMA_ID_HEADER = "__value_schema_id"

_SAMPLE = 500


class RecordDecoder:
    def __init__(
        self,
        settings: InputSettings,
        topic: str,
        before_request: Callable[[], None] = lambda: None,
        *,
        kind: EventKind = CLICK,
        keep: Collection[str] = (),
    ) -> None:
        self.values = MessageDecoder(settings, topic, before_request, kind=kind, keep=keep)
        self.reader = self.values.reader

    def decode(self, records: Records) -> ClickBatch:
        """As `MessageDecoder.decode`."""
        id_headers = last_header(records, SCHEMA_ID_HEADER)
        return self.values.decode(
            records.buffer, records.starts, records.lengths, records.times_ms, id_headers
        )

    def notes(self, records: Records) -> list[str]:
        """What the settings lack for the first few records, and what to try."""
        records = records.take(slice(_SAMPLE))
        sample = (records.buffer, records.starts, records.lengths, last_header(records, SCHEMA_ID_HEADER))
        notes = [
            self.values.diagnosis(*sample),
            self.reader.mapping.advice(self.values.columns(*sample)),
            self.values.mixed_events_advice(),
        ]
        return [note for note in notes if note]


def schema_id_headers(records: Records) -> list[bytes | None]:
    """Each record's schema id header, without which its value cannot be read."""
    starts, lengths = last_header(records, SCHEMA_ID_HEADER)
    return [
        records.buffer[start : start + length].tobytes() if length >= 0 else None
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)
    ]
