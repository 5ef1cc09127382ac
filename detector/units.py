"""Time is counted in microseconds, and money in millionths."""

MICROS = 1_000_000
"""Millionths in one: of a second, or of a unit of money."""
MINUTE_US = 60 * MICROS
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
"""In seconds, which the live pass counts in."""
YEAR = 365 * DAY


def duration_text(seconds: float) -> str:
    """
    >>> duration_text(90), duration_text(7190), duration_text(300_000)
    ('90 s', '2 hours', '3.5 days')
    """
    for unit, length in (("years", YEAR), ("days", DAY), ("hours", HOUR), ("minutes", MINUTE)):
        if round(seconds / length, 1) >= 2:
            return f"{seconds / length:,.1f} {unit}".replace(".0 ", " ")
    return f"{seconds:.0f} s"
