"""Kafka values as clicks or conversions."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.events.avro import RECORD_NAME
from detector.events.batch import ClickBatch
from detector.events.cells import leaves
from detector.events.framing import Places, Unframer
from detector.events.json_records import JsonRecords, JsonTable
from detector.events.kept import kept_columns
from detector.events.kinds import CLICK, EventKind
from detector.events.mapping import IS_CLICK, Column, event_columns
from detector.events.names import normalised
from detector.events.reader import EventReader
from detector.events.registry import Registry
from detector.events.schemas import Schemas
from detector.events.text import Problems
from detector.settings.input import InputSettings

_MOST_TYPES_SHOWN = 10


class MessageDecoder:
    """Reads JSON, and Avro or JSON from Confluent's serializers, in any mixture. One thread at a time.

    `topic` leads to the context of its schemas. `before_request` is called before each to the registry.
    Frames have a column `kept.<name>` for each name in `keep`.
    """

    def __init__(
        self,
        settings: InputSettings,
        topic: str | None = None,
        before_request: Callable[[], None] = lambda: None,
        *,
        kind: EventKind = CLICK,
        keep: Collection[str] = (),
    ) -> None:
        self.reader, self._keep = EventReader(settings, kind), dict.fromkeys(keep)
        self._schemas = None
        if settings.registry_url:
            registry = Registry(settings.registry_url.get_secret_value(), settings, topic, before_request)
            names = map(normalised, self.reader.mapping.names)
            self._schemas = Schemas(registry, with_record_name=normalised(RECORD_NAME) in names)
        self._unframer = Unframer(self._schemas, settings.max_record_bytes)
        self._json = JsonRecords(self.reader.mapping, settings.max_record_bytes, keep)

    @property
    def registry_misses(self) -> int:
        """How often the registry was asked about ids that it does not have."""
        return self._schemas.misses if self._schemas else 0

    def decode(
        self,
        buffer: NDArray[np.uint8],
        starts: NDArray[np.int64],
        lengths: NDArray[np.int64],
        record_times_ms: NDArray[np.int64],
        id_headers: Places | None = None,
    ) -> ClickBatch:
        """One row per value; a length of -1 is a null value. The batch keeps no reference to `buffer`.

        No value raises. If a schema cannot be fetched this raises RegistryUnavailable, after blocking for
        some seconds, and is to be called again with the same values.
        """
        records, faults = self._records(buffer, starts, lengths, id_headers)
        frame = records.read_by(self.reader, faults, record_times_ms)
        if self._keep:
            kept = (kept_columns(dict(leaves(table)), self._keep, len(table)) for table in records.tables)
            frame = frame.hstack(pl.concat(map(pl.DataFrame, kept)))
        return ClickBatch(frame, records.events)

    def columns(
        self,
        buffer: NDArray[np.uint8],
        starts: NDArray[np.int64],
        lengths: NDArray[np.int64],
        id_headers: Places | None = None,
    ) -> tuple[Column, ...]:
        """What the values hold. It is slow: give it a sample."""
        records, faults = self._records(buffer, starts, lengths, id_headers)
        return event_columns(records.events(np.setdiff1d(np.arange(len(starts)), list(faults))))

    def diagnosis(
        self,
        buffer: NDArray[np.uint8],
        starts: NDArray[np.int64],
        lengths: NDArray[np.int64],
        id_headers: Places | None = None,
    ) -> str | None:
        """If a sample of values does not fit the mapping: what is missing, and what to try."""
        columns = self.columns(buffer, starts, lengths, id_headers)
        return self.reader.mapping.complaint(columns, timed=True) if columns else None

    def mixed_events_advice(self) -> str | None:
        """If a schema so far has several event types and no filter picks the clicks: how to set one."""
        unions = self._schemas.unions() if self._schemas else []
        if not unions or IS_CLICK in self.reader.mapping.locate(()).conditions:
            return None
        names = list(dict.fromkeys(name for union in unions for name in union))
        likeliest = next((name for name in names if "click" in name.rpartition(".")[2].lower()), "TYPE")
        return (
            f"The topic's schema has several event types, and all are read as clicks: "
            f"{', '.join(names[:_MOST_TYPES_SHOWN])}{', ...' * (len(names) > _MOST_TYPES_SHOWN)}. "
            f"To choose, add: --set input.filter.{RECORD_NAME}={likeliest}"
        )

    def _records(
        self,
        buffer: NDArray[np.uint8],
        starts: NDArray[np.int64],
        lengths: NDArray[np.int64],
        id_headers: Places | None,
    ) -> tuple[JsonTable, Problems]:
        spans = (buffer, np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(lengths, np.int64))
        spans, faults = self._unframer.to_json(spans, id_headers)
        records = self._json.read(*spans)
        return records, records.faults | faults
