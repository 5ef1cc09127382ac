"""The demo's name for `ReportData`."""

from detector.report.data import ReportData as Findings

__all__ = ["Findings"]
