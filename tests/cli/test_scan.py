import json
import os
import re
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from typer.testing import CliRunner

from detector.cli.main import app
from detector.errors import UsageError
from detector.simulation import simulate

SMALL = ["--set", "state.memory_mb=8"]
LIVE = ["--set", "review.enabled=false"]
TINY = "Click Time,IP Address,site_id\n" + "".join(
    f"2027-01-02T10:00:{n:02}Z,192.0.2.{n},a\n" for n in range(30)
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.csv").write_text(TINY)
    return tmp_path


@pytest.fixture(scope="module")
def clicks():
    frame = pl.concat(simulate(seed=4, clicks=8000, rate=5, attacks="blatant", lookalikes="double_click"))
    return frame.unique("timestamp", keep="first", maintain_order=True)


def scan(*arguments, **options):
    result = CliRunner().invoke(app, ["scan", *SMALL, *arguments], catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result


def test_without_the_review_every_output_tells_of_the_live_verdicts(clicks, folder):
    clicks.write_csv("clicks.csv")
    outputs = ["--out", "flags.jsonl", "--scores", "scores.csv", "--report", "clicks.html"]
    unused = ["--conversions", "absent.csv", "--findings", "findings.jsonl"]
    output = scan("clicks.csv", *outputs, *unused, *LIVE).stdout
    assert re.search(r"(?s)Unreviewed.*--conversions has no effect.*--findings is left empty", output)
    scores = pl.read_csv("scores.csv", schema_overrides={"click_id": pl.String})
    assert scores["row"].to_list() == list(range(len(clicks)))
    assert scores["click_id"].equals(clicks["click_id"])
    assert scores["score"].null_count() == 0

    flags = [json.loads(line) for line in (folder / "flags.jsonl").read_text().splitlines()]
    assert len(flags) > 100
    assert scores.filter(pl.col("verdict") != "valid").select("row", "verdict", "reasons").rows() == [
        (flag["source"]["row"], flag["verdict"], ";".join(reason["code"] for reason in flag["reasons"]))
        for flag in flags
    ]
    assert all(flag["click"]["click_id"] == flag["click_id"] for flag in flags)

    table = pl.read_csv("clicks-publishers.csv")
    assert table["gross_cost"].sum() == pytest.approx(clicks["cost"].sum())
    assert table["unbillable_clicks"].sum() == sum(flag["unbillable"] for flag in flags) > 0
    assert table["net_clicks"].sum() == len(clicks) - len(flags)
    headline = f"Hold payment on {(table['advice'] == 'hold').sum()} publisher"
    assert headline in output
    assert headline in (folder / "clicks.html").read_text()
    assert "were scored by the first model" in output


def test_disorder_found_late_gives_the_sorted_verdicts_once_and_in_input_order(clicks):
    clicks.write_csv("all.csv")
    clicks[3000:].write_csv("later.csv")
    clicks[:3000].write_parquet("earlier.parquet")
    ordered = scan("all.csv", "--scores", "-", *LIVE)
    swapped = scan("later.csv", "earlier.parquet", "--scores", "-", *LIVE)
    expected, scores = (pl.read_csv(result.stdout_bytes) for result in (ordered, swapped))
    assert scores.equals(pl.concat([expected[3000:], expected[:3000]]).with_columns(row=expected["row"]))
    assert "sorted first" in swapped.stderr


def test_a_publishers_page_has_no_address_or_device_and_no_other_publisher(clicks, folder):
    clicks.write_csv("clicks.csv")
    publisher = clicks.filter(label="flood")["publisher_id"][0]
    scan("clicks.csv", "--report", "page.html", "--publisher", publisher, *LIVE)
    sent = (folder / "page.html").read_text() + (folder / "page-publishers.csv").read_text()
    assert f"of your {len(clicks.filter(publisher_id=publisher)):,} clicks" in sent
    assert 'id="incidents"' in sent
    secrets = pl.concat([clicks["ip"], clicks["device_id"], clicks["publisher_id"]]).drop_nulls().unique()
    assert set(
        pl.Series([sent]).str.extract_many(secrets.filter(secrets.str.len_chars() > 5).to_list())[0]
    ) <= {publisher}


def test_a_short_file_from_standard_input_gets_an_answer_and_says_how():
    output = scan("-", input=TINY).stdout
    assert "timestamp=Click Time, ip=IP Address, publisher_id=site_id" in output
    assert "shorter than the warm-up" in output
    assert "No conversions were given" in output
    assert "30 clicks, 2027-01-02 10:00:00 to 10:00:29 UTC" in output


def test_a_click_id_that_is_the_same_for_all_is_pointed_out(folder):
    (folder / "same.csv").write_text(TINY.replace("site_id", "click_id"))
    assert "96.7% of the clicks repeat an earlier click id" in scan("same.csv", *LIVE).output
    assert "repeat an earlier" not in scan("tiny.csv", *LIVE).output


def test_with_the_forests_off_only_rules_flag_and_nothing_is_reviewed(clicks):
    clicks.write_csv("clicks.csv")
    scan("clicks.csv", "--scores", "scores.csv", "--set", "forest.enabled=false")
    assert set(pl.read_csv("scores.csv", infer_schema=False)["verdict"]) == {"valid", "invalid"}


def test_rejected_rows_are_named_and_keep_their_place(folder):
    (folder / "bad.csv").write_text(
        TINY + "soon,192.0.2.1,a\n2027-01-02T10:01:00Z,,a\n2027-01-02T10:01:00Z,::1,a\n"
    )
    output = scan(
        "bad.csv", "--scores", "scores.csv", "--rejected", "rejected.csv", "--report", "r.html"
    ).stdout
    for text in (output, (folder / "r.html").read_text()):
        assert re.search(r"bad.csv, line 32.*not a time.*soon", text)
        assert re.search(r"bad.csv, line 33.*no ip or device_id", text)
    assert pl.read_csv("scores.csv")["verdict"][-3:].to_list() == ["rejected", "rejected", "valid"]
    assert pl.read_csv("rejected.csv")["line"].to_list() == [32, 33]


def test_markup_and_escapes_in_clicks_reach_the_terminal_as_text(folder):
    rows = (f"{1798884000 + n},192.0.2.1,Googlebot/2.1,[/b]:smile:\x1b[2J\n" for n in range(0, 90, 3))
    (folder / "odd.csv").write_text("ts,ip,ua,publisher_id\n" + "".join(rows))
    (folder / "lists.toml").write_text('[[deny]]\npublishers = ["[/b]:smile:\\u001b[2J"]')
    output = scan("odd.csv", "--set", "rules.lists=lists.toml", *LIVE, color=True).stdout
    assert r"[/b]:smile:\x1b[2J" in output
    assert "\x1b" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--scores", "./tiny.csv"], "also an input"),
        (["--out", "same", "--scores", "same"], "target of --out"),
        (["--publisher", "a"], "add --report"),
        (["--conversions", "-", "--conversions", "-"], "only once"),
        (["--conversions", "absent.csv"], "absent.csv"),
        (["--findings", "tiny.csv"], "also an input"),
        (["--scores", "scores.csv", "--from", "2027-02-01", *LIVE], "all 30 clicks lie outside the period"),
        (["--out", "flags.jsonl", "--report", "r.html", "--publisher", "b", *LIVE], "no click has"),
        (["--out", "flags.jsonl", "--map", "ip=nowhere"], "no column"),
    ],
)
def test_a_refusal_leaves_the_folder_as_it_was(folder, arguments, message):
    with pytest.raises(UsageError, match=message):
        scan("tiny.csv", *arguments)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"tiny.csv": TINY}


def test_being_stopped_leaves_no_draft(folder):
    os.mkfifo("unread")  # opening it blocks the scan, once the draft of --out exists
    command = [sys.executable, "-m", "detector", "scan", "tiny.csv", "--out", "flags", "--scores", "unread"]
    with subprocess.Popen(command) as process:
        while not list(folder.glob(".flags*")) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert sorted(path.name for path in folder.iterdir()) == ["tiny.csv", "unread"]


def test_every_talkingdata_row_is_accounted_for(real_data):
    result = scan(str(real_data / "talkingdata.csv.gz"), "--preset", "talkingdata", "--scores", "-", *LIVE)
    assert "196,723 clicks" in result.stderr
    assert pl.read_csv(result.stdout_bytes)["row"].to_list() == list(range(196_723))
