"""What the service reports to, and Prometheus collects from."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from prometheus_client import core
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from detector.engine.verdicts import THRESHOLD, Status, Verdict, Verdicts
from detector.events.currencies import OneCurrency
from detector.monitoring import catalogue
from detector.monitoring.catalogue import GROUP_LABEL, METRICS, Metric
from detector.monitoring.health import Health, Phase
from detector.monitoring.notices import Notices
from detector.monitoring.publishers import TopPublishers
from detector.settings import Settings
from detector.signals.catalogue import REASONS
from detector.units import MICROS

VERDICT_LABELS = [verdict.name.lower() for verdict in Verdict]
STATUS_COUNTERS = {
    catalogue.LATE_CLICKS: "late_clicks",
    catalogue.MISDATED_CLICKS: "misdated_clicks",
    catalogue.FORGOTTEN_IDS: "forgotten_ids",
    catalogue.RETRAINS: "retrains",
    catalogue.REFUSED_MODELS: "refused_models",
    catalogue.EVICTIONS: "evictions",
}


class Histogram:
    """Observes whole arrays, where prometheus-client's takes one value at a time."""

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = np.array([*bounds, np.inf])
        self._counts = np.zeros(len(self._bounds), np.int64)
        self.sum = 0.0

    def observe(self, values: NDArray[np.floating[Any]]) -> None:
        """NaN is passed over: it sorts last, beyond the infinite bound."""
        ordered = np.sort(values)
        counts = ordered.searchsorted(self._bounds.astype(values.dtype), side="right")
        self._counts += counts
        self.sum += float(ordered[: counts[-1]].sum(dtype=np.float64))

    def buckets(self) -> list[tuple[str, float]]:
        pairs = zip(self._bounds.tolist(), self._counts.tolist(), strict=True)
        return [(floatToGoString(bound), count) for bound, count in pairs]  # type: ignore[no-untyped-call]


