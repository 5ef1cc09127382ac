"""Telling people of costly findings and incidents."""

from detector.notifications.notices import IncidentWatch, Notice, finding_notice, is_costly
from detector.notifications.notifier import Notifier

__all__ = ["IncidentWatch", "Notice", "Notifier", "finding_notice", "is_costly"]
