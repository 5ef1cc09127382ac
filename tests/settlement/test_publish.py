import json

import pytest

from detector.kafka.reader import read_to_end
from detector.settings import load_settings
from tests.settlement.market import DAY_2, SIGNED, overturn, review

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.cluster
def test_the_topics_open_findings_charge_each_click_once(broker):
    topic = broker.name()
    kafka = load_settings(None, {"kafka.bootstrap_servers": broker.address}).kafka
    options = "--publish", "--bootstrap-servers", broker.address, "--output-topic", topic

    def published():
        latest = {}
        for records in read_to_end(kafka, topic):
            assert records.headers(0) == {"type": b"finding"}
            latest |= {
                key.decode(): json.loads(value)
                for key, value in zip(records.keys(), records.values(), strict=True)
            }
        return latest

    whole = review(*options)[2]
    assert published() == {each["finding_id"]: each for each in whole.values()}
    [bot] = (each for subject, each in whole.items() if subject != "publisher:news")
    news = whole["publisher:news"]

    overturn("--finding", bot["finding_id"], *SIGNED)
    second = review(*options, "--from", DAY_2)[2]["publisher:news"]
    now = published()
    assert now[news["finding_id"]]["replaced_by"] == second["finding_id"]
    assert now[news["finding_id"]]["cost_micros"] + second["cost_micros"] == news["cost_micros"]
    assert now[bot["finding_id"]]["end"] < DAY_2

    output, _, [*subjects] = review(*options, "--from", "2027-01-01")
    statuses = {key: (each["status"], each["clicks"]) for key, each in published().items()}
    assert subjects == ["publisher:news"]
    assert statuses.pop(bot["finding_id"]) == ("overturned", 0)
    assert statuses.pop(news["finding_id"]) == statuses.pop(second["finding_id"]) == ("withdrawn", 0)
    assert list(statuses.values()) == [("open", news["clicks"])]
    assert "1 open" in output
