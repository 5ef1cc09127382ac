"""Python's own objects as clicks: a list of dicts, or a Polars or pandas frame."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

import msgspec
import numpy as np
import polars as pl

from detector.errors import UsageError
from detector.events.batch import ClickBatch
from detector.events.cells import leaves
from detector.events.json_records import JsonRecords
from detector.events.reader import ClickReader
from detector.events.tables import table_events
from detector.events.text import Problems
from detector.settings.input import InputSettings


class ObjectReader:
    def __init__(self, settings: InputSettings) -> None:
        self.reader = ClickReader(settings)
        self._json = JsonRecords(self.reader.mapping, settings.max_record_bytes)
        self._encode = msgspec.json.Encoder(enc_hook=_plain).encode

    def read(self, clicks: Any) -> ClickBatch:
        """One row per item. A bad item is rejected; a frame without the needed columns raises UsageError."""
        if isinstance(clicks, list):
            return self._read_dicts(clicks)
        if isinstance(clicks, pl.DataFrame | pl.LazyFrame):
            return self._read_table(clicks.collect() if isinstance(clicks, pl.LazyFrame) else clicks)
        if hasattr(clicks, "iloc") and hasattr(clicks, "columns"):
            return self._read_pandas(clicks)
        if isinstance(clicks, Iterable) and not isinstance(clicks, Mapping | str | bytes):
            return self._read_dicts(list(clicks))
        raise UsageError(f"clicks must be a list of dicts or a data frame, not {type(clicks).__name__}")

    def _read_dicts(self, clicks: list[Any]) -> ClickBatch:
        """By way of JSON, so that a dict is read exactly as the same click on a topic would be."""
        faults: Problems = {}
        encoded = []
        for row, click in enumerate(clicks):
            try:
                encoded.append(self._encode(click))
            except (TypeError, ValueError, RecursionError, OverflowError) as error:
                faults[row] = f"not plain data: {str(error)[:80]}"
                encoded.append(b"")
        records = self._json.read_list(encoded)
        return ClickBatch(records.read_by(self.reader, faults), records.events)

    def _read_table(self, table: pl.DataFrame) -> ClickBatch:
        if table.height and (complaint := self.reader.mapping.complaint(tuple(dict(leaves(table))))):
            raise UsageError(complaint)
        if pl.Object in table.dtypes:
            return self._read_dicts(table.to_dicts())
        return ClickBatch(self.reader.read(table, {}), partial(table_events, table))

    def _read_pandas(self, frame: Any) -> ClickBatch:
        """Column by column, since Polars' own conversion needs pyarrow."""
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        if not frame.columns.is_unique:
            raise UsageError(
                f"the frame has two columns named {frame.columns[frame.columns.duplicated()][0]!r}"
            )
        if any(dtype == np.dtype(object) for dtype in frame.dtypes):
            return self._read_dicts(frame.rename(columns=str).to_dict("records"))
        return self._read_table(
            pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])
        )


def _from_pandas(name: str, column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        zoned = column.dt.tz is not None
        times = pl.Series(name, (column.dt.tz_convert(None) if zoned else column).to_numpy("datetime64[us]"))
        return times.dt.replace_time_zone("UTC") if zoned else times
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    return pl.Series(name, column.astype(object).to_numpy(na_value=None).tolist(), strict=False)


def _plain(value: Any) -> Any:
    """What msgspec does not know: numpy's and pandas' scalars, addresses, other kinds of mapping."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.floating):
        return float(str(value))  # a float32 0.1 is 0.1, not 0.10000000149
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)
