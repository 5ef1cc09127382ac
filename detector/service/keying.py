"""Workers may share a topic only if each of them sees all the clicks of an address or of a device."""

import polars as pl

from detector.errors import UsageError
from detector.events.batch import IS_READABLE, ClickBatch
from detector.kafka.records import Records

SAMPLE_RECORDS = 20_000

_SENDERS = {"ip": "addresses", "device_id": "devices"}
_WRONG_KEYS = {"publisher_id": "publisher", "campaign_id": "campaign", "click_id": "click id"}
_FEWEST_CLICKS = 20
_FEWEST_RETURNING = 20
_MOST_SPLIT = 0.02


def is_keyed_by_sender(topic: str, records: Records, batch: ClickBatch) -> bool:
    """True if the sample shows that it is, and False if it is too small to tell. Raises if it is not."""
    keys = [key and key.decode(errors="replace") for key in records.keys()]  # noqa: SIM118
    clicks = batch.frame.with_columns(
        key=pl.Series(keys, dtype=pl.String), partition=records.partitions
    ).filter(IS_READABLE)
    if len(clicks) < _FEWEST_CLICKS:
        return False
    if _share_keyed_by(clicks, *_SENDERS) > 1 - _MOST_SPLIT:
        return True
    for field, name in _WRONG_KEYS.items():
        if _share_keyed_by(clicks, field) > 0.5:
            raise _refusal(topic, f"its records are keyed by {name}")
    # A key is trusted over a partition, since adding partitions moves keys.
    keyed = clicks.get_column("key").null_count() == 0
    findings = []
    for field, name in _SENDERS.items():
        senders = (
            clicks.drop_nulls(field).group_by(field).agg(pl.len(), pl.col("partition", "key").n_unique())
        )
        returning = senders.filter(pl.col("len") > 1)
        if len(returning) >= _FEWEST_RETURNING:
            split = len(returning.filter(pl.col("partition") > 1, pl.col("key") > 1 if keyed else True))
            if split <= _MOST_SPLIT * len(returning):
                return True
            findings.append(
                f"{split:,} of {len(returning):,} {name} that clicked twice are in several partitions"
            )
    if findings:
        raise _refusal(topic, " and ".join(findings))
    if not keyed and len(clicks) >= _FEWEST_CLICKS * 10:
        raise _refusal(topic, "its records have no key")
    return False


def _share_keyed_by(clicks: pl.DataFrame, *fields: str) -> float:
    shares = clicks.select(
        (pl.col("key") == pl.col(field)).fill_null(False).mean().alias(field) for field in fields
    )
    return float(max(shares.row(0)))


def _refusal(topic: str, why: str) -> UsageError:
    return UsageError(
        f"{topic}: --share-partitions needs clicks keyed by address, subnet or device, so that one worker "
        f"sees all of a sender's clicks, but {why}. Key the topic so, or leave the option out"
    )
