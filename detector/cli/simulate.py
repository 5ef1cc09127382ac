"""`detector simulate`: labelled traffic, to a file, standard output or a topic."""

import signal
import sys
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from detector.cli.options import BootstrapServers, Config, Set, settings_from
from detector.errors import UsageError

if TYPE_CHECKING:
    import polars as pl

    from detector.settings.service import KafkaSettings
    from detector.simulation.formats import Times

Key = Literal["ip", "device_id", "publisher_id", "campaign_id", "click_id", "none"]
Names = list[str] | None


def simulate(
    scenario: Annotated[
        Literal["basic", "market"],
        Option(help="market: days of messier traffic, with placements, conversions and who is guilty."),
    ] = "basic",
    seed: Annotated[int, Option(metavar="N", help="The same seed and options give the same clicks.")] = 0,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv, .jsonl or .parquet file. Default: standard output.")
    ] = None,
    conversions: Annotated[
        Path | None, Option(metavar="FILE", help="Write the market's conversions to this file.")
    ] = None,
    bootstrap_servers: BootstrapServers = None,
    topic: Annotated[str | None, Option(metavar="NAME", help="Send to this topic. Default: clicks.")] = None,
    conversions_topic: Annotated[
        str | None, Option(metavar="NAME", help="Send the market's conversions to this topic.")
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="N", help="Honest clicks a second. Default: 20; market 8.")
    ] = None,
    hours: Annotated[float | None, Option(metavar="N", help="Simulated time. Default: 3; market 24.")] = None,
    clicks: Annotated[int | None, Option(metavar="N", help="Stop after exactly this many.")] = None,
    attacks: Annotated[
        Names,
        Option(metavar="NAMES", help="Kinds, or standard (the default), close_calls, blatant, all, none."),
    ] = None,
    lookalikes: Annotated[
        Names, Option(metavar="NAMES", help="Honest kinds, or standard (the default), all, none.")
    ] = None,
    from_start: Annotated[
        Names, Option(metavar="NAMES", help="Attacks under way at the first click.")
    ] = None,
    fraud_share: Annotated[
        float | None, Option(metavar="0..0.9", help="Run the attacks throughout, as this share of --rate.")
    ] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="When it begins: ISO 8601, or now.")] = None,
    live: Annotated[bool, Option("--live", help="Start now, and send each click when it happens.")] = False,
    endless: Annotated[bool, Option("--endless", help="Go on until stopped, with ever new attacks.")] = False,
    key: Annotated[Key, Option(help="The field that keys the topic's records.")] = "ip",
    partitions: Annotated[int, Option(min=1, metavar="N", help="For a topic that must be created.")] = 6,
    form: Annotated[
        Literal["csv", "jsonl", "parquet"] | None,
        Option("--format", help="Default: by the name, else jsonl."),
    ] = None,
    times: Annotated[
        Literal["iso", "epoch"] | None, Option(help="Default: iso in CSV, epoch milliseconds in JSON.")
    ] = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Make simulated clicks, each labelled as honest or as a kind of attack."""
    from detector import simulation
    from detector.outputs.opening import STANDARD_STREAM, open_outputs
    from detector.simulation import formats, pace
    from detector.simulation.market.stream import CLICK_COLUMNS, CONVERSION_COLUMNS
    from detector.simulation.render import COLUMNS

    kafka = settings_from(
        config,
        assignments,
        flags={
            "kafka.bootstrap_servers": bootstrap_servers,
            "kafka.input_topic": topic,
            "kafka.conversions_topic": conversions_topic,
        },
    ).kafka
    to_topic, target = bool(bootstrap_servers or topic or conversions_topic), out or STANDARD_STREAM
    if to_topic and (out or form):
        raise UsageError("--out and --format are for files; leave them out to send to a topic")
    if live and (conversions or conversions_topic):
        raise UsageError("--conversions and its topic are written when the run ends; leave out --live")
    if live and start:
        raise UsageError("--live starts now; leave out --start")
    if (live or endless) and (target != STANDARD_STREAM or form == "parquet"):
        raise UsageError("--live and --endless need a topic, or CSV or JSON Lines on standard output")
    if not to_topic and out is None and not (clicks or live) and sys.stdout.isatty():
        raise UsageError(
            "say where the clicks go: --out clicks.csv, --bootstrap-servers HOST:PORT, or a pipe"
        )

    if not to_topic:
        click_form = form or ("jsonl" if target == STANDARD_STREAM else formats.format_of(target))
    conversion_form = formats.format_of(conversions, "--conversions", form) if conversions else None

    spool = formats.Spool()
    frames = simulation.simulate(
        scenario=scenario,
        seed=seed,
        hours=hours,
        rate=rate,
        attacks=attacks or "standard",
        lookalikes=lookalikes or "standard",
        from_start=from_start or (),
        fraud_share=fraud_share,
        clicks=clicks,
        endless=endless,
        start=_moment("now" if live else start),
        on_conversions=spool.add if conversions or conversions_topic else None,
    )
    tally = _Tally()
    frames = tally.counting(pace.live(frames) if live else frames)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        targets = {"--out": None if to_topic else target, "--conversions": conversions}
        with closing(spool), open_outputs(targets, [config]) as files:
            if to_topic:
                _send(frames, kafka, key, partitions, times or "epoch")
            else:
                columns = CLICK_COLUMNS if scenario == "market" else COLUMNS
                formats.write_stream(frames, files["--out"], click_form, times, columns)
            if conversions_topic:
                sold = kafka.model_copy(update={"input_topic": conversions_topic})
                _send(iter(spool), sold, "click_id", partitions, times or "epoch")
            if conversion_form:
                formats.write_stream(
                    spool, files["--conversions"], conversion_form, times, CONVERSION_COLUMNS
                )
    except KeyboardInterrupt:
        if not (live or endless):
            raise
    finally:
        signal.signal(signal.SIGTERM, before)
    where = (
        f"topic {kafka.input_topic}" if to_topic else "standard output" if target == STANDARD_STREAM else out
    )
    typer.echo(
        f"{tally.clicks:,} simulated clicks, {tally.fraud:,} of them fraud, written to {where}", err=True
    )
    for place in filter(None, (conversions, conversions_topic and f"topic {conversions_topic}")):
        typer.echo(f"{spool.rows:,} simulated conversions written to {place}", err=True)


def _moment(text: str | None) -> datetime:
    from detector.simulation.stream import START

    try:
        return START if text is None else datetime.now(UTC) if text == "now" else datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f"--start: {text!r} is no ISO 8601 time, such as 2026-03-02T09:00Z") from None


class _Tally:
    clicks = fraud = 0

    def counting(self, frames: Iterator["pl.DataFrame"]) -> Iterator["pl.DataFrame"]:
        from detector.simulation import FRAUD

        for frame in frames:
            yield frame
            self.clicks += frame.height
            self.fraud += int(frame["label"].is_in(FRAUD).sum())


def _send(
    frames: Iterator["pl.DataFrame"], kafka: "KafkaSettings", key: Key, partitions: int, times: "Times"
) -> None:
    import polars as pl

    from detector.kafka.writer import Writer
    from detector.simulation import json_values

    with Writer(kafka, kafka.input_topic, partitions=partitions) as writer:
        try:
            for frame in frames:
                keys = None if key == "none" else frame[key].cast(pl.Binary).to_list()
                writer.write(json_values(frame, times), keys)
        except KeyboardInterrupt:
            writer.flush()
            raise
