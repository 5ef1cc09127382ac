"""Simulated click traffic, honest and fraudulent, with every click labelled by its kind."""

from detector.simulation.formats import as_batch, json_values
from detector.simulation.labels import ATTACKS, CLOSE_CALLS, FRAUD, HONEST, LOOKALIKES, NEUTRAL, ROLES
from detector.simulation.stream import simulate

__all__ = [
    "ATTACKS",
    "CLOSE_CALLS",
    "FRAUD",
    "HONEST",
    "LOOKALIKES",
    "NEUTRAL",
    "ROLES",
    "as_batch",
    "json_values",
    "simulate",
]
