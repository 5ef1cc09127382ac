"""What all messages have in common: a version, a key, and how times, money and long ids are written."""

from hashlib import sha256

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

SCHEMA = 1
LONGEST_ID = 256

Message = tuple[bytes | None, bytes]
"""A Kafka key and a JSON value."""

encode = msgspec.json.Encoder().encode
encode_into = msgspec.json.Encoder().encode_into
encode_lines = msgspec.json.Encoder().encode_lines


def iso_times(times_us: ArrayLike) -> list[str]:
    """Times as messages show them.

    >>> iso_times([1_798_884_000_120_999])
    ['2027-01-02T10:00:00.120Z']
    """
    times = np.asarray(times_us, np.int64).view("datetime64[us]")
    return np.datetime_as_string(times, unit="ms", timezone="UTC").tolist()  # type: ignore[no-any-return]


def iso_time(time_us: int) -> str:
    return iso_times([time_us])[0]


def times_us(texts: list[str]) -> NDArray[np.int64]:
    """The inverse of `iso_times`."""
    return np.array([text[:-1] for text in texts], "datetime64[us]").view(np.int64)


def clipped(text: str, length: int = LONGEST_ID) -> str:
    """Cut overlong text. It ends in a digest, so that two long ids stay two."""
    if len(text) <= length:
        return text
    return f"{text[: length - 13]}…{sha256(text.encode()).hexdigest()[:12]}"
