"""Adding conversions that came late to an archive, and saying what an addition came to."""

from collections import Counter
from pathlib import Path

from detector.archive.cut import Table
from detector.archive.files import Added, adding
from detector.errors import DetectorError
from detector.files import open_conversions
from detector.messages.privacy import Privacy
from detector.report import summary
from detector.report.wording import counted
from detector.scan.conversions import Conversions
from detector.settings import Settings


def add_conversions(root: Path, paths: list[Path], settings: Settings) -> None:
    source = open_conversions(paths, settings.input)
    conversions = Conversions(source, Privacy(settings), None)
    try:
        with adding(root, settings, source.contents) as addition:
            for frame in conversions:
                addition.add_conversions(frame)
            added = addition.commit()
    except OSError as error:
        raise DetectorError(f"{root}: cannot add to the archive ({error})") from None
    console = summary.new_console()
    summary.print_lines(console, [added_sentence(added, root)])
    summary.print_rejections(console, conversions.rejections, "conversion")


def added_sentence(added: Added, root: Path) -> str:
    def amounts(counts: Counter[Table]) -> str:
        return " and ".join(counted(count, table[:-1]) for table, count in sorted(counts.items()) if count)

    known = f" Of these files, it already held {amounts(added.known)}." * bool(added.known.total())
    return f"Added {amounts(added.new) or 'nothing'} to {root}.{known}"
