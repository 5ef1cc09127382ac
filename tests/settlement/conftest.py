import shutil
from contextlib import chdir

import pytest

from tests.settlement.market import detector, two_days

SCAN = ("scan", "clicks.parquet", "--conversions", "conversions.parquet", "--archive", "archive")


@pytest.fixture(scope="session")
def market():
    return two_days()


@pytest.fixture(scope="session")
def scanned(tmp_path_factory, market):
    folder, (clicks, conversions) = tmp_path_factory.mktemp("scanned"), market
    with chdir(folder):
        clicks.drop("label").write_parquet("clicks.parquet")
        conversions.write_parquet("conversions.parquet")
        detector(*SCAN, "--report", "scan.html", "--findings", "scan.jsonl", "--scores", "scan.csv")
    return folder


@pytest.fixture
def folder(scanned, tmp_path, monkeypatch):
    """The working folder: a copy of that in which the market was scanned into `archive`."""
    shutil.copytree(scanned, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path
