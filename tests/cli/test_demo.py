import io
import re

from rich.console import Console
from typer.testing import CliRunner

from detector.api import new_engine
from detector.cli.main import app
from detector.report import demo
from detector.report.findings import Findings
from detector.settings import load_settings


def test_without_a_terminal_it_prints_plain_lines_and_writes_the_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = CliRunner().invoke(app, ["demo"], catch_exceptions=False).stdout
    assert "\x1b" not in output
    assert re.search(r"(?m)^\d\d:\d\d:\d\d  \w+:", output)
    assert float(re.search(r"Caught ([\d.]+)% of fraudulent", output)[1]) > 60
    assert "of honest clicks" in output
    assert re.search(r"Hold payment on \d+ publishers", output)[0] in (tmp_path / "report.html").read_text()


def test_the_live_view_fits_a_small_terminal(monkeypatch):
    monkeypatch.setattr(demo, "HOURS", 1)
    monkeypatch.setenv("TERM", "xterm")
    screen, settings = io.StringIO(), load_settings()
    console = Console(file=screen, force_terminal=True, force_interactive=True, width=80, height=24)
    demo.play(console, new_engine(settings), Findings(settings), seed=1, seconds=0)
    shown = re.sub(r"\x1b\[[?\d;]*\w", "", screen.getvalue())
    assert "warming up" in shown
    last = shown[shown.rindex(" Simulated traffic") :].rstrip("\n").splitlines()
    assert len(last) <= 22
    assert max(map(len, last)) <= 80
    assert re.search(r"\d clicks  since \d\d:\d\d", "".join(last))
