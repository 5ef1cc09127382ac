"""The scoring tests again, with the kernels compiled for CPUs that have narrower vectors."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

PROPERTY = f"{Path(__file__).with_name('test_scoring.py')}::test_scores_equal_a_plain_walk"


@pytest.mark.parametrize(("cpu", "needs"), [("generic", None), ("haswell", "avx2")])
def test_scores_equal_a_plain_walk_on(cpu, needs, tmp_path):
    if needs and not binding.get_host_cpu_features().get(needs):
        pytest.skip(f"this CPU lacks {needs}")
    compiler = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", PROPERTY],
        env=os.environ | compiler,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert list(tmp_path.rglob("blocks._sum_leaves*")), "the fast path was not compiled afresh"
