"""Every metric, declared once. Run this module to print the table in docs/monitoring.md."""

from dataclasses import dataclass
from typing import Literal

GROUP_LABEL = "consumer_group"
RECENT_MINUTES = 15


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    label: str | None = None
    """Its one label beside `GROUP_LABEL`. Never an address or a device."""
    buckets: tuple[float, ...] = ()


METRICS: list[Metric] = []


def _declared(metric: Metric) -> Metric:
    METRICS.append(metric)
    return metric


def _counter(name: str, help: str, label: str | None = None) -> Metric:
    return _declared(Metric(f"detector_{name}_total", "counter", help, label))


def _gauge(name: str, help: str, label: str | None = None) -> Metric:
    return _declared(Metric(f"detector_{name}", "gauge", help, label))


def _histogram(name: str, help: str, buckets: tuple[float, ...]) -> Metric:
    return _declared(Metric(f"detector_{name}", "histogram", help, buckets=buckets))


# Fraud
CLICKS = _counter("clicks", "Records read: valid, invalid, suspicious, rejected or skipped.", "verdict")
COST = _counter(
    "click_cost", "What the clicks are billed at, in one currency: without rates, the first met.", "verdict"
)
UNBILLABLE = _counter(
    "unbillable_clicks", "Invalid clicks that are only repeats, double clicks or accidental taps."
)
UNBILLABLE_COST = _counter("unbillable_cost", "Cost of those unbillable clicks.")
FLAGS = _counter("flags", "Flagged clicks, by their strongest reason.", "reason")
PUBLISHER_CLICKS = _gauge(
    "publisher_flagged_clicks",
    f"Clicks flagged as fraud in the last {RECENT_MINUTES} minutes, for the most flagged publishers.",
    "publisher",
)
PUBLISHER_COST = _gauge(
    "publisher_flagged_cost", "Cost of those clicks, for the same publishers.", "publisher"
)
OPEN_INCIDENTS = _gauge("open_incidents", "Incidents that are open.")

# Model
SCORE = _histogram(
    "score",
    "Scores of the clicks that a model judged.",
    (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.0),
)
THRESHOLD = _gauge("score_threshold", "The score above which a click is suspicious.")
MODEL_AGE = _gauge("model_age_seconds", "Event time since the model was trained. Absent with no model.")
RETRAIN_INTERVAL = _gauge(
    "retrain_interval_seconds", "Event time between retrains. Absent when not learning."
)
RETRAINS = _counter("retrains", "Models that took over.")
REFUSED_MODELS = _counter("refused_models", "New models that failed their check and were dropped.")
WARM_UP = _gauge("warm_up_remaining_clicks", "Clicks to go until the first model.")
WINDOW_FILL = _gauge("window_fill_ratio", "How full the training window is, from 0 to 1.")
STATE_ENTRIES = _gauge("state_entries", "Entries in the state tables.")
STATE_BYTES = _gauge("state_bytes", "Memory that the state tables take.")
EVICTIONS = _counter("state_evictions", "Entries pushed out of the state tables to make room.")
REPEAT_HORIZON = _gauge(
    "repeat_horizon_seconds",
    "How far back click ids are remembered: `rules.repeat_seconds`, unless memory is short.",
)
FORGOTTEN_IDS = _counter("forgotten_click_ids", "Click ids that memory was too short to keep for that long.")

# Pipeline
LAG = _gauge("lag_records", "Records in the input that are not yet committed.", "partition")
LATENCY = _histogram(
    "latency_seconds",
    "From a record's Kafka timestamp to the commit of its verdict.",
    (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200),
)
STAGE_TIME = _counter("stage_seconds", "Wall time spent in each stage of the loop.", "stage")
LATE_CLICKS = _counter("late_clicks", "Clicks that arrived behind the stream's clock. They are still scored.")
MISDATED_CLICKS = _counter(
    "misdated_clicks", "Clicks dated far from those round them, which did not move the clock."
)
RECOVERIES = _counter("recoveries", "Times that state was restored or rebuilt: starts, takeovers and errors.")
INPUT_GAPS = _counter("input_gaps", "Times that offsets were found lost or reset, or the topic recreated.")
THROTTLED = _counter("throttled_seconds", "Time for which a broker's quota held back the output.")
SNAPSHOTS = _counter("snapshots", "Snapshots written.")
SNAPSHOT_FAILURES = _counter("snapshot_failures", "Snapshots that could not be written.")
LIST_FAILURES = _counter("list_reload_failures", "Edits of the allow and deny lists that were refused.")
NOTIFICATIONS = _counter("notifications", "Notifications of incidents: sent or failed.", "outcome")
ACTIVE = _gauge("active", "1 while this worker is judging clicks; 0 on standby or in any other phase.")
PHASE = _gauge("phase", "1 for the worker's phase: starting, restoring, active, standby or waiting.", "phase")
BUILD = _gauge("build_info", "Always 1; the label holds the version.", "version")

# Archive
ARCHIVED = _counter("archived", "Rows written to the archive: clicks or conversions.", "table")
REJECTED_CONVERSIONS = _counter(
    "rejected_conversions", "Records of the conversions topic that were unreadable."
)
ARCHIVE_FAILING = _gauge(
    "archive_failing",
    "1 while a part of the archive's work fails: clicks, which pauses the worker; conversions; or upkeep.",
    "part",
)

# The latest review of the archive, whatever its period
REVIEW_TIME = _gauge("review_timestamp_seconds", "When the latest review finished; 0 before the first.")
REVIEW_PERIOD = _gauge("review_period_seconds", "From its first click to its last.")
REVIEW_FINDINGS = _gauge("review_findings", "Its findings.", "kind")
REVIEW_CLICKS = _gauge("review_clicks", "Its clicks: gross, invalid, suspicious, unbillable or net.", "kind")
REVIEW_COST = _gauge("review_cost", "Their cost.", "kind")
REVIEW_HOLDS = _gauge("review_held_publishers", "Publishers whose payment it advises holding.")
REVIEW_HELD_COST = _gauge("review_held_cost", "Their net cost.")
REVIEW_GAPS = _gauge("review_gaps", "How many things it says are missing from its period.")


def table() -> str:
    rows = (f"| `{each.name}` | {each.kind} | {each.label or ''} | {each.help} |" for each in METRICS)
    return "\n".join(["| metric | type | label | meaning |", "| --- | --- | --- | --- |", *rows])


if __name__ == "__main__":
    print(table())
