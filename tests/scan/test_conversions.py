import pytest

from detector.files import open_conversions
from detector.messages.privacy import Privacy
from detector.review.conversions import Joined
from detector.scan.conversions import Conversions
from detector.settings import load_settings


@pytest.mark.parametrize(
    ("rows", "mapping", "cause"),
    [
        (["other,1798884100"], {"click_id": "id"}, "no click has any of their ids"),
        (["k1,1798884100"], {}, "no click has a click_id"),
        ([], {"click_id": "id"}, "the files hold none"),
    ],
)
def test_a_warning_says_why_none_joined(tmp_path, rows, mapping, cause):
    settings = load_settings(None, None)
    (path := tmp_path / "won.csv").write_text("\n".join(["click_id,timestamp", *rows]))
    conversions = Conversions(open_conversions([path], settings.input), Privacy(settings), None)
    read = sum(map(len, conversions))
    [warning] = conversions.warnings(Joined(read, 0, 0, read), mapping)
    assert cause in warning
    assert "Without conversions the review" in warning
    assert conversions.warnings(Joined(1, 1, 0, 0), mapping) == []
