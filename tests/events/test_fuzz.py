"""A short, seeded run of `fuzz`, in processes of its own because numba reads its settings once."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.events.fuzz import CHECKS

ROUNDS = 40


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("numba"))}

    def run(*arguments, environment=checked):
        return subprocess.run(
            [sys.executable, *arguments],
            env=os.environ | environment,
            cwd=Path(__file__).parents[2],
            capture_output=True,
            text=True,
        )

    return run


def test_the_scanners_agree_with_plain_readers_and_stay_in_bounds(python):
    result = python("-m", "tests.events.fuzz", "--rounds", str(ROUNDS))
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count(f": 0 of {ROUNDS} rounds failed") == len(CHECKS)


def test_it_refuses_to_run_without_bounds_checks(python):
    result = python("-m", "tests.events.fuzz", "--rounds", "1", environment={"NUMBA_BOUNDSCHECK": "0"})
    assert (result.returncode, result.stderr) == (1, "Bounds are not checked: set NUMBA_BOUNDSCHECK=1\n")


def test_a_vector_load_past_the_end_is_caught(python):
    without_core_file = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
    result = python("-c", f"{without_core_file}; from tests.events import fuzz; fuzz.read_past_the_fence()")
    assert -result.returncode in (signal.SIGSEGV, signal.SIGBUS), result.stderr
