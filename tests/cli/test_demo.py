import io
import re

import polars as pl
from rich.console import Console
from typer.testing import CliRunner

from detector.api import new_engine
from detector.cli.main import app
from detector.demo import play
from detector.demo.answer import print_answer
from detector.settings import load_settings


def test_without_a_terminal_it_ends_on_the_answer_that_the_report_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(play, "HOURS", 3)
    output = CliRunner().invoke(app, ["demo"], catch_exceptions=False).stdout
    assert "\x1b" not in output
    steps = ["The live pass", "The review", "Hold payment", "The case against", "simulator's truth", "Wrote"]
    assert sorted(steps, key=output.index) == steps
    assert output[: output.index("Hold payment")].count("\n") <= 12

    holds = pl.read_csv("report-publishers.csv").filter(advice="hold")
    assert f"Hold payment on {len(holds)} publishers, blamed for {holds['blamed_cost'].sum():,.2f}" in output
    accused, evidence = re.search(r"The case against (\w+).*\n +- ([\w%, ]{20})", output).groups()
    assert accused in holds["publisher_id"]
    assert evidence in (tmp_path / "report.html").read_text()
    live, reviewed = map(float, re.search(r"fraud money caught +([\d.]+)% +([\d.]+)%", output).groups())
    assert reviewed > live > 0


def test_the_live_view_fits_a_small_terminal_and_the_review_can_be_left_out(monkeypatch):
    monkeypatch.setattr(play, "HOURS", 1)
    monkeypatch.setenv("TERM", "xterm")
    screen, settings = io.StringIO(), load_settings(None, {"review.enabled": False})
    console = Console(file=screen, force_terminal=True, force_interactive=True, width=80, height=24)
    evaluation, data = play.play(console, new_engine(settings), seed=1, seconds=0)
    shown = re.sub(r"\x1b\[[?\d;]*\w", "", screen.getvalue())
    assert shown.count("clicks flagged") > 10
    pictures = [picture.splitlines() for picture in shown.split("\r") if "clicks flagged" in picture]
    assert max(map(len, pictures)) <= 18
    assert max(len(line) for picture in pictures for line in picture) <= 80
    assert re.search(r"\d clicks  since \d\d:\d\d", shown)

    print_answer(console, data, evaluation)
    assert "fraud money caught" in screen.getvalue()
    assert "The review" not in screen.getvalue()
