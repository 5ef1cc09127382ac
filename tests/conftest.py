import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from numba.core import event

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


class _Holding(event.Listener):
    def __init__(self, lock):
        self._lock = lock

    def on_start(self, _):
        self._lock.acquire()

    def on_end(self, _):
        self._lock.release()


@pytest.fixture(scope="session", autouse=True)
def one_compiler_at_a_time(request, tmp_path_factory):
    """Parallel workers take turns, so that one compiles a kernel and the others load it from the cache."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if hasattr(request.config, "workerinput") else own
    with event.install_listener("numba:compiler_lock", _Holding(FileLock(shared / "compiler.lock"))):
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds talkingdata.csv.gz and outliers/."""
    folder = os.environ.get("DETECTOR_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DETECTOR_TEST_DATA does not name the folder of real data")
    return Path(folder)
