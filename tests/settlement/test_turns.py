"""Commands that change an archive's statements, started while another is at work."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from detector.archive.decisions import read_log
from detector.archive.register import read_register
from detector.archive.statements import read_statement, summaries
from detector.archive.store import Store
from detector.errors import UsageError
from detector.notifications import Notifier
from detector.settings import load_settings
from detector.settlement import standing
from detector.settlement.telling import tell
from tests.settlement.market import DAY_2, SIGNED, detector, lines, review
from tests.webhook import webhook

pytestmark = pytest.mark.usefixtures("folder")


def test_a_review_and_an_overturn_wait_for_a_review_and_nothing_is_lost(monkeypatch):
    commands = [
        ["review", "--from", DAY_2, "--findings", "second.jsonl"],
        ["overturn", "--finding", lines("scan.jsonl")[0]["finding_id"], *SIGNED],
    ]
    others, keep_register = [], standing.keep_register

    def interrupted(*arguments):
        """The register has been read, so what another wrote now would be written over."""
        for command in commands:
            line = [sys.executable, "-m", "detector", *command, "--archive", "archive"]
            others.append(stack.enter_context(subprocess.Popen(line, stderr=subprocess.PIPE, text=True)))
        for other in others:
            assert "waiting for another review or overturn" in other.stderr.readline()
        detector("review", "--archive", "archive", "--dry-run", "--from", "2027-01-03T23:00")
        keep_register(*arguments)

    monkeypatch.setattr(standing, "keep_register", interrupted)
    with ExitStack() as stack:
        review("--from", "2027-01-02T01:00", "--to", DAY_2)
        assert [other.wait() for other in others] == [0, 0]
    store = Store(Path("archive"))
    raised = {each["finding_id"] for name in ("scan", "f", "second") for each in lines(f"{name}.jsonl")}
    assert read_register(store).findings.keys() == raised
    assert (len(summaries(store)), len(read_log(store))) == (3, 1)
    assert Path("archive/_lock").stat().st_mode & 0o777 == 0o600


def test_a_folder_that_is_no_archive_gets_no_lock():
    with pytest.raises(UsageError, match="no archive is there"):
        detector("review", "--archive", "elsewhere")
    assert not Path("elsewhere").exists()


def test_reviews_that_both_end_before_either_notifies_send_one_message():
    review("--from", "2027-01-02T05:00")
    store, least = Store(Path("archive")), lines("scan.jsonl")[1]["cost"] + 0.01
    with webhook() as receiver:
        settings = load_settings(None, {"notify.urls": receiver.url, "notify.min_cost": least})
        for each in summaries(store):
            statement = read_statement(store, each.statement_id)
            tell(store, statement, settings, Notifier(settings), publishing=False)
    assert (len(summaries(store)), len(receiver.received)) == (2, 1)
