"""The worked example of docs/signals.md, added to the package as a user would add it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.traffic import bots, crowd, engine, mixed

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/signals.md").read_text()

CARRY_ON = """
import numpy as np
from tests.traffic import bots, engine, judged

judge = engine(state__memory_mb=1)
judge.restore_state(dict(np.load(sys.argv[1] + "/state.npz")))
print(judged(bots(1, 1, 3600, 3601), judge)["codes"][0][0])
"""


def test_one_file_adds_a_signal_and_saved_counts_outlive_it(tmp_path):
    signal, program = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "device_countries.py").write_text(signal)
    judge = engine(state__memory_mb=1)
    judge.process(mixed(crowd(3000, 3600), bots(1, 60, 1800, 3600)))
    np.savez(tmp_path / "state.npz", **judge.export_state())

    added = "import sys, detector.signals\ndetector.signals.__path__.append(sys.argv[1])\n"
    command = [sys.executable, "-c", added + program + CARRY_ON, tmp_path]
    sentence, code = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert f"prints `{sentence}`" in PAGE
    assert code == "device_rate"
