"""Reading logs and exports."""

from detector.files.conversions import CONVERSION_SCHEMA, ConversionSource, open_conversions
from detector.files.source import ClickSource, OutOfOrder, open_clicks

__all__ = [
    "CONVERSION_SCHEMA",
    "ClickSource",
    "ConversionSource",
    "OutOfOrder",
    "open_clicks",
    "open_conversions",
]