class Metrics(Collector):
    """One worker's metrics. Any thread may call any method."""

    def __init__(self, settings: Settings, group: str, clock: Callable[[], float] = time.time) -> None:
        self.health = Health(settings.monitoring.stuck_seconds)
        self._group = group
        self._clock = clock
        self._lock = threading.Lock()
        self._publishers = TopPublishers(settings, clock)
        self._publisher_count = settings.monitoring.top_publishers
        self._histograms = {metric: Histogram(metric.buckets) for metric in METRICS if metric.buckets}
        self._status: Status | None = None
        self._currency = OneCurrency()
        self._notices = Notices(clock)
        self._review: Mapping[Metric, dict[str | None, float]] = {}
        self._lag: dict[str | None, float] = {}
        # Counters start at zero, since Prometheus cannot see the first rise of a series that was absent.
        self._counters: dict[Metric, dict[str | None, float]] = {
            metric: {} if metric.label else {None: 0} for metric in METRICS if metric.kind == "counter"
        }
        for metric in (catalogue.CLICKS, catalogue.COST):
            self._counters[metric] = dict.fromkeys(VERDICT_LABELS, 0)
        self._counters[catalogue.FLAGS] = {reason.code: 0 for reason in REASONS}
        self._counters[catalogue.ARCHIVED] = {"clicks": 0, "conversions": 0}
        self._settable: dict[Metric, dict[str | None, float]] = {
            catalogue.THRESHOLD: {None: THRESHOLD},
            catalogue.ARCHIVE_FAILING: {"clicks": 0},
            catalogue.NOTIFICATIONS: {"sent": 0, "failed": 0},
            catalogue.BUILD: {version("click-fraud-detector"): 1},
        }
        if settings.forest.enabled and not settings.training.frozen:
            self._settable[catalogue.RETRAIN_INTERVAL] = {None: settings.training.retrain_seconds}

    def committed(self, frame: pl.DataFrame, verdicts: Verdicts, record_times_ms: NDArray[np.int64]) -> None:
        """Count a batch once its transaction has committed; never one that was replayed or aborted."""
        costs = self._currency.costs(frame)
        # A counter may not fall, overflow or become NaN, whatever a click claims to cost.
        costs = np.where((costs > 0) & (costs < 1e15), costs, 0.0)
        clicks = np.bincount(verdicts.verdict, minlength=len(Verdict)).tolist()
        billed = np.bincount(verdicts.verdict, costs, minlength=len(Verdict)).tolist()
        flagged = verdicts.flags.rows
        repeated = verdicts.unbillable[flagged]
        fraud = flagged[~repeated]
        publishers = frame.get_column("publisher_id").gather(fraud).to_list() if len(fraud) else []
        reasons = Counter([evidence[0].code for evidence in verdicts.flags.reasons])
        waits = np.maximum(self._clock() - record_times_ms[record_times_ms >= 0] * 1e-3, 0)

        with self._lock:
            for label, count, cost in zip(VERDICT_LABELS, clicks, billed, strict=True):
                self._add(catalogue.CLICKS, count, label)
                self._add(catalogue.COST, cost, label)
            for code, count in reasons.items():
                self._add(catalogue.FLAGS, count, code)
            self._add(catalogue.UNBILLABLE, len(flagged) - len(fraud))
            self._add(catalogue.UNBILLABLE_COST, float(costs[flagged[repeated]].sum()))
            self._publishers.add(zip(publishers, costs[fraud].tolist(), strict=True))
            self._histograms[catalogue.SCORE].observe(verdicts.score)
            self._histograms[catalogue.LATENCY].observe(waits)

    def restored(self, status: Status) -> None:
        """Note the engine's status after a recovery, so that what it replayed adds to no counter."""
        with self._lock:
            self._status = status
            self._add(catalogue.RECOVERIES, 1)

    def progressed(self, status: Status) -> None:
        """Note the engine's status as of the last commit."""
        with self._lock:
            for metric, field in STATUS_COUNTERS.items():
                before = getattr(self._status, field) if self._status else 0
                self._add(metric, max(0, getattr(status, field) - before))
            previous, self._status = self._status, status
        self._notices.compare(previous, status)

    def set_lag(self, by_partition: Mapping[int, int]) -> None:
        """Give every partition that this worker holds; others are forgotten."""
        self._lag = {str(partition): max(0, lag) for partition, lag in by_partition.items()}

    def count(self, metric: Metric, amount: float = 1, label: str | None = None) -> None:
        """Add to one of the catalogue's counters."""
        with self._lock:
            self._add(metric, amount, label)

    def set(self, metric: Metric, label: str | None, value: float) -> None:
        """Set a gauge, or a count that is kept elsewhere."""
        with self._lock:
            self._settable.setdefault(metric, {})[label] = value

    def set_review(self, gauges: Mapping[Metric, dict[str | None, float]]) -> None:
        """Replace all that is shown of the latest review."""
        self._review = gauges

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.count(catalogue.STAGE_TIME, time.perf_counter() - start, stage)

    def collect(self) -> list[core.Metric]:
        with self._lock:
            values = {**self._counters, **self._settable, **self._review, **self._gauges()}
            return [self._family(metric, values.get(metric, {})) for metric in METRICS]

    def _add(self, metric: Metric, amount: float, label: str | None = None) -> None:
        series = self._counters[metric]
        series[label] = series.get(label, 0) + amount

    def _gauges(self) -> dict[Metric, dict[str | None, float]]:
        now = self.health.phase
        top = self._publishers.top(self._publisher_count)
        gauges: dict[Metric, dict[str | None, float]] = {
            catalogue.ACTIVE: {None: now is Phase.ACTIVE and self.health.alive},
            catalogue.PHASE: {phase.value: phase is now for phase in Phase},
            catalogue.PUBLISHER_CLICKS: {publisher: clicks for publisher, clicks, _ in top},
            catalogue.PUBLISHER_COST: {publisher: cost for publisher, _, cost in top},
        }
        # A worker that has lost its partitions must not add stale figures to its successor's.
        if now is Phase.ACTIVE:
            gauges[catalogue.LAG] = self._lag
            if self._status:
                gauges.update({metric: {None: value} for metric, value in _engine_gauges(self._status)})
        return gauges

    def _family(self, metric: Metric, series: Mapping[str | None, float]) -> core.Metric:
        labels = [GROUP_LABEL, metric.label] if metric.label else [GROUP_LABEL]
        if histogram := self._histograms.get(metric):
            buckets = core.HistogramMetricFamily(metric.name, metric.help, labels=labels)
            buckets.add_metric([self._group], histogram.buckets(), histogram.sum)
            return buckets
        kind = core.CounterMetricFamily if metric.kind == "counter" else core.GaugeMetricFamily
        family = kind(metric.name, metric.help, labels=labels)
        for label, value in series.items():
            family.add_metric([self._group] if label is None else [self._group, label], value)
        return family


def _engine_gauges(status: Status) -> Iterator[tuple[Metric, float]]:
    yield catalogue.OPEN_INCIDENTS, status.open_incidents
    yield catalogue.WARM_UP, status.warm_up_left
    yield catalogue.WINDOW_FILL, status.window_fill
    yield catalogue.STATE_ENTRIES, status.state_entries
    yield catalogue.STATE_BYTES, status.state_bytes
    if status.repeat_horizon_seconds is not None:
        yield catalogue.REPEAT_HORIZON, status.repeat_horizon_seconds
    if status.clock_us is not None and status.model_trained_us is not None:
        yield catalogue.MODEL_AGE, max(0, status.clock_us - status.model_trained_us) / MICROS
