"""The `metrics` message: what one worker has done since its last one."""

import numpy as np
import polars as pl

from detector.engine.verdicts import Status, Verdict, Verdicts
from detector.events.currencies import OneCurrency
from detector.messages.wire import SCHEMA, Message, encode, iso_time
from detector.units import MICROS


class Tally:
    """Counts verdicts between one `metrics` message and the next."""

    def __init__(self) -> None:
        self._since_us: int | None = None
        self._currency = OneCurrency()
        self._clear()

    def _clear(self) -> None:
        self._by_verdict = np.zeros(len(Verdict), np.int64)
        self._unbillable = 0
        self._cost_flagged = 0.0
        self._cost_unbillable = 0.0

    def add(self, frame: pl.DataFrame, verdicts: Verdicts) -> None:
        self._by_verdict += np.bincount(verdicts.verdict, minlength=len(Verdict))
        rows = verdicts.flags.rows
        if len(rows):
            costs = self._currency.costs(frame)[rows]
            unbillable = verdicts.unbillable[rows]
            self._unbillable += int(unbillable.sum())
            self._cost_flagged += float(np.nansum(costs[~unbillable]))
            self._cost_unbillable += float(np.nansum(costs[unbillable]))

    def message(self, *, status: Status, lag: int | None, now_us: int, worker: str) -> Message:
        """Report the interval that ends at `now_us`, and begin the next. `lag` is in records."""
        counts = {verdict.name.lower(): int(self._by_verdict[verdict]) for verdict in Verdict}
        counts["invalid"] -= self._unbillable
        counts["unbillable"] = self._unbillable
        flagged = counts["invalid"] + counts["suspicious"]
        clicks = counts["valid"] + flagged + self._unbillable
        model_age = None
        if status.clock_us is not None and status.model_trained_us is not None:
            model_age = (status.clock_us - status.model_trained_us) / MICROS
        value = {
            "type": "metrics",
            "schema": SCHEMA,
            "worker": worker,
            "since": None if self._since_us is None else iso_time(self._since_us),
            "timestamp": iso_time(now_us),
            "event_time": None if status.clock_us is None else iso_time(status.clock_us),
            "clicks": clicks,
            "counts": counts,
            "flag_rate": round(flagged / clicks, 6) if clicks else 0.0,
            "cost_flagged": round(self._cost_flagged, 6),
            "cost_unbillable": round(self._cost_unbillable, 6),
            "currency": self._currency.currency,
            "lag": lag,
            "model": status.model,
            "model_age_seconds": model_age,
            "warm_up_left": status.warm_up_left,
            "open_incidents": status.open_incidents,
        }
        self._since_us = now_us
        self._clear()
        return worker.encode(), encode(value)
