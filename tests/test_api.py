import subprocess
import sys

import polars as pl
import pytest

from detector import Detector, Settings
from tests.traffic import bots, crowd, mixed

SMALL = {"state.memory_mb": 8}


def test_dicts_and_frames_get_the_same_table():
    frame = mixed(crowd(3000), bots(1, 100, 6000, 7200)).drop("label", "rejection", "skipped")
    table = Detector(SMALL).process(frame)
    assert table.columns == ["row", "click_id", "score", "verdict", "reasons", "category"]
    assert table["score"].null_count() == 2000
    assert (table["verdict"] == "suspicious").sum() > 60
    assert table.equals(Detector(SMALL).process(frame.to_dicts()))


def test_it_remembers_from_call_to_call_and_explains():
    detector, click = Detector(SMALL), {"timestamp": 1_798_884_000, "ip": "9.9.9.9", "click_id": 7}
    assert detector.process([click]).row(0) == (0, "7", None, "valid", None, None)
    assert detector.process([]).schema["score"] == pl.Float64
    assert detector.process([{"ip": "9.9.9.9"}, click])["verdict"].to_list() == ["rejected", "invalid"]
    assert [reason.entity for reason in detector.reasons[2]] == ["click:7"]
    assert detector.status().warm_up_left == 1998


def test_settings_come_as_an_object_a_dict_or_a_file(tmp_path):
    (tmp_path / "d.toml").write_text("[training]\nwarm_up_clicks = 700")
    assert Detector(config=tmp_path / "d.toml").status().warm_up_left == 700
    assert Detector({"training": {"warm_up_clicks": 800}}).status().warm_up_left == 800
    assert Detector(Settings(training={"warm_up_clicks": 900})).status().warm_up_left == 900
    with pytest.raises(ValueError, match=r"forest\.trees"):
        Detector({"forest.trees": 0})


def test_help_loads_no_heavy_library():
    code = "import sys, detector.cli.main; print({'numba', 'polars', 'pydantic', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
