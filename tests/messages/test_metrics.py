import json

from detector.engine.core import Engine
from detector.messages.metrics import Tally
from detector.settings import load_settings
from tests.judged import START_US, judged


def test_each_message_covers_the_clicks_since_the_last():
    status = Engine(load_settings(None, {"state.memory_mb": 1})).status()
    tally = Tally()
    verdicts = ["valid", "invalid", "suspicious", "unbillable", "rejected"]
    batch, verdicts = judged(
        [{"verdict": verdict, "cost": 0.1} for verdict in verdicts] + [{"verdict": "invalid"}]
    )
    tally.add(batch.frame, verdicts)
    first, second = (
        json.loads(tally.message(status=status, lag=9, now_us=START_US, worker="w")[1]) for _ in range(2)
    )
    assert first["counts"] == {
        "valid": 1,
        "invalid": 2,
        "suspicious": 1,
        "unbillable": 1,
        "rejected": 1,
        "skipped": 0,
    }
    assert (first["clicks"], first["flag_rate"], first["lag"]) == (5, 0.6, 9)
    assert (first["cost_flagged"], first["cost_unbillable"]) == (0.2, 0.1)
    assert (second["clicks"], second["flag_rate"], second["since"]) == (0, 0, first["timestamp"])
