"""Files of conversions: the installs, leads and purchases that are credited to clicks."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import polars as pl

from detector.errors import UsageError
from detector.events.kinds import CONVERSION
from detector.files.events import EventFiles
from detector.settings.input import InputSettings, ReadingSetting

CONVERSION_SCHEMA = pl.Schema(
    [*CONVERSION.fields.items(), ("rejection", pl.String()), ("file", pl.String()), ("line", pl.Int64())]
)

# The reader's advice names the clicks' options. These are the conversions' own.
_OWN_OPTIONS = {
    "--map ": "--set input.conversion_map.",
    r"input\.filter": "input.conversion_filter",
    rf"input\.(?=(?:{'|'.join(get_args(ReadingSetting))})\b)": "input.conversion_settings.",
}


class ConversionSource:
    """Iterate it, as often as needed, for one or more frames of `CONVERSION_SCHEMA`, in the order written.

    A row without a `rejection` has a `click_id` and a `timestamp`. Those that the filter passes over are left
    out; duplicates are not. Iterating raises UsageError where the input is unreadable or ambiguous.
    """

    def __init__(self, paths: Iterable[Path | str], settings: InputSettings) -> None:
        with _own_options_in_errors():
            self._files = EventFiles(paths, settings.for_conversions(), CONVERSION)
        self.passed_over = 0
        """How many records the filter has left out in this pass."""

    @property
    def contents(self) -> dict[str, Path]:
        return self._files.contents

    @property
    def names(self) -> list[str]:
        return self._files.names

    @property
    def mapping(self) -> dict[str, str]:
        """Where each field has been read from so far."""
        return self._files.mapping

    @property
    def notes(self) -> list[str]:
        """Sentences for the summary. They quote the input, so show them as plain text."""
        return [with_own_options(note) for note in self._files.notes]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        self.passed_over = 0
        with _own_options_in_errors():
            for batch in self._files.as_written():
                frame = batch.frame.filter(~pl.col("skipped")).select(CONVERSION_SCHEMA.names())
                self.passed_over += batch.frame.height - frame.height
                causes = frame["rejection"].drop_nulls().unique()
                if len(advising := causes.filter(causes.str.contains(r"--map |input\."))):
                    reworded = {cause: with_own_options(cause) for cause in advising}
                    frame = frame.with_columns(pl.col("rejection").replace(reworded))
                yield frame
            if not self._files.rows_read:
                yield CONVERSION_SCHEMA.to_frame()


def open_conversions(paths: Iterable[Path | str], settings: InputSettings) -> ConversionSource:
    """`-` is standard input. Raises UsageError for a file that cannot be opened or lacks a needed column."""
    return ConversionSource(paths, settings)


def with_own_options(text: str) -> str:
    for option, own in _OWN_OPTIONS.items():
        text = re.sub(rf"(?<= ){option}", own, text)
    return text


@contextmanager
def _own_options_in_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(with_own_options(str(error))) from None
