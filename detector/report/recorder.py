"""Takes each judged batch to every place that wants it."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import polars as pl

from detector.clicks.batch import ClickBatch
from detector.engine.scores import scores_frame
from detector.engine.verdicts import Incident, Verdicts
from detector.messages.flags import FlagWriter
from detector.messages.incidents import Case, IncidentWriter
from detector.messages.privacy import Privacy
from detector.messages.wire import encode_lines
from detector.report.findings import Findings
from detector.report.scores_file import ScoresFile
from detector.settings import Settings


class Recorder:
    """Output files and rejections need the `file`, `line` and `row` columns that files' batches have."""

    def __init__(
        self,
        settings: Settings,
        findings: Sequence[Findings],
        flags: BinaryIO | None = None,
        scores: ScoresFile | None = None,
        rejected: BinaryIO | None = None,
    ) -> None:
        self._flag_writer, self._incident_writer = FlagWriter(settings), IncidentWriter(settings)
        self._findings, self._flags, self._scores = findings, flags, scores
        self._rejected, self._privacy = rejected, Privacy(settings)
        if rejected:
            rejected.write(b"row,file,line,cause\n")

    def add(self, batch: ClickBatch, verdicts: Verdicts) -> list[Case]:
        """Returns the incidents that the batch opened, updated or closed."""
        frame = batch.frame
        if self._flags:
            sources = frame.select("file", "line", "row")[verdicts.flags.rows].to_dicts()
            flags = self._flag_writer.complete(batch, verdicts, sources)
            self._flags.write(encode_lines(flags))
        elif self._privacy.hides_anything:
            # Only the event tells which of its values the ids must not spell.
            flags = self._flag_writer.complete(batch, verdicts, [{}] * len(verdicts.flags.rows))
        else:
            flags = self._flag_writer.describe(frame, verdicts)
        if self._scores:
            self._scores.add(scores_frame(frame, verdicts, frame["row"]))
        cases = self._incident_writer.cases(batch, verdicts)
        for findings in self._findings:
            findings.casebook.add_cases(cases)
            findings.add_clicks(frame, verdicts)
            findings.add_flags(flags)
        if frame["rejection"].count():
            self._add_rejections(frame.select("row", "file", "line", "rejection").drop_nulls("rejection"))
        return cases

    def _add_rejections(self, records: pl.DataFrame) -> None:
        if self._privacy.hides_anything:
            causes = pl.Series(map(self._privacy.cause, records["rejection"]), dtype=pl.String)
            records = records.with_columns(rejection=causes)
        if self._rejected:
            self._rejected.write(records.write_csv(include_header=False).encode())
        places = records.select(pl.format("{}, line {}", "file", "line")).to_series()
        for findings in self._findings:
            findings.add_rejections(places, records["rejection"])

    def add_incidents(self, incidents: Iterable[Incident]) -> list[Case]:
        cases = [self._incident_writer.describe(incident) for incident in incidents]
        for findings in self._findings:
            findings.casebook.add_cases(cases)
        return cases
