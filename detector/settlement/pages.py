"""A page for every publisher, and the list of its deducted clicks."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from pathlib import Path

import polars as pl

from detector.archive.decisions import Decision
from detector.archive.layout import in_schema
from detector.archive.rows import click_rows, judged_batch
from detector.errors import UsageError
from detector.events.costs import micros
from detector.messages.findings import FindingMessage, ReviewedFlag
from detector.messages.privacy import Privacy
from detector.outputs.opening import open_outputs
from detector.report.page import write_report
from detector.report.spreadsheet import spreadsheet_csv
from detector.results.data import ReportData
from detector.results.origin import Origin
from detector.review.outcome import Outcome
from detector.review.replay import ReviewedBatch
from detector.scan.recorder import Recorder
from detector.settings import Settings

INDEX = "index.csv"

_DEDUCTED = pl.Schema(
    {
        **dict.fromkeys(("timestamp", "click_id", "campaign_id", "placement_id"), pl.String),
        "click_cost": pl.Float64,
        **dict.fromkeys(("category", "reason", "explanation", "finding"), pl.String),
    }
)
_ROWS_AT_ONCE = 500_000
_PUBLISHERS_AT_ONCE = 500
_ROW_GROUP = 8192
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]|^-|^(?=(?i:con|prn|aux|nul|com\d|lpt\d)$)")
_LONGEST_NAME = 64
_SHORTEST_SECRET = 7  # a shorter id is in other text by chance


class Pages:
    """Clicks come in time order, so they wait in `scratch` to be read back a few publishers at a time."""

    def __init__(
        self, settings: Settings, scratch: Path, outcome: Outcome, decisions: Sequence[Decision]
    ) -> None:
        self._settings, self._scratch, self._outcome, self._decisions = settings, scratch, outcome, decisions
        self._privacy = Privacy(settings)
        self._parts: list[Path] = []
        self._sizes = Counter[str]()

    def add(self, each: ReviewedBatch) -> None:
        """All its clicks must be of the period."""
        rows = in_schema(click_rows(each.batch.frame, each.verdicts), "clicks")
        rows = rows.with_columns(finding=each.findings, overturn=each.overturns).drop_nulls("publisher_id")
        self._parts.append(self._scratch / f"pages-{len(self._parts)}.parquet")
        rows = rows.sort("publisher_id", maintain_order=True)
        rows.write_parquet(self._parts[-1], compression="lz4", row_group_size=_ROW_GROUP)
        self._sizes.update(dict(rows["publisher_id"].value_counts().iter_rows()))

    def write(
        self, folder: Path, findings: Sequence[FindingMessage], origin: Origin, inputs: list[Path]
    ) -> int:
        """Gives the number of publishers."""
        shown = {name: text for name in self._sizes if (text := self._privacy.value("publisher_id", name))}
        if not shown:
            raise UsageError(f"--pages {folder}: no click has a publisher_id that may be shown")
        stems, index = file_stems(shown.values()), []
        for names in self._groups():
            for name, (data, deducted) in self._gathered(names).items():
                data.views.finish(findings)
                stem = stems[shown[name]]
                files = {"--pages": folder / f"{stem}.html", "--pages' list": folder / f"{stem}-deducted.csv"}
                with open_outputs(files, inputs) as outputs:
                    page, table = outputs.values()
                    write_report(data, origin, page, None)
                    table.write(
                        spreadsheet_csv(pl.concat(deducted).with_columns(micros(pl.col("click_cost"))))
                    )
                index.append((shown[name], *(path.name for path in files.values())))
        with open_outputs({"--pages": folder / INDEX}, inputs) as outputs:
            listed = pl.DataFrame(sorted(index), ["publisher_id", "page", "deducted"], orient="row")
            listed = listed.with_columns(statement=pl.lit(origin.statement, pl.String))
            outputs["--pages"].write(spreadsheet_csv(listed))
        return len(index)

    def _groups(self) -> Iterator[list[str]]:
        group, rows = list[str](), 0
        for name, size in sorted(self._sizes.items()):
            if group and (rows + size > _ROWS_AT_ONCE or len(group) == _PUBLISHERS_AT_ONCE):
                yield group
                group, rows = [], 0
            group.append(name)
            rows += size
        yield group

    def _gathered(self, names: list[str]) -> dict[str, tuple[ReportData, list[pl.DataFrame]]]:
        settings = self._settings
        found = {
            name: (
                ReportData(settings, publisher=name, outcome=self._outcome, decisions=self._decisions),
                list[pl.DataFrame](),
            )
            for name in names
        }
        theirs = pl.col("publisher_id").is_between(pl.lit(names[0]), pl.lit(names[-1]))
        for rows in (
            pl.scan_parquet(self._parts, glob=False).filter(theirs).collect_batches(chunk_size=_ROWS_AT_ONCE)
        ):
            for (name,), own in rows.partition_by("publisher_id", as_dict=True).items():
                (data, deducted), (batch, verdicts) = (
                    found[name],
                    judged_batch(own, settings.review.dimensions),
                )
                recorder = Recorder(settings, [data])
                flags = recorder.add_reviewed(batch, verdicts, own["finding"], own["overturn"].to_numpy())
                placements = own["placement_id"].gather(verdicts.flags.rows)
                deducted.append(
                    pl.DataFrame(list(map(self._line, flags, placements)), _DEDUCTED, orient="row")
                )
        return found

    def _line(self, flag: ReviewedFlag, placement: str | None) -> tuple[object, ...]:
        """Like the page, it names no address or device."""
        ids = [flag.click_id, flag.campaign_id, self._privacy.value("placement_id", placement)]
        for secret in (flag.ip, flag.device_id):
            if secret and len(secret) >= _SHORTEST_SECRET:
                ids = [text and text.replace(secret, "***") for text in ids]
        why = flag.reasons[0]
        return flag.timestamp, *ids, flag.cost, flag.category, why.code, why.text, flag.finding


def file_stems(names: Collection[str]) -> dict[str, str]:
    """Names that any file system takes, and tells apart.

    >>> list(file_stems(["p7", "../x", "A", "a"]).values())
    ['p7', '___x.d6b96a97', 'A.559aead0', 'a.ca978112']
    """
    spellings, stems = Counter(name.lower() for name in names), {}
    for name in names:
        stem = _UNSAFE.sub("_", name)[:_LONGEST_NAME]
        plain = stem == name and spellings[name.lower()] == 1
        stems[name] = stem if plain else f"{stem}.{sha256(name.encode()).hexdigest()[:8]}"
    return stems
