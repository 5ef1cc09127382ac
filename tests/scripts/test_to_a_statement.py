import re
import subprocess
import sys

import pytest

from detector.archive.statements import latest_review
from tests.archived import read_directly
from tests.broker import SCRIPT, require

pytestmark = pytest.mark.cluster


def run(name, *arguments, cwd):
    done = subprocess.run(
        [sys.executable, SCRIPT.with_name(name), *arguments],
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=1500,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_demo_goes_from_a_broker_to_a_statement(tmp_path):
    require("java"), require("mvn")
    done = run("demo-kafka", "--rate=2", "--archive=kept", cwd=tmp_path)

    clicks, conversions = (
        int(each.replace(",", "")) for each in re.findall(r"([\d,]+) simulated c", done.stderr)
    )
    statement = latest_review(tmp_path / "kept")
    assert statement.clicks["gross"] == clicks
    assert len(read_directly(tmp_path / "kept", "conversions")) == conversions > 0
    assert statement.holds and 0 < statement.cost_micros["net"] < statement.cost_micros["gross"]
    assert statement.statement_id in done.stdout and "incident  " in done.stdout
    assert statement.statement_id in (tmp_path / "report.html").read_text()


def test_a_day_through_kills_and_shared_partitions_is_reviewed_as_a_scan_is(tmp_path):
    done = run("chaos_archive.py", "--hours=24", "--faults=4", cwd=tmp_path)
    assert done.stdout.count(": 0 rows lost or doubled") == 2
