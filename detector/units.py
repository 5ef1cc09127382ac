"""Time is counted in microseconds, and money in millionths."""

MICROS = 1_000_000
"""Millionths in one: of a second, or of a unit of money."""
MINUTE_US = 60 * MICROS
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US
