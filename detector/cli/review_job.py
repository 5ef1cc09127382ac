"""The steps of `detector review`. They are apart from the command so that `--help` need not import them."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rich.console import Console

from detector.archive.blocked import keep_blocked
from detector.archive.reading import Archive
from detector.archive.statements import Basis, Statement, read_statement, summaries
from detector.archive.turns import taking_turn
from detector.archive.view import View
from detector.billing.period import Period
from detector.errors import DetectorError, UsageError
from detector.notifications import Notifier
from detector.outputs.opening import open_outputs
from detector.report import summary, wording
from detector.report.wording import counted, moment, money
from detector.scan.progress import Progress
from detector.scan.writing import Writing
from detector.settings import Settings
from detector.settlement.basis import basis_now, release, settings_then
from detector.settlement.blocklist import LISTS, PLAIN, Blocklist, blocklist_targets
from detector.settlement.pages import INDEX, Pages
from detector.settlement.settling import Judged, Settlement
from detector.settlement.telling import tell
from detector.units import DAY_US


@dataclass(frozen=True)
class ReviewJob:
    settings: Settings
    root: Path
    config: Path | None
    targets: dict[str, Path | None]
    """Output files, by their options."""
    publisher: str | None
    pages: Path | None
    blocklist: Path | None

    def review(self, period: Period, *, keeping: bool, publishing: bool) -> None:
        notifier = Notifier(self.settings)
        with ExitStack() as turn:
            if keeping:
                turn.enter_context(taking_turn(self.root))
            archive = Archive(self.root)
            view = View(archive, self.settings)
            basis = basis_now(archive, view, period)
            statement = self._run(archive, view, basis, turn=turn if keeping else None)
        if keeping and (publishing or notifier.receivers):
            with taking_turn(self.root):
                told = tell(archive.store, statement, view.settings, notifier, publishing=publishing)
            summary.print_lines(self._console, told)

    def reproduce(self, statement_id: str) -> None:
        original = read_statement(Archive(self.root).store, statement_id)
        archive = Archive(self.root, original.basis.cut)
        view = View(archive, settings_then(original.basis, self.settings))
        self._run(archive, view, original.basis, original=original)

    def list_statements(self) -> None:
        table = summary.plain_table("statement", "made (UTC)", "clicks of", ">net", ">holds", ">missing")
        for each in summaries(Archive(self.root).store):
            net = each.cost_micros["net"]
            table.add_row(
                each.statement_id,
                moment(each.made_us),
                wording.period(each.start_us, each.end_us),
                money(net) if each.cost_micros["gross"] else counted(each.clicks["net"], "click"),
                f"{each.holds:,}",
                f"{each.gaps:,}",
            )
        self._console.print(table if table.rows else "No review has run.")

    @property
    def _console(self) -> Console:
        return summary.console_beside(self.targets)

    def _run(
        self,
        archive: Archive,
        view: View,
        basis: Basis,
        *,
        turn: ExitStack | None = None,
        original: Statement | None = None,
    ) -> Statement:
        """Only with a `turn` does it change the archive."""
        settings, blocklists = view.settings, blocklist_targets(self.blocklist)
        targets, inputs = self.targets | blocklists, settings.files(self.config)
        # Today's block list is a file of `rules.lists`, and is there to be replaced.
        inputs = [
            path
            for path in inputs
            if not any(each and each.resolve() == path.resolve() for each in blocklists.values())
        ]
        self._make_pages_folder()
        with ExitStack() as stack:
            outputs = stack.enter_context(open_outputs(targets, inputs, hold_streams=True))
            if turn:
                # It ends before anything is printed, since a pipe's reader may be slow, or may overturn.
                stack.push(turn)
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="detector-")))
            progress = stack.enter_context(Progress(summary.new_console(stderr=True)))
            settlement = Settlement(archive, settings, basis, scratch)
            period, dimensions = settlement.period, settings.review.dimensions
            first_us, stop_us = period.widened(settings.review.history_days * DAY_US)
            judged = progress.reading(archive.batches(first_us, stop_us, dimensions), then="reviewing")
            outcome = settlement.review(judged, archive.conversions(first_us), blocking=bool(blocklists))
            billed = settlement.coverage.billed_clicks()

            publisher = self.publisher and view.candidates("publisher_id", self.publisher)[0]
            writing = Writing(settings, outputs, scratch, Period(), publisher, outcome, settlement.decisions)
            writing.data.history = settlement.clicks - billed
            pages = Pages(settings, scratch, outcome, settlement.decisions) if self.pages else None
            blocklist = Blocklist(archive.store, view, outcome, settlement.decisions) if blocklists else None
            judged = archive.batches(period.start_us, period.end_us, dimensions)
            batches = settlement.replay(_numbered(judged), outcome, settlement.earlier_clicks)
            for each in progress.replaying(batches, billed):
                writing.recorder.add_reviewed(each.batch, each.verdicts, each.findings, each.overturns)
                if pages:
                    pages.add(each)
                if blocklist:
                    blocklist.add(each)
            findings, statement = writing.findings(), settlement.statement(writing.data, "review")
            if original:
                _require_same(archive, original, statement)
                statement = original
            origin = settlement.origin(statement, outcome, kept=bool(turn), reproduced=bool(original))
            writing.finish(origin)
            done = []
            if blocklist:
                entries = blocklist.entries(statement.end_us)
                outputs[LISTS].write(blocklist.as_lists(entries))
                outputs[PLAIN].write(blocklist.as_text(entries))
                done += blocklist.notes(entries)
            if turn:
                settlement.keep(statement, outcome, findings)
                if blocklist:
                    keep_blocked(archive.store, entries)
            if pages and self.pages:
                count = pages.write(self.pages, findings, origin, inputs)
                done.append(f"Wrote the pages of {counted(count, 'publisher')}; see {self.pages / INDEX}")
        console = self._console
        summary.print_summary(console, writing.data, origin.warnings)
        console.print()
        summary.print_origin(console, origin)
        summary.print_written(console, targets)
        summary.print_lines(console, done)
        return statement

    def _make_pages_folder(self) -> None:
        if self.pages:
            try:
                self.pages.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UsageError(f"--pages {self.pages}: {error.strerror}") from None


def _numbered(judged: Judged) -> Judged:
    """With the `row` of `scores.csv`."""
    rows = 0
    for batch, verdicts in judged:
        yield replace(batch, frame=batch.frame.with_row_index("row", rows)), verdicts
        rows += len(batch.frame)


def _require_same(archive: Archive, original: Statement, again: Statement) -> None:
    def amounts(statement: Statement) -> Counter[tuple[Any, ...]]:
        """Less the names, which today's settings may hide."""
        columns = [name for name in original.publishers[0] if name != "publisher_id"]
        return Counter(tuple(row.get(name) for name in columns) for row in statement.publishers)

    if amounts(original) == amounts(again):
        return
    if expired_us := archive.expired_since_cut_us:
        cause = f"retention has since deleted the clicks before {moment(expired_us)} UTC"
    elif original.basis.release != release():
        cause = f"it was made by release {original.basis.release}, and this is {release()}"
    elif original.made_by == "scan":
        cause = "`detector scan` made it, from the files as it read them. Scan them again"
    else:
        cause = "the archive's files or the program have changed"
    then, now = (money(each.cost_micros["net"]) for each in (original, again))
    raise DetectorError(
        f"statement {original.statement_id} cannot be reproduced: {cause}. Its net was {then}, and would be "
        f"{now}. Its amounts are on record in {archive.store.location('statements')}; no file was written"
    )
