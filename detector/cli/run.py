"""`detector run`."""

from pathlib import Path
from typing import Annotated

import typer

from detector.cli.options import BootstrapServers, Config, Map, Preset, Set, settings_from


def run(
    bootstrap_servers: BootstrapServers = None,
    input_topic: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="Where the clicks are. [default: clicks]")
    ] = None,
    output_topic: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="Where flags go. [default: fraud-flags]")
    ] = None,
    group_id: Annotated[
        str | None, typer.Option(metavar="ID", help="The consumer group. [default: click-fraud-detector]")
    ] = None,
    state_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep snapshots here, so that a restart replays little."),
    ] = None,
    archive: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep every judged click here, for `detector review`.")
    ] = None,
    conversions_topic: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="Keep this topic's conversions in the archive too.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(metavar="PORT", help="The port of /metrics, /healthz and /readyz.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            metavar="earliest|latest|TIME",
            help="Where a new group starts flagging. Earlier clicks only warm it up. [default: earliest]",
        ),
    ] = None,
    exit_at_end: Annotated[
        bool, typer.Option("--exit-at-end", help="Stop at the offsets where the input ends now.")
    ] = False,
    share_partitions: Annotated[
        bool,
        typer.Option(
            "--share-partitions", help="Divide the partitions among workers, instead of standing by."
        ),
    ] = False,
    take_over_from: Annotated[
        str | None,
        typer.Option(
            metavar="GROUP",
            help="Take the output topic over from this stopped group, and go on where it ended.",
        ),
    ] = None,
    preset: Preset = None,
    mappings: Map = None,
    config: Config = None,
    assignments: Set = None,
) -> None:
    """Judge the clicks on a Kafka topic, and publish flags exactly once."""
    import gc
    import logging
    import signal
    import sys

    flags = {
        "kafka.bootstrap_servers": bootstrap_servers,
        "kafka.input_topic": input_topic,
        "kafka.output_topic": output_topic,
        "kafka.group_id": group_id,
        "service.state_dir": state_dir,
        "archive.path": archive,
        "kafka.conversions_topic": conversions_topic,
        "service.start": start,
        "service.share_partitions": share_partitions or None,
        "service.take_over_from": take_over_from,
        "monitoring.port": metrics_port,
        "input.preset": preset,
    }
    settings = settings_from(config, assignments, mappings, flags)
    # Until the worker exists there is nothing to commit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from detector.monitoring.logs import set_up_logs
    from detector.report.compiling import compile_notice
    from detector.service.worker import Worker

    set_up_logs(settings.monitoring)
    worker = Worker(settings, exit_at_end=exit_at_end)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: worker.stop())
    gc.freeze()
    gc.set_threshold(50_000)
    with compile_notice(logging.getLogger(__name__).info):
        worker.run()
