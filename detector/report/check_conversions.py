"""What `detector check --conversions` shows: how conversions were read, and how many find their click."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl
from rich.console import Console
from rich.text import Text

from detector.errors import UsageError
from detector.events.batch import IS_READABLE
from detector.events.kinds import CONVERSION
from detector.files import ClickSource, ConversionSource
from detector.messages.privacy import Privacy
from detector.report.check import HIDDEN, print_causes, print_fields
from detector.report.summary import plain_table
from detector.report.wording import counted, escaped, percent, period, short


@dataclass(frozen=True, slots=True)
class _Clicks:
    count: int
    example_id: str | None
    converted: pl.DataFrame
    """The `click_id` and first time, `clicked`, of each click that a conversion names."""


def print_conversions(
    console: Console, source: ConversionSource, click_sources: list[ClickSource], privacy: Privacy
) -> None:
    """Raises UsageError, after printing, if there are conversions and none of them joins."""
    records = pl.concat(source)
    name = escaped(", ".join(source.names))
    conversions = records.filter(pl.col("rejection").is_null())
    counts = f"{counted(conversions.height, 'conversion')}, {records.height - conversions.height:,} rejected"
    console.print(Text(f"{name}: {counts}, {source.passed_over:,} skipped by the filter", "bold"))
    failure = None
    if conversions.height:
        times = conversions["timestamp"].to_numpy()
        console.print(period(int(times.min()), int(times.max())))
        print_fields(console, conversions, CONVERSION.fields, source.mapping, privacy)
        clicks = _find_clicks(click_sources, conversions["click_id"].unique())
        _print_join(console, conversions, clicks)
        failure = None if clicks.converted.height else _why_none_joined(conversions, clicks, privacy)
    place = pl.format("{}, line {}", "file", "line") if source.names[1:] else pl.format("line {}", "line")
    print_causes(console, records.with_columns(place.alias("place")), "rejection", "Rejected", privacy)
    for note in source.notes:
        console.print(f"\n{escaped(privacy.sentence(note))}", soft_wrap=True)
    console.print()
    if failure:
        raise UsageError(f"{name}: {failure}")


def _find_clicks(sources: Iterable[ClickSource], ids: pl.Series) -> _Clicks:
    """Clicks far outnumber conversions, so only those that are named are held."""
    count, example = 0, None
    found = [pl.DataFrame(schema={"click_id": pl.String, "timestamp": pl.Int64})]
    for source in sources:
        for batch in source.as_written():
            clicks = batch.frame.filter(IS_READABLE).select("click_id", "timestamp")
            count += clicks.height
            example = example or next(iter(clicks["click_id"].drop_nulls().head(1)), None)
            found.append(clicks.join(ids.to_frame(), on="click_id", how="semi"))
    return _Clicks(count, example, pl.concat(found).group_by("click_id").agg(clicked=pl.min("timestamp")))


def _print_join(console: Console, conversions: pl.DataFrame, clicks: _Clicks) -> None:
    joined = conversions.join(clicks.converted, on="click_id")
    firsts = joined.group_by("click_id").agg(pl.min("timestamp", "clicked"))
    early = firsts.filter(pl.col("timestamp") < pl.col("clicked")).height
    table = plain_table("", ">conversions", ">share", "")
    for label, count, meaning in (
        (
            "joined",
            firsts.height,
            f"{percent(firsts.height, clicks.count)} of {counted(clicks.count, 'click')}",
        ),
        ("duplicates", joined.height - firsts.height, "their click had converted already"),
        ("orphans", conversions.height - joined.height, "no click in these files has their click_id"),
    ):
        table.add_row(label, f"{count:,}", percent(count, conversions.height), meaning)
    console.print("", table, sep="")
    if early:
        console.print(
            f"\n{early:,} of those joined are dated before their click. If the files differ in time zone, "
            "set input.conversion_settings.time_zone.",
            soft_wrap=True,
        )


def _why_none_joined(conversions: pl.DataFrame, clicks: _Clicks, privacy: Privacy) -> str:
    if clicks.example_id is None:
        return "no conversion can be joined, since no click has a click_id. Try --map click_id=COLUMN"
    theirs, clicked = (
        short(privacy.value("click_id", id) or HIDDEN)
        for id in (conversions["click_id"][0], clicks.example_id)
    )
    return (
        f"no conversion joins a click. Their ids look like '{theirs}' and the "
        f"clicks' like '{clicked}'. Try --map click_id=COLUMN or "
        "--set input.conversion_map.click_id=COLUMN"
    )
