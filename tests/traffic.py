"""Small hand-made streams for the engine: an ordinary crowd, and whatever a test mixes into it."""

import numpy as np
import polars as pl

from detector.api import new_engine
from detector.engine.scores import CATEGORY_NAMES
from detector.events.batch import SCHEMA
from detector.settings import load_settings

START = 1_798_884_000  # 2027-01-02T10:00:00Z


def engine(**settings):
    """`forest__trees=5` sets forest.trees."""
    dotted = {key.replace("__", "."): value for key, value in settings.items()}
    return new_engine(load_settings(None, {"state.memory_mb": 32, **dotted}))


def clicks(seconds, label="honest", *, delay=None, **fields):
    """Clicks at these seconds from START. A field is one value for all, or one for each."""
    micros = START * 10**6 + np.round(np.asarray(seconds, float) * 1e6).astype(np.int64)
    given = {"timestamp": micros, "label": label, "skipped": False, **fields}
    if delay is not None:
        given["impression_time"] = micros - np.round(np.asarray(delay) * 1e6).astype(np.int64)
    columns = {
        name: pl.lit(value) if np.ndim(value) == 0 else pl.Series(list(value))
        for name, value in (dict.fromkeys(SCHEMA) | given).items()
    }
    return pl.select(**columns).cast(dict(SCHEMA))


def addresses(numbers):
    return [
        f"{11 + n % 200}.{n // 200 % 256}.{n * 7 % 256}.{1 + n // 51_200}"
        for n in np.asarray(numbers).tolist()
    ]


def names(prefix, numbers):
    return [f"{prefix}{number}" for number in np.asarray(numbers).tolist()]


def crowd(count=20_000, seconds=7200.0, *, begin=0.0, clicks_each=1.2, seed=0):
    """People who each click now and then, on popular publishers more than on others."""
    rng = np.random.default_rng([seed, int(begin)])
    person = rng.integers(int(count / clicks_each), size=count) + 500_000 * seed
    return clicks(
        np.sort(rng.uniform(begin, begin + seconds, count)).round(3),
        delay=0.5 + rng.lognormal(2, 0.9, count),
        ip=addresses(person),
        device_id=names("d", person),
        user_agent=names("Mozilla/5.0 v", person % 17),
        publisher_id=names("p", (60 * rng.random(count) ** 2).astype(int)),
        campaign_id=names("c", (40 * rng.random(count) ** 2).astype(int)),
        cost=0.1,
    )


def bots(count, clicks_each, begin, end, *, seed=1, **fields):
    """Devices that click at random on one publisher."""
    rng, total = np.random.default_rng(seed), count * clicks_each
    bot = rng.integers(count, size=total)
    usual = {
        "delay": 0.5 + rng.lognormal(2, 0.9, total),
        "ip": addresses(bot + 9_000_000),
        "device_id": names("bot", bot),
        "user_agent": "Mozilla/5.0 v1",
        "publisher_id": "p40",
        "campaign_id": names("c", rng.integers(40, size=total)),
        "cost": 0.1,
    }
    return clicks(np.sort(rng.uniform(begin, end, total)).round(3), "bot", **(usual | fields))


def mixed(*frames):
    return pl.concat(frames).sort("timestamp", maintain_order=True)


def judged(frame, judge=None):
    """The frame with `verdict`, `category`, `score`, `fraud` (`givt` or `sivt`) and `codes`."""
    verdicts = (judge or engine()).process(frame)
    codes = [[] for _ in range(frame.height)]
    for row, reasons in zip(verdicts.flags.rows, verdicts.flags.reasons, strict=True):
        codes[row] = [reason.code for reason in reasons]
    return frame.with_columns(
        verdict=verdicts.verdict,
        category=CATEGORY_NAMES[verdicts.category.astype(np.uint32)].fill_null("valid"),
        score=verdicts.score,
        fraud=(verdicts.verdict > 0) & (verdicts.verdict < 3) & ~verdicts.unbillable,
        codes=pl.Series(codes, dtype=pl.List(pl.String)),
    )


def share_flagged(frame, label):
    return frame.filter(label=label)["fraud"].mean()
