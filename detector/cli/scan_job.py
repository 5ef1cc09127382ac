"""The steps of `detector scan`. They are apart from the command so that `--help` need not import them."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, BinaryIO

from detector.api import new_engine
from detector.billing.ivt import IvtTable
from detector.billing.period import Period
from detector.errors import UsageError
from detector.files import ClickSource, ConversionSource, open_clicks, open_conversions
from detector.messages.hidden_names import guarding_hidden_fields
from detector.messages.privacy import Privacy
from detector.messages.wire import encode_lines
from detector.outputs.opening import open_outputs
from detector.outputs.scores_file import ScoresFile
from detector.report import summary
from detector.report.page import TABLE, write_report
from detector.report.spreadsheet import spreadsheet_csv
from detector.report.wording import bounds, counted
from detector.results.data import ReportData
from detector.results.origin import Origin
from detector.results.rejections import REJECTED_HEADER
from detector.scan.conversions import Conversions
from detector.scan.notes import notes_on
from detector.scan.progress import Progress
from detector.scan.recorder import Recorder
from detector.settings import Settings

if TYPE_CHECKING:
    from detector.review.outcome import Outcome


@dataclass(frozen=True)
class ScanJob:
    settings: Settings
    files: list[Path]
    conversions: list[Path]
    config: Path | None
    targets: dict[str, Path | None]
    """Output files, by their options."""
    period: Period
    publisher: str | None

    @property
    def _name(self) -> str:
        first = "standard input" if self.files[0] == Path("-") else self.files[0].name
        return f"{first} and {len(self.files) - 1:,} more" if self.files[1:] else first

    def run(self) -> None:
        settings, review = self.settings, self.settings.review
        clicks = open_clicks(self.files, settings.input, keep=review.dimensions if settings.reviews else ())
        wanted = settings.reviews and self.conversions
        conversions = open_conversions(self.conversions, settings.input) if wanted else None
        with guarding_hidden_fields(settings, self._name, clicks.as_written()):
            clicks.consume(lambda _: self._scan(clicks, conversions))

    def _scan(self, clicks: ClickSource, source: ConversionSource | None) -> None:
        settings, networks, privacy = self.settings, self.settings.networks, Privacy(self.settings)
        inputs = [*self.files, *self.conversions, self.config]
        inputs += [*settings.rules.lists, settings.training.known_good, *networks.databases]
        inputs += [*networks.givt.values(), *networks.evidence.values()]
        with ExitStack() as stack:
            outputs = stack.enter_context(open_outputs(self.targets, inputs, hold_streams=True))
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            scores = ScoresFile(outputs["--scores"], scratch) if "--scores" in outputs else None
            ivt = IvtTable(settings) if "--ivt" in outputs else None
            if "--rejected" in outputs:
                outputs["--rejected"].write(REJECTED_HEADER)
            conversions = Conversions(source, privacy, outputs.get("--rejected"))
            engine = new_engine(settings)
            progress = stack.enter_context(Progress(summary.new_console(stderr=True)))
            if settings.reviews:
                from detector.review.replay import reviewed

                outcome, batches = stack.enter_context(
                    reviewed(
                        settings,
                        progress.judging(clicks, engine, then="reviewing"),
                        conversions,
                        start_us=self.period.start_us,
                        end_us=self.period.end_us,
                        events="--out" in outputs or privacy.hides_anything,
                    )
                )
                reports, recorder = self._recording(outputs, scores, ivt, outcome)
                for each in progress.replaying(batches):
                    recorder.add(each.batch, each.verdicts, each.findings)
                findings = recorder.add_findings()
                if "--findings" in outputs:
                    outputs["--findings"].write(encode_lines(findings))
                notes = conversions.notes(outcome.conversions)
                warnings = conversions.warnings(outcome.conversions, clicks.mapping)
            else:
                reports, recorder = self._recording(outputs, scores, ivt, None)
                for batch, verdicts in progress.judging(clicks, engine, then="adding up"):
                    recorder.add(batch, verdicts)
                recorder.add_incidents(engine.close_incidents())
                notes, warnings = [], self._without_effect()
            notes += [*self._notes_on_period(reports[0]), *notes_on(clicks, engine)]
            origin = Origin(self._name, clicks.mapping, notes, warnings)
            if scores:
                scores.finish()
            if ivt:
                outputs["--ivt"].write(spreadsheet_csv(ivt.table()))
            if "--report" in outputs:
                write_report(reports[-1], origin, outputs["--report"], outputs.get(TABLE))
        self._print(reports[0], origin, conversions)

    def _recording(
        self,
        outputs: dict[str, BinaryIO],
        scores: ScoresFile | None,
        ivt: IvtTable | None,
        outcome: "Outcome | None",
    ) -> tuple[list[ReportData], Recorder]:
        """The first report is for the summary, and the last for the page."""
        readers = dict.fromkeys((None, self.publisher))
        reports = [ReportData(self.settings, publisher=reader, outcome=outcome) for reader in readers]
        flags, rejected = outputs.get("--out"), outputs.get("--rejected")
        return reports, Recorder(self.settings, reports, flags, scores, rejected, self.period, ivt)

    def _without_effect(self) -> list[str]:
        warnings = []
        if self.conversions:
            warnings.append("--conversions has no effect, since the review is off.")
        if self.targets["--findings"]:
            warnings.append("--findings is left empty, since the review is off.")
        return warnings

    def _notes_on_period(self, data: ReportData) -> list[str]:
        """Raises UsageError if it holds none of the clicks: an empty bill would look like a clean one."""
        if not self.period.bounded:
            return []
        if data.history and data.bill().is_empty():
            raise UsageError(
                f"{self._name}: all {counted(data.history, 'click')} lie outside the period "
                f"{bounds(self.period)}. Change --from and --to, which are event times"
            )
        notes = [f"This covers the clicks {bounds(self.period)}."]
        if len(data.incidents):
            notes.append("An incident that reaches into that period is shown whole.")
        if data.rejections:
            notes.append("Rejected records are those of the whole input.")
        return notes

    def _print(self, data: ReportData, origin: Origin, conversions: Conversions) -> None:
        console = summary.console_beside(self.targets)
        summary.print_summary(console, data, origin.warnings)
        summary.print_rejections(console, conversions.rejections, "conversion")
        console.print()
        summary.print_origin(console, origin)
        summary.print_written(console, self.targets)
        if not any(self.targets.values()):
            console.print("\nAdd --report report.html for the evidence, or --out flags.jsonl for every flag.")
