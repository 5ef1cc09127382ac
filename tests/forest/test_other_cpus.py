"""The scoring tests again, with the kernels compiled for CPUs that have narrower vectors."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from llvmlite import binding

PROPERTY = f"{Path(__file__).with_name('test_scoring.py')}::test_scores_equal_a_plain_walk"


CPUS = ["generic", "haswell"] if binding.get_host_cpu_features().get("avx2") else ["generic"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By CPU: the finished test run and its cache. Compiling is most of the work, so they run at once."""

    def run(cpu, cache):
        compiler = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(cache)}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", PROPERTY]
        return subprocess.run(
            command, env=os.environ | compiler, capture_output=True, text=True, timeout=300
        ), cache

    with ThreadPoolExecutor() as pool:
        return dict(zip(CPUS, pool.map(run, CPUS, map(tmp_path_factory.mktemp, CPUS)), strict=True))


@pytest.mark.parametrize("cpu", CPUS)
def test_scores_equal_a_plain_walk_on(cpu, runs):
    run, cache = runs[cpu]
    assert run.returncode == 0, run.stdout + run.stderr
    assert list(cache.rglob("blocks._sum_leaves*")), "the fast path was not compiled afresh"
