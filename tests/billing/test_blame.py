"""Whom live flags alone can hold."""

from itertools import cycle

import pytest

from detector.billing import blame
from detector.messages.flags import FlagWriter
from detector.results.data import ReportData
from detector.settings import load_settings
from detector.signals.catalogue import REASONS
from tests.judged import judged

SIZES = {"large": 600, "middling": 200, "small": 100, "blog": 50, "app": 50}
HONEST = [{"publisher_id": name} for name, size in SIZES.items() for _ in range(size)]
BY_SIZE = [click["publisher_id"] for click in HONEST[::10]]


def flags(codes, publishers=("blog",), count=100, sources=1, campaigns=9, addresses=1, **fields):
    return [
        {
            "verdict": "suspicious",
            "codes": codes.split(),
            "entity": f"device:{codes}{n % sources}",
            "device_id": f"d{n % sources}",
            "publisher_id": publisher,
            "campaign_id": f"c{n % campaigns}",
            "ip": f"192.0.2.{n % addresses}",
            **fields,
        }
        for n, publisher in zip(range(count), cycle(publishers))
    ]


def held(flagged, batch_size=10_000):
    settings = load_settings(None, None)
    data, clicks = ReportData(settings), [*HONEST, *flagged]
    for start in range(0, len(clicks), batch_size):
        batch, verdicts = judged(some := clicks[start : start + batch_size])
        for row, reasons in zip(verdicts.flags.rows, verdicts.flags.reasons, strict=True):
            first = reasons.pop()
            reasons += [type(first)(code, first.entity, 0, 0, "") for code in some[row]["codes"]]
        data.add_clicks(batch.frame, verdicts)
        data.add_flags(FlagWriter(settings).describe(batch.frame, verdicts))
    return set(data.statement().filter(advice="hold")["publisher_id"])


@pytest.mark.parametrize(
    ("flagged", "guilty"),
    [
        pytest.param(flags("device_rate"), {"blog"}, id="a bot"),
        pytest.param(flags("device_rate", ["large"]), {"large"}, id="a bot for the largest"),
        pytest.param(flags("device_rate", campaigns=1), {"blog"}, id="a bot where there is one campaign"),
        pytest.param(flags("device_disguise device_rate"), {"blog"}, id="a bot that changes its browser"),
        pytest.param(flags("device_cadence", ["blog", "app"]), {"blog", "app"}, id="a ring"),
        pytest.param(flags("publisher_repeaters address_churn"), {"blog"}, id="a farm"),
        pytest.param(flags("denied_publisher", verdict="invalid"), {"blog"}, id="a denied publisher"),
    ],
)
def test_a_source_that_works_for_a_publisher_holds_it(flagged, guilty):
    assert held(flagged) == held(flagged, batch_size=333) == guilty


@pytest.mark.parametrize(
    "flagged",
    [
        pytest.param(flags("declared_crawler device_rate", verdict="invalid"), id="a crawler"),
        pytest.param(flags("denied_address", verdict="invalid"), id="a denied address"),
        pytest.param(flags("device_campaign address_repetition"), id="a rival"),
        pytest.param(flags("device_rate", campaigns=1) + flags("device_burst", count=3), id="a fast rival"),
        pytest.param(flags("device_rate", BY_SIZE, count=2000), id="a bot that passes through"),
        pytest.param(flags("device_cadence", count=100, sources=50), id="sources with few flags"),
        pytest.param(flags("device_volley device_burst", device_id=None), id="a mail scanner"),
        pytest.param(flags("accidental_tap", verdict="unbillable"), id="accidental taps"),
        pytest.param(flags("click_too_soon", verdict="invalid"), id="a wrong clock"),
        pytest.param(flags("subnet_campaign"), id="a rival's network"),
        pytest.param(flags("publisher_repeaters publisher_delay"), id="a crowd"),
        pytest.param(flags("device_disguise device_rate", count=200, addresses=200), id="a shared id"),
    ],
)
def test_a_bystander_is_not_held(flagged):
    assert held(flagged) == set()


def test_the_largest_sources_outlast_a_host_of_small_ones(monkeypatch):
    monkeypatch.setattr(blame, "_MOST_ROWS", 20)
    host = flags("device_cadence", BY_SIZE, count=300, sources=300)
    assert held([*flags("device_rate"), *host], batch_size=200) == {"blog"}


def test_the_policy_names_only_reasons_that_exist():
    named = {*blame.MACHINELIKE, *blame.NOBODYS, blame.VOLLEY, blame.DISGUISE, blame.DENIED_PUBLISHER}
    assert named <= {reason.code for reason in REASONS}
