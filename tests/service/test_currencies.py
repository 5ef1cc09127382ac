import json
from collections import Counter

import polars as pl
import pytest

from detector.errors import UsageError
from tests.cli.test_report import detector
from tests.pipeline import CRAWLER, metric

START_MS = 1_798_884_000_000


def priced(first, *costs):
    click = {"ip": "203.0.113.77", "ua": CRAWLER, "publisher_id": "p"}
    return [
        json.dumps(click | {"ts": START_MS + 5000 * n, "cost": cost}).encode()
        for n, cost in enumerate(costs, first)
    ]


def test_no_sum_mixes_currencies_whichever_a_worker_meets_first(pipeline, tmp_path, caplog):
    run = pipeline()
    report = ["report", "--bootstrap-servers", run.broker.address, "--output-topic", run.output_topic]

    def reported(*options):
        detector(*report, "--report", tmp_path / "r.html", *options)
        return pl.read_csv(tmp_path / "r-publishers.csv")["gross_cost"].item()

    run.send_values(priced(0, "€1", "1 EUR"))
    run.run()
    assert reported() == 2
    assert "several currencies" not in caplog.text

    run.send_values(priced(2, *["¥150"] * 10, "€1"))
    worker, output, sums = run.run(), run.output(), Counter()
    for totals in output.latest("totals").values():
        sums[totals["currency"]] += totals["cost"]["gross"]
    assert sums == {"EUR": 3, "¥": 1500}
    assert Counter((flag["cost"], flag["currency"]) for flag in output.flags) == {
        (1, "EUR"): 3,
        (150, "¥"): 10,
    }
    [incident] = output.latest("incident").values()
    assert (incident["cost"], incident["currency"]) == (2, "EUR")
    assert metric(worker, "detector_click_cost_total", verdict="invalid") == 1500
    flagged = [(each["cost_flagged"], each["currency"]) for _, each in output.of_type["metrics"]]
    assert sum(cost for cost, currency in flagged if currency == "¥") == 1500
    assert "several currencies" in caplog.text

    with pytest.raises(UsageError, match=r"'¥', beside 'EUR'.*exchange_rates"):
        reported()
    with pytest.raises(UsageError, match="no rate for: '¥'"):
        reported("--set", "input.exchange_rates.EUR=1")
    assert reported("--set", "input.exchange_rates.EUR=1", "--set", "input.exchange_rates.JPY=0.01") == 18
