"""Judged batches as rows of the archive, and back."""

from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.archive.layout import CLICKS, STAND_INS, TIMES_AS_NUMBERS, without_unused_stand_ins
from detector.engine.scores import CATEGORY_NAMES, VERDICT_NAMES, on_flagged_rows
from detector.engine.verdicts import Category, Flags, Reason, Verdicts
from detector.events.batch import ALL_FIELDS, ClickBatch
from detector.events.kept import KEPT

_encode = msgspec.json.Encoder().encode
_decode_evidence = msgspec.json.Decoder(list[Reason]).decode


def click_rows(frame: pl.DataFrame, verdicts: Verdicts) -> pl.DataFrame:
    """A row for each record, readable or not, for `in_schema` once it has a `source` and a `position`."""
    flags = verdicts.flags
    on_flags = partial(on_flagged_rows, verdicts)
    columns = [
        *(column for column in frame.get_columns() if column.name in CLICKS),
        VERDICT_NAMES.gather(verdicts.verdict),
        CATEGORY_NAMES.gather(verdicts.category),
        pl.Series("score", verdicts.score, nan_to_null=True),
        pl.Series("allowed", verdicts.allowed),
        on_flags(";".join([reason.code for reason in why]) for why in flags.reasons).alias("reasons"),
        on_flags(_encode(why).decode() for why in flags.reasons).alias("evidence"),
        on_flags(flags.models).alias("model"),
        on_flags(flags.culprits).alias("culprit"),
    ]
    if kept := {name.removeprefix(KEPT): frame[name] for name in frame.columns if name.startswith(KEPT)}:
        columns.append(pl.DataFrame(kept).to_struct("dimensions").struct.json_encode())
    return pl.DataFrame(columns)


def judged_batch(rows: pl.DataFrame, dimensions: Sequence[str]) -> tuple[ClickBatch, Verdicts]:
    """Rows of `CLICKS` as the engine gave them, less its incidents. An event is its click's stored fields."""
    is_flagged = rows["evidence"].is_not_null()
    flagged = rows.select("evidence", "model", "culprit").filter(is_flagged)
    numbers = {name: number for number, name in enumerate(VERDICT_NAMES)}
    verdicts = Verdicts(
        verdict=rows["verdict"].replace_strict(numbers, return_dtype=pl.UInt8).to_numpy(writable=True),
        score=rows["score"].to_numpy(writable=True),
        unbillable=rows["category"].eq_missing(CATEGORY_NAMES[int(Category.UNBILLABLE)]).to_numpy(),
        allowed=rows["allowed"].to_numpy(),
        flags=Flags(
            is_flagged.arg_true().cast(pl.Int64).to_numpy(),
            list(map(_decode_evidence, flagged["evidence"])),
            flagged["model"].to_list(),
            flagged["culprit"].to_list(),
        ),
        incidents=[],
    )
    kept = pl.col("dimensions").str.json_decode(pl.Struct(dict.fromkeys(dimensions, pl.String)))
    frame = rows.select(
        *ALL_FIELDS,
        "currency",
        "source",
        "position",
        *STAND_INS,
        *(kept.struct[number].alias(KEPT + name) for number, name in enumerate(dict.fromkeys(dimensions))),
        rejection=pl.lit(None, pl.String),
        skipped=False,
        unread=pl.lit(None, pl.String),
    )
    frame = without_unused_stand_ins(frame).with_columns(TIMES_AS_NUMBERS)
    return ClickBatch(frame, partial(_events, rows)), verdicts


def _events(rows: pl.DataFrame, wanted: NDArray[np.int64]) -> list[bytes]:
    return rows.select(*ALL_FIELDS)[wanted].write_ndjson().encode().split(b"\n")[:-1]
