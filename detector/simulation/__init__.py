"""Simulated click traffic, honest and fraudulent, with every click labelled by its kind."""

from detector.simulation.formats import as_batch, as_conversions, json_values
from detector.simulation.labels import (
    ATTACKS,
    CLOSE_CALLS,
    FRAUD,
    HONEST,
    LOOKALIKES,
    MARKET_ATTACKS,
    MARKET_LOOKALIKES,
    NEUTRAL,
    ROLES,
)
from detector.simulation.stream import simulate, simulate_market

__all__ = [
    "ATTACKS",
    "CLOSE_CALLS",
    "FRAUD",
    "HONEST",
    "LOOKALIKES",
    "MARKET_ATTACKS",
    "MARKET_LOOKALIKES",
    "NEUTRAL",
    "ROLES",
    "as_batch",
    "as_conversions",
    "json_values",
    "simulate",
    "simulate_market",
]
