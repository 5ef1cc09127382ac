"""Takes each judged batch to every place that wants it."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.billing.ivt import IvtTable
from detector.billing.period import Period, skipping
from detector.engine.scores import scores_frame
from detector.engine.verdicts import Incident, Verdict, Verdicts
from detector.events.batch import ClickBatch
from detector.messages.findings import FindingMessage, FindingWriter, ReviewedFlag, reviewed_flags
from detector.messages.flags import Flag, FlagWriter
from detector.messages.incidents import IncidentMessage, IncidentWriter
from detector.messages.privacy import Privacy
from detector.messages.wire import encode_lines
from detector.outputs.scores_file import ScoresFile
from detector.results.data import ReportData
from detector.results.rejections import places_of, write_rejected
from detector.settings import Settings


class Recorder:
    """Output files and rejections need the `file`, `line` and `row` columns that files' batches have."""

    def __init__(
        self,
        settings: Settings,
        reports: Sequence[ReportData],
        flags: BinaryIO | None = None,
        scores: ScoresFile | None = None,
        rejected: BinaryIO | None = None,
        period: Period | None = None,
        ivt: IvtTable | None = None,
    ) -> None:
        outcome = reports[0].outcome
        self._flag_writer, self._incident_writer = FlagWriter(settings), IncidentWriter(settings)
        self._finding_writer = FindingWriter(settings, outcome.findings if outcome else [])
        self._reports, self._flags, self._scores, self._ivt = reports, flags, scores, ivt
        self._rejected, self._privacy, self._period = rejected, Privacy(settings), period or Period()

    def add(self, batch: ClickBatch, verdicts: Verdicts) -> list[IncidentMessage]:
        """With live verdicts. Returns the incidents that the batch changed."""
        cases = self._add_cases(self._incident_writer.cases(batch, verdicts))
        verdicts = self._billed(batch.frame, verdicts)
        self._record(batch, verdicts, self._flags_of(batch, verdicts), None)
        return cases

    def add_reviewed(
        self, batch: ClickBatch, verdicts: Verdicts, findings: pl.Series, overturns: NDArray[np.int64]
    ) -> list[ReviewedFlag]:
        """With what `Outcome.amend` gives. Returns the batch's flags."""
        verdicts = self._billed(batch.frame, verdicts)
        flags = reviewed_flags(
            self._flags_of(batch, verdicts), findings.gather(verdicts.flags.rows).to_list()
        )
        self._finding_writer.screen(batch, findings)
        self._record(batch, verdicts, flags, findings)
        if (overturned := overturns >= 0).any():
            for data in self._reports:
                data.add_overturned(batch.frame.with_columns(overturn=overturns).filter(overturned))
        return flags

    def add_incidents(self, incidents: Iterable[Incident]) -> list[IncidentMessage]:
        return self._add_cases([self._incident_writer.describe(incident) for incident in incidents])

    def add_findings(self) -> list[FindingMessage]:
        """Call it after the last reviewed batch."""
        findings = self._finding_writer.messages()
        for data in self._reports:
            data.views.finish(findings)
        return findings

    def _billed(self, frame: pl.DataFrame, verdicts: Verdicts) -> Verdicts:
        """With the clicks of other periods skipped, and counted."""
        whole = [data for data in self._reports if data.publisher is None]
        outside = self._period.outside(frame, verdicts)
        for data in whole:
            data.skipped += int(np.count_nonzero(verdicts.verdict == Verdict.SKIPPED))
            data.history += int(np.count_nonzero(outside))
        return skipping(verdicts, outside) if outside.any() else verdicts

    def _record(
        self, batch: ClickBatch, verdicts: Verdicts, flags: Sequence[Flag], findings: pl.Series | None
    ) -> None:
        frame = batch.frame
        if self._flags:
            self._flags.write(encode_lines(flags))
        if self._scores:
            scores = scores_frame(frame, verdicts, frame["row"])
            self._scores.add(scores if findings is None else scores.with_columns(finding=findings))
        if self._ivt:
            self._ivt.add(batch, verdicts)
        for data in self._reports:
            data.add_clicks(frame, verdicts)
            data.add_flags(flags)
        if frame["rejection"].count():
            self._add_rejections(frame.select("row", "file", "line", "rejection").drop_nulls("rejection"))

    def _flags_of(self, batch: ClickBatch, verdicts: Verdicts) -> list[Flag]:
        if self._flags:
            sources = batch.frame.select("file", "line", "row")[verdicts.flags.rows].to_dicts()
            return self._flag_writer.complete(batch, verdicts, sources)
        if self._privacy.hides_anything:
            # Only the event tells which of its values the ids must not spell.
            return self._flag_writer.complete(batch, verdicts, [{}] * len(verdicts.flags.rows))
        return self._flag_writer.describe(batch.frame, verdicts)

    def _add_cases(self, cases: list[IncidentMessage]) -> list[IncidentMessage]:
        cases = list(filter(self._period.overlaps, cases))
        for data in self._reports:
            data.incidents.upsert(cases)
        return cases

    def _add_rejections(self, records: pl.DataFrame) -> None:
        if self._rejected:
            write_rejected(self._rejected, records, self._privacy)
        for data in self._reports:
            data.add_rejections(places_of(records), records["rejection"])
