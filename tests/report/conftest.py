import io
from collections import Counter

import numpy as np
import polars as pl
import pytest

from detector.engine.verdicts import Incident
from detector.messages.flags import FlagWriter
from detector.messages.incidents import IncidentWriter
from detector.report.page import write_report
from detector.results.data import ReportData
from detector.results.origin import Origin
from detector.review.conversions import Joined
from detector.review.exhibits import Evidence, Shared
from detector.review.findings import Finding, Part
from detector.review.outcome import LIFTED, PUBLISHERS, Outcome
from detector.scan.recorder import Recorder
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
        data.incidents.upsert(map(IncidentWriter(settings).describe, incidents.values()))
        return data

    return gather


@pytest.fixture
def review():
    """The same after a review, which charges each click to its `finding`, a subject, and lifts the rest.

    A publisher that is the subject is blamed, and in a ring with the others that are.
    """

    def review(clicks, publisher=None, settings=None, shared=(), odd=()):
        settings = load_settings(None, settings)
        subjects = list(dict.fromkeys(click["finding"] for click in clicks if "finding" in click))
        findings = [_finding(clicks, subjects, subject, shared) for subject in subjects]
        decided = {row: LIFTED for row, click in enumerate(clicks) if click.get("verdict") == "suspicious"}
        decided |= {row: subjects.index(c["finding"]) for row, c in enumerate(clicks) if "finding" in c}
        blamed = {name: part for each in findings for name, part in each.publishers.items() if part.blamed}
        ranks = [
            (name, rank, 0.5, 0.0, name in odd, part.clicks, part.cost)
            for rank, name in enumerate(dict.fromkeys(click["publisher_id"] for click in clicks), 1)
            for part in [blamed.get(name, Part(0, 0, False))]
        ]
        positions, decisions = np.array(sorted(decided.items()), np.int64).reshape(-1, 2).T
        publishers = pl.DataFrame(ranks, PUBLISHERS, orient="row")
        outcome = Outcome(findings, publishers, Joined(0, 0, 0, 0), positions, decisions)
        data, (batch, live) = ReportData(settings, publisher=publisher, outcome=outcome), judged(clicks)
        recorder = Recorder(settings, [data])
        recorder.add_reviewed(batch, *outcome.amend(0, live))
        recorder.add_findings()
        return data

    return review


def _finding(clicks, subjects, subject, shared):
    own = [click for click in clicks if click.get("finding") == subject]
    counts, costs = Counter(click["publisher_id"] for click in own), Counter()
    for click in own:
        costs[click["publisher_id"]] += round(click.get("cost", 0) * 10**6)
    blamed = subject.startswith("publisher:")
    ring = [each.removeprefix("publisher:") for each in subjects if each.startswith("publisher:")]
    return Finding(
        finding_id=f"f{subjects.index(subject)}",
        kind="publisher" if blamed else "address",
        subject=subject,
        start_us=START_US,
        end_us=START_US,
        publishers={name: Part(count, costs[name], blamed) for name, count in counts.items()},
        partners=[name for name in ring[:20] if blamed and name not in counts],
        shared=[Shared(field, own[0][field], len(own)) for field in shared],
        evidence=[Evidence("no_conversions", 0, 44.3, "None of these clicks converted; 44 would be usual")],
    )


@pytest.fixture
def render():
    def render(data, name="clicks.csv"):
        page = io.BytesIO()
        write_report(data, Origin(name, {"ip": name}, [name]), page, None)
        return page.getvalue().decode()

    return render
