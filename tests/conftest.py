import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds talkingdata.csv.gz and outliers/."""
    folder = os.environ.get("DETECTOR_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("DETECTOR_TEST_DATA does not name the folder of real data")
    return Path(folder)
