"""Simpler methods, to show what the detector adds. Clicks come in time order, with ids hashed."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.evaluation.grades import Mask
from detector.forest import IsolationForest
from detector.units import HOUR_US, MICROS, MINUTE_US

ADDRESS_CAP, DEVICE_CAP = 10, 5
IDS = ("ip", "device_id", "publisher_id", "campaign_id")

_RETRAIN_US = 15 * MINUTE_US
_TRAINING_ROWS = 20_000
_MOST_ADDRESSES = 100


def recent_counts(ids: pl.Series, times_us: NDArray[np.int64], window_us: int) -> NDArray[np.int32]:
    """For each click, how many with its id fall in the window that it ends; 0 where it has no id."""
    clicks = np.arange(len(ids))
    first_in_window = np.searchsorted(times_us, times_us - window_us, side="right")
    # Sorting by this puts each id's clicks together and in time order, so that a search counts them.
    base = ids.rank("dense").fill_null(0).to_numpy().astype(np.int64) * len(ids)
    order = np.argsort(base + clicks)
    counts = np.empty(len(ids), np.int32)
    counts[order] = clicks + 1 - np.searchsorted((base + clicks)[order], (base + first_in_window)[order])
    counts[ids.is_null().to_numpy()] = 0
    return counts


def without_placeholders(clicks: pl.DataFrame, honest: Mask) -> pl.DataFrame:
    """Whoever caps devices would soon exempt the ids that crowds share, so the baselines are spared them."""
    addresses = (
        clicks.select("device_id", "ip").filter(honest).group_by("device_id").agg(pl.col("ip").n_unique())
    )
    shared = addresses.filter(pl.col("ip") > _MOST_ADDRESSES)["device_id"].implode()
    return clicks.with_columns(pl.when(~pl.col("device_id").is_in(shared)).then("device_id"))


def simple_methods(clicks: pl.DataFrame) -> dict[str, Mask]:
    """The flags of the caps and of the textbook forest, for those that the clicks have the fields for."""
    times = clicks["timestamp"].to_numpy()
    known = [name for name in IDS if clicks[name].null_count() < clicks.height]
    counts = {
        (name, window): recent_counts(clicks[name], times, window)
        for name in known
        for window in (MINUTE_US, HOUR_US)
    }
    caps = {"address_cap": ("ip", ADDRESS_CAP), "device_cap": ("device_id", DEVICE_CAP)}
    flags = {method: counts[name, HOUR_US] > cap for method, (name, cap) in caps.items() if name in known}
    delay = (
        ((clicks["timestamp"] - clicks["impression_time"]) / MICROS).fill_null(strategy="mean").fill_null(0)
    )
    features = np.stack([*counts.values(), delay.to_numpy()], axis=1, dtype=np.float32)
    scores, top_percent = _textbook_scores(features, times)
    return flags | {"textbook_top_1": scores > top_percent, "textbook_half": scores > 0.5}


def _textbook_scores(
    features: NDArray[np.float32], times: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each click's score by a forest of the last hour, and where that hour's strangest 1% began."""
    scores, lines = np.empty(len(times)), np.empty(len(times))
    start = 0
    while start < len(times):
        # Sparse clicks share a model for longer, so that the number of fits stays in proportion.
        end = max(int(np.searchsorted(times, times[start] + _RETRAIN_US)), min(start + 1000, len(times)))
        since = min(int(np.searchsorted(times, times[start] - HOUR_US)), max(start - 1000, 0))
        training = features[since:start] if start else features[:end]
        training = training[:: 1 + len(training) // _TRAINING_ROWS]
        forest = IsolationForest(random_state=0).fit(training)
        scores[start:end] = forest.anomaly_score(features[start:end])
        lines[start:end] = np.quantile(forest.anomaly_score(training), 0.99)
        start = end
    return scores, lines


def plain_sum(sums: NDArray[np.float32], invalid: Mask, suspicious: Mask, honest: Mask) -> Mask:
    """The rules, and a line on the summed features that wrongs no more honest clicks than the forest does."""
    spared = np.sort(sums[honest & ~invalid])[::-1]
    wronged = int((honest & suspicious).sum())
    return invalid | (sums > (spared[wronged] if wronged < len(spared) else 0))
