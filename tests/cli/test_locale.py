import json
import os
import subprocess
import sys

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_an_ascii_locale_loses_no_letter_of_names_ids_or_arguments(tmp_path):
    rows = "".join(f"{1798891200 + n},10.0.0.{n},café日本,Googlebot/2.1\n" for n in range(20))
    arguments = ["scan", "-", "clické.csv", "--map", "timestamp=Zeit é", "--out", "flägs"]
    (tmp_path / "clické.csv").write_text(header := "Zeit é,ip,pub,ua\n", "utf-8")
    result = subprocess.run(
        [sys.executable, "-m", "detector", *arguments],
        cwd=tmp_path,
        env=os.environ | ASCII,
        input=(header + rows).encode(),
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr
    assert "café日本" in result.stdout.decode()
    assert json.loads((tmp_path / "flägs").read_bytes().splitlines()[0])["publisher_id"] == "café日本"
