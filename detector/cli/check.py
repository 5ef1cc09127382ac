"""`detector check`: show how the user's clicks would be read, without judging or committing any."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detector.cli.options import BootstrapServers, Config, Map, Preset, Set, settings_from
from detector.errors import UsageError

if TYPE_CHECKING:
    from detector.files import ClickSource
    from detector.report.check import Sample
    from detector.settings import Settings

_TOPIC_RECORDS = 2000


def check(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Files to sample; with none, the input topic is sampled."),
    ] = None,
    conversions: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Conversions to join to the files' clicks. Both are read whole."),
    ] = None,
    bootstrap_servers: BootstrapServers = None,
    input_topic: Annotated[str | None, typer.Option(metavar="TOPIC", help="The topic of clicks.")] = None,
    mappings: Map = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Sample a topic or files, and show how each field is read and which signals will be off."""
    if files and (bootstrap_servers or input_topic):
        raise UsageError("check reads files or a topic, not both")
    if conversions and not files:
        raise UsageError(
            "--conversions are joined to files of clicks: detector check FILE --conversions FILE"
        )
    if [*(files or ()), *(conversions or ())].count(Path("-")) > 1:
        raise UsageError("standard input can be read only once: give the other input as a file")
    flags = {
        "input.preset": preset,
        "kafka.bootstrap_servers": bootstrap_servers,
        "kafka.input_topic": input_topic,
    }
    settings = settings_from(config, assignments, mappings, flags)

    from detector.messages.privacy import Privacy
    from detector.report.check import print_check
    from detector.report.summary import new_console

    console, privacy = new_console(), Privacy(settings)
    if not files:
        print_check(console, _sample_topic(settings), privacy)
        return

    from detector.files import open_clicks, open_conversions
    from detector.report.check_conversions import print_conversions

    sources = []
    for file in files:
        sources.append(open_clicks([file], settings.input))
        print_check(console, _sample_file(sources[-1]), privacy)
    if conversions:
        print_conversions(console, open_conversions(conversions, settings.input), sources, privacy)


def _sample_file(source: "ClickSource") -> "Sample":
    import polars as pl

    from detector.events.batch import SCHEMA
    from detector.report.check import Sample

    # Asking for a second batch runs the checks that wait for the end of a short file.
    frames = [batch.frame for batch in islice(source.as_written(), 2)]
    place = pl.format("line {}", "line").alias("place")
    frame = pl.concat(frames).with_columns(place) if frames else SCHEMA.to_frame()
    return Sample(source.names[0], "first", frame, source.mapping, source.notes)


def _sample_topic(settings: "Settings") -> "Sample":
    import polars as pl

    from detector.kafka.decoding import RecordDecoder
    from detector.kafka.reader import sample
    from detector.report.check import Sample

    decoder = RecordDecoder(settings.input, settings.kafka.input_topic)
    records = sample(settings.kafka, settings.kafka.input_topic, _TOPIC_RECORDS)
    place = pl.format("partition {}, offset {}", pl.Series(records.partitions), pl.Series(records.offsets))
    frame = decoder.decode(records).frame.with_columns(place.alias("place"))
    sources = {"timestamp": "(the Kafka record's own time)"} | decoder.reader.sources
    return Sample(f"topic {settings.kafka.input_topic}", "latest", frame, sources, decoder.notes(records))
