import numpy as np
import polars as pl
import pytest

from tests.traffic import addresses, clicks, crowd, judged, mixed, names


def game(tap_share, count=3000):
    """A publisher whose clicks all come from different devices."""
    rng = np.random.default_rng(1)
    taps = rng.random(count) < tap_share
    return clicks(
        np.sort(rng.uniform(0, 7200, count)).round(3),
        np.where(taps, "tap", "meant"),
        delay=np.where(taps, rng.uniform(0.1, 0.29, count), 0.5 + rng.lognormal(2, 0.9, count)).round(3),
        device_id=names("player", range(count)),
        ip=addresses(np.arange(count) + 3_000_000),
        publisher_id="game",
    )


def categories(frame, label):
    return frame.filter(label=label)["category"].to_list()


@pytest.mark.parametrize("share", [0.02, 0.2, 0.3])
def test_taps_by_many_devices_are_unbillable_and_no_fraud(share):
    result = judged(mixed(crowd(8000), game(share)))
    assert set(categories(result, "tap")) == {"unbillable"}
    assert set(categories(result, "meant")) == {"valid"}


@pytest.mark.parametrize(("share", "spared"), [(1.0, 7), (0.7, 30)])
def test_a_publisher_most_of_whose_clicks_are_taps_has_a_habit(share, spared):
    found = categories(judged(game(share, 600)), "tap")
    assert found[:7] == ["unbillable"] * 7
    assert set(found[spared:]) == {"givt"}


def test_a_device_that_keeps_doing_it_has_a_habit_which_its_neighbours_do_not_share():
    bot = clicks(
        np.arange(900) * 8 + 0.5, "bot", delay=0.1, device_id="bot", ip="9.9.9.9", publisher_id="game"
    )
    result = judged(mixed(game(0.2, 300), bot))
    assert categories(result, "bot") == ["unbillable"] * 4 + ["givt"] * 896
    assert set(categories(result, "tap")) == {"unbillable"}


def test_a_keen_player_who_slips_now_and_then_has_none():
    player = game(0.25, 40).with_columns(device_id=pl.lit("keen"))
    assert not judged(player)["codes"].list.contains("click_too_soon").any()


def test_backdated_clicks_add_to_a_habit():
    frame = clicks(np.arange(12) * 60 + 0.5, device_id="d", delay=[-5, 0.1] * 6)
    assert judged(frame)["category"].to_list() == ["givt", "unbillable"] * 2 + ["givt"] * 8
