"""The output files that `scan` and `review` have in common, from batches to the finished page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from detector.archive.decisions import Decision
from detector.billing.ivt import IvtTable
from detector.billing.period import Period
from detector.messages.findings import FindingMessage
from detector.messages.wire import encode_lines
from detector.outputs.scores_file import ScoresFile
from detector.report.page import TABLE, write_report
from detector.report.spreadsheet import spreadsheet_csv
from detector.results.data import ReportData
from detector.results.origin import Origin
from detector.scan.recorder import Recorder
from detector.settings import Settings

if TYPE_CHECKING:
    from detector.review.outcome import Outcome


class Writing:
    """Give `recorder` every batch, then call `findings` if they were reviewed, and `finish`."""

    def __init__(
        self,
        settings: Settings,
        outputs: Mapping[str, BinaryIO],
        scratch: Path,
        period: Period,
        publisher: str | None,
        outcome: "Outcome | None" = None,
        decisions: Sequence[Decision] = (),
    ) -> None:
        """`outputs` are open files, by their options. The page is for `publisher`, if there is one."""
        self._outputs = outputs
        self._scores = ScoresFile(outputs["--scores"], scratch) if "--scores" in outputs else None
        self._ivt = IvtTable(settings) if "--ivt" in outputs else None
        reports = [
            ReportData(settings, publisher=reader, outcome=outcome, decisions=decisions)
            for reader in dict.fromkeys((None, publisher))
        ]
        self.data, self._page = reports[0], reports[-1]
        flags, rejected = outputs.get("--out"), outputs.get("--rejected")
        self.recorder = Recorder(settings, reports, flags, self._scores, rejected, period, self._ivt)

    def findings(self) -> list[FindingMessage]:
        findings = self.recorder.add_findings()
        if "--findings" in self._outputs:
            self._outputs["--findings"].write(encode_lines(findings))
        return findings

    def finish(self, origin: Origin) -> None:
        if self._scores:
            self._scores.finish()
        if self._ivt:
            self._outputs["--ivt"].write(spreadsheet_csv(self._ivt.table()))
        if "--report" in self._outputs:
            write_report(self._page, origin, self._outputs["--report"], self._outputs.get(TABLE))
