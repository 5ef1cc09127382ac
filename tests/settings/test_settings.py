import runpy
from pathlib import Path

import pytest

from detector.cli.options import settings_from
from detector.errors import UsageError
from detector.settings import Settings, load_settings

ROOT = Path(__file__).parents[2]


def test_flags_win_over_the_environment_and_that_over_the_file(tmp_path, monkeypatch):
    (tmp_path / "d.toml").write_text("[forest]\ntrees = 10\nseed = 1\nsubsample_size = 64", "utf-8-sig")
    monkeypatch.setenv("DETECTOR_FOREST__TREES", "20")
    monkeypatch.setenv("DETECTOR_FOREST__SEED", "2")
    forest = settings_from(tmp_path / "d.toml", ["forest.trees=30"]).forest
    assert (forest.trees, forest.seed, forest.subsample_size) == (30, 2, 64)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("forest.tress=1", r"forest\.tress: no such setting\. Did you mean forest\.trees\?"),
        ("trees=1", r"trees: no such setting\. Did you mean forest\.trees\?"),
        ("_env_file=x", "_env_file: no such setting"),
        ("forest.trees=many", r"forest\.trees: it should be a valid integer"),
        ("forest.sensitivity=nan", r"forest\.sensitivity: "),
        ("forest.trees", "--set takes section.key=value"),
    ],
)
def test_a_bad_setting_is_refused_by_name(assignment, message):
    with pytest.raises(UsageError, match=message):
        settings_from(None, [assignment])


@pytest.mark.parametrize("name", ["DETECTOR_FORSET__TREES", "DETECTOR_KAFKA__SASL_PASWORD"])
def test_a_misspelt_variable_is_refused_without_its_value(monkeypatch, name):
    monkeypatch.setenv(name, "hunter2")
    with pytest.raises(UsageError, match="no such setting") as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)


def test_a_missing_or_broken_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"d\.toml: cannot read"):
        load_settings(tmp_path / "d.toml")
    (tmp_path / "d.toml").write_text("[forest]\ntrees = = 1")
    with pytest.raises(UsageError, match=r"d\.toml: .*line 2"):
        load_settings(tmp_path / "d.toml")


def test_the_reference_files_are_current():
    script = runpy.run_path(ROOT / "scripts/write_reference.py")
    assert script["CONFIG"].read_text() == script["config_text"](), "run scripts/write_reference.py"
    assert script["REASONS"].read_text() == script["reasons_text"](), "run scripts/write_reference.py"
    assert load_settings(script["CONFIG"]) == Settings()
