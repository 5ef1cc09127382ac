import json

import pytest
from typer.testing import CliRunner

from detector.cli.main import app
from detector.errors import UsageError

EMAIL = "Ann.Lee@example.org"
OUTPUTS = ["--out", "flags.jsonl", "--rejected", "rejected.csv", "--report", "report.html"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clicks = [
        {
            "ts": 1_798_884_000 + 5 * n,
            "ip": "203.0.113.77",
            "ua": "Googlebot/2.1",
            "device_id": EMAIL.lower(),
            "click_id": f"203_0_113_77-{n // 2}",
            "publisher_id": "site9",
            "url": "/c?u=ann.lee%2540example.org",
            "user": {"email": EMAIL},
        }
        for n in range(40)
    ]
    clicks += [{**clicks[-1], "ts": EMAIL}, {**clicks[-1], "cost": EMAIL}]
    (tmp_path / "clicks.jsonl").write_text("\n".join(map(json.dumps, clicks)))
    return tmp_path


def scan(names, *options):
    settings = ["--set", "state.memory_mb=8", "--set", f"output.drop_fields={names}"]
    result = CliRunner().invoke(app, ["scan", "clicks.jsonl", *settings, *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("options", [OUTPUTS, OUTPUTS[-2:]])
def test_nothing_that_is_written_or_printed_holds_a_hidden_value(folder, options):
    texts = [scan("user.email,ip", *options)]
    texts += [path.read_text() for path in folder.iterdir() if path.name != "clicks.jsonl"]
    assert "(hidden)" in texts[0]
    assert not [value for value in ("ann.lee", "113_77", "113.77") if value in str(texts).lower()]


def test_a_misspelt_name_is_refused_before_anything_is_written(folder):
    with pytest.raises(UsageError, match=r"`user.emial`.*Did you mean `user.email`"):
        scan("user.emial", *OUTPUTS)
    assert [path.name for path in folder.iterdir()] == ["clicks.jsonl"]
