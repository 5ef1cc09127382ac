import json
import re
from contextlib import closing

from kafka import KafkaAdminClient
from typer.testing import CliRunner

from detector.cli.main import app
from detector.errors import UsageError
from detector.kafka.writer import Writer
from detector.settings.service import KafkaSettings


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)])


def test_a_file_s_fields_signals_and_bad_rows_are_shown(tmp_path):
    file = tmp_path / "clicks.csv"
    file.write_text("Click Time,IP Address,site_id,device\n1798891200,a,[red]\x1b[2Jx,m\nsoon,a,b,m\n")
    result = check(file)
    assert result.exit_code == 0
    assert "2 records: 1 click, 1 rejected" in " ".join(result.output.split())
    assert re.search(r"timestamp +Click Time +100% +1 +2027-01-02T12:00:00", result.output)
    assert re.search(r"user_agent +declared_crawler", result.output)
    assert "denied_publisher" not in result.output
    assert re.search(r"line 3 +timestamp is not a time: 'soon'", result.output)
    assert "--map device_id=device" in result.output
    assert r"[red]\x1b[2Jx" in result.output


def test_a_filter_that_leaves_nothing_fails(tmp_path):
    (tmp_path / "events.csv").write_text("ts,ip,kind\n1,a,view\n")
    result = check(tmp_path / "events.csv", "--set", "input.filter.kind=click")
    assert isinstance(result.exception, UsageError)
    assert "input.filter skips them all" in str(result.exception)


def test_a_topic_is_sampled_without_a_group(broker):
    topic = broker.topic(partitions=2)
    arguments = ("--bootstrap-servers", broker.address, "--input-topic", topic)
    assert "holds no records yet" in check(*arguments).output
    with Writer(KafkaSettings(bootstrap_servers=broker.address), topic) as writer:
        writer.write([json.dumps({"context": {"ip": "10.0.0.1"}}).encode()] * 9 + [b"garbage"])

    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        wrong = check(*arguments)
        right = check(*arguments, "--map", "ip=context.ip", "--set", f"kafka.group_id={topic}")
        assert topic not in str(admin.list_groups())
    assert isinstance(wrong.exception, UsageError)
    assert "Try --map ip=context.ip" in wrong.output
    assert right.exit_code == 0
    assert "9 clicks, 1 rejected" in right.output
    assert "the Kafka record's own time" in right.output


def test_conversions_are_joined_and_counted(tmp_path):
    (tmp_path / "clicks.csv").write_text(
        "ts,ip,click_id\n" + "".join(f"1798891200,a,{n}\n" for n in range(8))
    )
    rows = "1,1798891300\n1,1798891400\n2,1798891100\n77,1798891300\n78,1798891300\n79,1798891300\n3,\n"
    (tmp_path / "won.csv").write_text("Click ID,Install Time\n" + rows)
    result = check(tmp_path / "clicks.csv", "--conversions", tmp_path / "won.csv")
    assert result.exit_code == 0
    assert "6 conversions, 1 rejected" in result.output
    assert re.search(r"timestamp +Install Time", result.output)
    assert re.search(
        r"joined +2 +33.3% +25.0% of 8 clicks.*\n +duplicates +1 .*\n +orphans +3 ", result.output
    )
    assert "1 of those joined are dated before their click" in result.output


def test_conversions_that_all_miss_fail_with_both_spellings(tmp_path):
    (tmp_path / "clicks.csv").write_text("ts,ip,click_id\n1798891200,a,k1\n")
    (tmp_path / "won.csv").write_text("click_id,ts\nK-1,1798891300\n")
    result = check(tmp_path / "clicks.csv", "--conversions", tmp_path / "won.csv")
    assert "like 'K-1' and the clicks' like 'k1'" in str(result.exception)
