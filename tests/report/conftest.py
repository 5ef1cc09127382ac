import io

import pytest

from detector.engine.verdicts import Incident
from detector.messages.flags import FlagWriter
from detector.messages.incidents import IncidentWriter
from detector.report.data import ReportData
from detector.report.page import Origin, write_report
from detector.settings import load_settings
from tests.judged import START_US, judged


@pytest.fixture
def gather():
    """ReportData from `judged` clicks, with an incident for each culprit."""

    def gather(clicks, publisher=None, settings=None):
        settings = load_settings(None, settings)
        batch, verdicts = judged(clicks)
        data = ReportData(settings, publisher=publisher)
        data.add_clicks(batch.frame, verdicts)
        data.add_flags(FlagWriter(settings).describe(batch.frame, verdicts))
        incidents = {}
        for row, culprit in zip(verdicts.flags.rows, verdicts.flags.culprits, strict=True):
            if culprit:
                blank = Incident(culprit, "closed", START_US, START_US, 0, 0.0, {}, "", {}, len(incidents))
                incident, click = incidents.setdefault(culprit, blank), clicks[row]
                incident.clicks += 1
                incident.end_us = max(incident.end_us, click.get("timestamp", 0))
                incident.reasons[click.get("code", "device_rate")] = incident.clicks
                incident.publishers[click.get("publisher_id")] = incident.clicks
        data.casebook.add_cases(map(IncidentWriter(settings).describe, incidents.values()))
        return data

    return gather


@pytest.fixture
def render():
    def render(data, name="clicks.csv"):
        page = io.BytesIO()
        write_report(data, Origin(name, {"ip": name}, [name]), page, None)
        return page.getvalue().decode()

    return render
