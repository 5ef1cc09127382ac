"""The steps of `detector scan`. They are apart from the command so that `--help` need not import them."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, BinaryIO

from detector.api import new_engine
from detector.billing.period import Period
from detector.errors import UsageError
from detector.files import ClickSource, ConversionSource, open_clicks, open_conversions
from detector.messages.findings import FindingMessage
from detector.messages.hidden_names import guarding_hidden_fields
from detector.messages.privacy import Privacy
from detector.outputs.opening import open_outputs
from detector.report import summary
from detector.report.wording import bounds, counted
from detector.results.data import ReportData
from detector.results.origin import Origin
from detector.results.rejections import REJECTED_HEADER
from detector.scan.conversions import Conversions
from detector.scan.notes import notes_on
from detector.scan.progress import Progress
from detector.scan.writing import Writing
from detector.settings import Settings

if TYPE_CHECKING:
    from detector.archive.files import Added, Addition
    from detector.review.outcome import Outcome
    from detector.review.replay import ReviewedBatch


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
    archive: Path | None = None

    @property
    def name(self) -> str:
        first = "standard input" if self.files[0] == Path("-") else self.files[0].name
        return f"{first} and {len(self.files) - 1:,} more" if self.files[1:] else first

    def run(self) -> None:
        settings = self.settings
        reviewing = settings.reviews or self.archive
        clicks = open_clicks(self.files, settings.input, keep=settings.review.dimensions if reviewing else ())
        conversions = (
            open_conversions(self.conversions, settings.input) if reviewing and self.conversions else None
        )
        with guarding_hidden_fields(settings, self.name, clicks.as_written()):
            clicks.consume(lambda _: self._scan(clicks, conversions))

    def _scan(self, clicks: ClickSource, source: ConversionSource | None) -> None:
        inputs = [*self.files, *self.conversions, *self.settings.files(self.config)]
        with ExitStack() as stack:
            outputs = stack.enter_context(open_outputs(self.targets, inputs, hold_streams=True))
            if "--rejected" in outputs:
                outputs["--rejected"].write(REJECTED_HEADER)
            scan = _Scan(self, clicks, source, outputs, stack)
            writing = (
                scan.live()
                if not self.settings.reviews
                else scan.archived()
                if self.archive
                else scan.reviewed()
            )
            notes = [*scan.notes, *self._notes_on_period(writing.data), *notes_on(clicks, scan.engine)]
            origin = Origin(self.name, clicks.mapping, notes, scan.warnings)
            writing.finish(origin)
        console = summary.console_beside(self.targets)
        summary.print_summary(console, writing.data, origin.warnings)
        summary.print_rejections(console, scan.conversions.rejections, "conversion")
        console.print()
        summary.print_origin(console, origin)
        summary.print_written(console, self.targets)
        summary.print_lines(console, scan.done)
        if not any(self.targets.values()):
            console.print("\nAdd --report report.html for the evidence, or --out flags.jsonl for every flag.")

    def _notes_on_period(self, data: ReportData) -> list[str]:
        """Raises UsageError if it holds none of the clicks: an empty bill would look like a clean one."""
        if not self.period.bounded:
            return []
        if data.history and data.bill().is_empty():
            raise UsageError(
                f"{self.name}: all {counted(data.history, 'click')} lie outside the period "
                f"{bounds(self.period)}. Change --from and --to, which are event times"
            )
        notes = [f"This covers the clicks {bounds(self.period)}."]
        if len(data.incidents):
            notes.append("An incident that reaches into that period is shown whole.")
        if data.rejections:
            notes.append("Rejected records are those of the whole input.")
        return notes


class _Scan:
    """One reading of the files, in one of three ways. What it holds open lasts as long as `stack`."""

    def __init__(
        self,
        job: ScanJob,
        clicks: ClickSource,
        source: ConversionSource | None,
        outputs: dict[str, BinaryIO],
        stack: ExitStack,
    ) -> None:
        self._job, self._clicks, self._source, self._outputs, self._stack = (
            job,
            clicks,
            source,
            outputs,
            stack,
        )
        self._scratch = Path(stack.enter_context(TemporaryDirectory(prefix="detector-")))
        self.conversions = Conversions(source, Privacy(job.settings), outputs.get("--rejected"))
        self.engine = new_engine(job.settings)
        self._progress = stack.enter_context(Progress(summary.new_console(stderr=True)))
        self.notes, self.warnings, self.done = list[str](), list[str](), list[str]()

    def live(self) -> Writing:
        job, addition = self._job, self._addition()
        writing = Writing(job.settings, self._outputs, self._scratch, job.period, job.publisher)
        for batch, verdicts in self._progress.judging(self._clicks, self.engine, then="adding up"):
            writing.recorder.add(batch, verdicts)
            if addition:
                addition.add_clicks(batch, verdicts)
        writing.recorder.add_incidents(self.engine.close_incidents())
        if addition:
            self._commit(addition)
        elif job.conversions:
            self.warnings.append("--conversions has no effect, since the review is off.")
        if job.targets["--findings"]:
            self.warnings.append("--findings is left empty, since the review is off.")
        return writing

    def reviewed(self) -> Writing:
        from detector.review.replay import reviewed

        job, judged = self._job, self._progress.judging(self._clicks, self.engine, then="reviewing")
        events = "--out" in self._outputs or Privacy(job.settings).hides_anything
        outcome, batches = self._stack.enter_context(
            reviewed(
                job.settings,
                judged,
                self.conversions,
                start_us=job.period.start_us,
                end_us=job.period.end_us,
                events=events,
            )
        )
        writing = Writing(job.settings, self._outputs, self._scratch, job.period, job.publisher, outcome)
        self._record(writing, outcome, batches)
        return writing

    def archived(self) -> Writing:
        """The clicks are reviewed as the archive holds them, so that its later reviews agree."""
        from detector.archive.reading import Archive
        from detector.archive.statements import is_kept
        from detector.archive.turns import taking_turn
        from detector.archive.view import View
        from detector.notifications import Notifier
        from detector.review.spool import Spool
        from detector.settlement.basis import basis_now
        from detector.settlement.settling import Settlement
        from detector.settlement.telling import tell

        job, notifier, addition = self._job, Notifier(self._job.settings), self._addition()
        assert job.archive and addition
        spool = Spool(self._scratch / "judged", events="--out" in self._outputs, bulky=True)
        for judged in self._progress.judging(self._clicks, self.engine, then="archiving and reviewing"):
            spool.add(*addition.add_clicks(*judged))
        added = self._commit(addition)
        self._stack.enter_context(taking_turn(job.archive))
        archive = Archive(job.archive, Archive(job.archive).cut.only(added.sources))
        view = View(archive, job.settings)
        basis = basis_now(archive, view, job.period, all_history=True)
        settlement = Settlement(archive, view.settings, basis, self._scratch)
        outcome = settlement.review(map(added.placed, spool), archive.conversions())
        publisher = job.publisher and view.candidates("publisher_id", job.publisher)[0]
        writing = Writing(
            view.settings, self._outputs, self._scratch, job.period, publisher, outcome, settlement.decisions
        )
        findings = self._record(writing, outcome, settlement.replay(map(added.placed, spool), outcome))
        if writing.data.bill().is_empty():
            return writing
        statement = settlement.statement(writing.data, "scan")
        if not is_kept(archive.store, statement):
            settlement.keep(statement, outcome, findings)
        self.notes.append(f"This is the archive's statement {statement.statement_id}.")
        self.done += tell(archive.store, statement, view.settings, notifier, publishing=False)
        return writing

    def _record(
        self, writing: Writing, outcome: "Outcome", batches: Iterable["ReviewedBatch"]
    ) -> list[FindingMessage]:
        for each in self._progress.replaying(batches):
            writing.recorder.add_reviewed(each.batch, each.verdicts, each.findings, each.overturns)
        self.notes += self.conversions.notes(outcome.conversions)
        self.warnings += self.conversions.warnings(outcome.conversions, self._clicks.mapping)
        return writing.findings()

    def _addition(self) -> "Addition | None":
        """With the conversions in it."""
        if not self._job.archive:
            return None
        from detector.archive.files import adding

        contents = self._clicks.contents | (self._source.contents if self._source else {})
        addition = self._stack.enter_context(adding(self._job.archive, self._job.settings, contents))
        for frame in self.conversions:
            addition.add_conversions(frame)
        return addition

    def _commit(self, addition: "Addition") -> "Added":
        from detector.scan.archiving import added_sentence

        assert self._job.archive
        added = addition.commit()
        self.done.append(added_sentence(added, self._job.archive))
        return added
