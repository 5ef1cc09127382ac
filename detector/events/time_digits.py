"""The two spellings that nearly all times have, epoch numbers and ISO 8601, read in one compiled pass.

Polars takes one pattern per column and ten times as long. Here each value chooses its own spelling.
"""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel

# What became of a value. A LOCAL time named no zone, and was read as if it were UTC.
ABSENT, ABSOLUTE, LOCAL, UNREAD = 0, 1, 2, 3

BY_SIZE = -1
"""In place of a unit: whichever of seconds to nanoseconds puts a number between 1973 and 5138."""

_MOST_DIGITS = 18


@kernel
def read_times(
    text: NDArray[np.uint8],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    unit_digits: int,
    micros: NDArray[np.int64],
    outcomes: NDArray[np.uint8],
) -> None:
    """`unit_digits` is 0 where numbers count seconds, 3 for milliseconds, and so on."""
    for row in range(len(lengths)):
        start, end = starts[row], starts[row] + lengths[row]
        if start == end:
            micros[row], outcomes[row] = 0, ABSENT
        elif end - start >= 16 and text[start + 4] == 45:
            micros[row], outcomes[row] = _iso_time(text, start, end)
        else:
            micros[row], outcomes[row] = _epoch_time(text, start, end, unit_digits)


@inlined
def _epoch_time(text: NDArray[np.uint8], at: int, end: int, unit_digits: int) -> tuple[int, int]:
    """Exact for 1560090701087, 1560090701.087 and 1.560090701087E12 alike, as no float is involved."""
    start, value, digits, exponent, fraction = at, 0, 0, 0, False
    while at < end:
        byte = text[at]
        if 48 <= byte <= 57:
            if digits < _MOST_DIGITS:
                value = value * 10 + (byte - 48)
                digits += value > 0
                exponent -= fraction
            else:
                exponent += not fraction
        elif byte == 46 and not fraction and at > start:
            fraction = True
        else:
            break
        at += 1
    plain = at == end and not fraction
    if at < end:
        signed = at + 1 < end and text[at + 1] == 43
        size = end - at - 1 - signed
        power = _two_digits(text, end - 2) if size == 2 else -1
        if size == 1 and 48 <= text[end - 1] <= 57:
            power = text[end - 1] - 48
        if at == start or text[at] | 32 != 101 or power < 0 or (signed and text[at] == 69 and digits <= 6):
            return 0, UNREAD  # the last case is 1.56009E+12, as a spreadsheet rounds it
        exponent += power
    whole = digits + exponent if value else 0
    if unit_digits == BY_SIZE:
        if plain and whole == end - start and _is_compact_date(text, start, end):
            return 0, UNREAD
        unit_digits = 0 if whole <= 11 else 3 if whole <= 14 else 6 if whole <= 17 else 9
    if whole - unit_digits > 11:
        return 0, UNREAD
    for _ in range(exponent + 6 - unit_digits):
        value *= 10
    for _ in range(unit_digits - 6 - exponent):
        value //= 10
    return value, ABSOLUTE


@inlined
def _is_compact_date(text: NDArray[np.uint8], at: int, end: int) -> bool:
    """Whether plain digits are likelier a date such as 20270102100000 than a count from 1970."""
    length = end - at
    if length == 14 or length == 17 or length == 20:  # as counts, these lie after the year 2286
        return True
    if length != 8 and length != 12:  # and these, if they start with 20, before 1977
        return False
    century, month, day = _two_digits(text, at), _two_digits(text, at + 4), _two_digits(text, at + 6)
    return century == 20 and 1 <= month <= 12 and 1 <= day <= 31


@inlined
def _iso_time(text: NDArray[np.uint8], at: int, end: int) -> tuple[int, int]:
    """2027-01-02T10:00[:00[.123]][Z|UTC|+01[[:]00]], also with a space for the T or before the offset."""
    year = _two_digits(text, at) * 100 + _two_digits(text, at + 2)
    month, day = _two_digits(text, at + 5), _two_digits(text, at + 8)
    hour, minute, second, micros = _two_digits(text, at + 11), _two_digits(text, at + 14), 0, 0
    if text[at + 7] != 45 or text[at + 13] != 58 or (text[at + 10] != 32 and text[at + 10] | 32 != 116):
        return 0, UNREAD
    at += 16
    if at + 3 <= end and text[at] == 58:
        second = _two_digits(text, at + 1)
        at += 3
        if at + 1 < end and (text[at] == 46 or text[at] == 44):
            at, worth = at + 1, 100_000
            while at < end and 48 <= text[at] <= 57:
                micros += (text[at] - 48) * worth
                at, worth = at + 1, worth // 10
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    month_days = 28 + leap if month == 2 else 30 + (month + month // 8) % 2
    if year < 1 or not (1 <= month <= 12 and 1 <= day <= month_days):
        return 0, UNREAD
    if not (0 <= hour <= 23 and 0 <= minute <= 59 and 0 <= second <= 60):
        return 0, UNREAD

    outcome = LOCAL if at == end else ABSOLUTE
    at += at < end and text[at] == 32
    left = end - at
    utc = left == 3 and text[at] == 85 and text[at + 1] == 84 and text[at + 2] == 67
    if left and not utc and not (left == 1 and text[at] | 32 == 122):
        if (text[at] != 43 and text[at] != 45) or not (
            left == 3 or left == 5 or (left == 6 and text[at + 3] == 58)
        ):
            return 0, UNREAD
        hours, minutes = _two_digits(text, at + 1), _two_digits(text, end - 2) if left > 3 else 0
        if not (0 <= hours <= 23 and 0 <= minutes <= 59):
            return 0, UNREAD
        minute += (hours * 60 + minutes) * (1 if text[at] == 45 else -1)

    # Counting years from March puts the leap day last.
    year -= month <= 2
    days = (
        year * 365
        + year // 4
        - year // 100
        + year // 400
        + (153 * ((month + 9) % 12) + 2) // 5
        + day
        - 719469
    )
    return (((days * 24 + hour) * 60 + minute) * 60 + second) * 1_000_000 + micros, outcome


@inlined
def _two_digits(text: NDArray[np.uint8], at: int) -> int:
    """Far below zero unless both are digits."""
    tens, units = text[at] - 48, text[at + 1] - 48
    return tens * 10 + units if 0 <= tens <= 9 and 0 <= units <= 9 else -10_000
