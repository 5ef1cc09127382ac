"""Reading logs and exports."""

from detector.files.source import ClickSource, OutOfOrder, open_clicks

__all__ = ["ClickSource", "OutOfOrder", "open_clicks"]
